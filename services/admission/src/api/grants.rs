//! Terms, and the grants that carry them.

use quittance_formats::{
    Amount, Rail, SellerId, Tenant, ToolName,
    constraint::{self, Constraint},
    grant::Grant,
};
use quittance_proto::{
    admission::v1::{self as pb, IssueGrantRequest, IssueGrantResponse},
    convert,
};
use quittance_runtime::{
    access::Caller,
    now,
    problem::{Problem, checked, optional, required},
};

use super::{Result, error::Error};
use crate::{
    Admission,
    domain::{Caps, GrantUse, Terms},
};

const MAX_GRANTS: usize = 16;
const MAX_CONSTRAINTS: usize = 16;
const MAX_CONSTRAINT_BYTES: usize = 512;

pub async fn issue(
    admission: &Admission,
    caller: Caller,
    request: IssueGrantRequest,
) -> Result<IssueGrantResponse> {
    let (tenant, request_id) = (caller.tenant()?, required("request_id", &request.request_id)?);
    let (seller, tool): (SellerId, _) =
        (required("seller", &request.seller)?, required("tool", &request.tool)?);
    let terms = read_terms(request.terms.as_ref().ok_or_else(|| Problem::missing("terms"))?, false)?;
    constraint::expected_digest(&terms.constraints, terms.rail, false)?;

    let max_invocations = checked::<u32, _>("max_invocations", request.max_invocations)?.max(1);
    let every_invocation =
        terms.price.units().saturating_mul(max_invocations.into()).min(Amount::MAX.units());
    let max_total = checked("max_total", request.max_total.unwrap_or(every_invocation))?;
    let expiry = convert::read_timestamp(request.expire_time.ok_or_else(|| Problem::missing("expire_time"))?);
    if expiry <= now() {
        return Err(Problem::invalid("expire_time", "must be in the future").into());
    }

    let registered = admission.store.seller((tenant.clone(), seller.clone())).await?;
    let currency = registered.ok_or_else(|| Error::SellerNotFound(seller.clone()))?.currency;
    if terms.currency.as_ref().is_some_and(|given| *given != currency) {
        return Err(
            Problem::invalid("terms.currency", format_args!("must be the seller's, {currency}")).into()
        );
    }
    let Terms { payer, price, rail, constraints, .. } = terms;
    let grant = Grant {
        tenant,
        request_id,
        payer,
        seller,
        tool,
        rail,
        currency,
        price,
        max_total,
        max_invocations,
        expires_at: expiry.seconds(),
        constraints,
    };
    Ok(IssueGrantResponse {
        grant_id: grant.id().to_string(),
        token: admission.peers.signer.sign_grant(&grant).await?,
    })
}

pub fn read_terms(terms: &pb::Terms, must_prepay: bool) -> Result<Terms> {
    if terms.constraints.len() > MAX_CONSTRAINTS
        || terms.constraints.iter().any(|it| it.value.len() > MAX_CONSTRAINT_BYTES)
    {
        let rule = format_args!(
            "must be at most {MAX_CONSTRAINTS}, with values of at most {MAX_CONSTRAINT_BYTES} bytes"
        );
        return Err(Problem::invalid("terms.constraints", rule).into());
    }
    let rail =
        convert::read_rail(terms.rail).map_err(|_| Problem::invalid("terms.rail", "is not a known rail"))?;
    let constraints = terms.constraints.iter().map(|each| Constraint::from_parts(&each.r#type, &each.value));
    Ok(Terms {
        payer: required("terms.payer", &terms.payer)?,
        price: checked("terms.price", terms.price.ok_or_else(|| Problem::missing("terms.price"))?)?,
        currency: optional("terms.currency", &terms.currency)?,
        rail: rail.unwrap_or(if must_prepay { Rail::PrepaidFinal } else { Rail::ReversibleHold }),
        constraints: constraints.collect::<std::result::Result<_, _>>()?,
    })
}

/// Picks the first grant that names the seller and tool. Every token must be good, and a call that its
/// grant refuses never falls through to another.
pub async fn select(
    admission: &Admission,
    tokens: &[String],
    (tenant, seller, tool): (&Tenant, &SellerId, &ToolName),
) -> Result<(Terms, GrantUse)> {
    if tokens.len() > MAX_GRANTS {
        return Err(Problem::invalid("grants", format_args!("must be at most {MAX_GRANTS}")).into());
    }
    let mut presented = Vec::with_capacity(tokens.len());
    for token in tokens {
        presented.push(admission.grants.verify(token, &admission.peers).await?);
    }
    let grants = || presented.iter().map(|verified| &verified.signed.grant);
    if grants().any(|grant| grant.tenant != *tenant) {
        return Err(Error::ForeignGrant);
    }
    let names_the_call = |grant: &Grant| grant.seller == *seller && grant.tool == *tool;
    let (chosen, index) = presented
        .iter()
        .zip(0..)
        .find(|(it, _)| names_the_call(&it.signed.grant))
        .ok_or(Error::NoMatchingGrant)?;

    let grant = chosen.signed.grant.clone();
    let used = GrantUse {
        id: chosen.id,
        index,
        issuer_key: chosen.signed.issuer_key,
        caps: Caps { invocations: grant.max_invocations, total: grant.max_total },
        expiry: grant.expiry(),
        beside_downgrade: grants().any(|grant| constraint::is_downgraded(&grant.constraints)),
    };
    let Grant { payer, price, currency, rail, constraints, .. } = grant;
    Ok((Terms { payer, price, currency: Some(currency), rail, constraints }, used))
}
