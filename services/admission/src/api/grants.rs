//! Grants: issuing them, choosing among those presented, reading their usage, and revoking them.

use std::sync::Arc;

use quittance_formats::{
    Amount, Digest, SellerId, Tenant, ToolName,
    constraint::{self, Constraint},
    grant::{Chain, Grant, Holder, Intent, MOST_DEPTH},
    keys::{PublicKey, Signature},
};
use quittance_proto::{
    admission::v1::{
        GetGrantRequest, GetGrantResponse, IssueGrantRequest, IssueGrantResponse, RevokeGrantRequest,
        RevokeGrantResponse, get_grant_request, revoke_grant_request,
    },
    convert,
};
use quittance_runtime::{
    access::{Caller, Role},
    batch::Lost,
    db::DbError,
    now,
    problem::{Problem, checked, optional, required},
};

use super::{Result, error::Error, present, terms};
use crate::{
    Admission,
    domain::{Answer, Caps, Command, GrantUse, Terms},
    grants::Verified,
};

const MAX_GRANTS: usize = 16;
const MAX_TOOLS: usize = 32;
const OVERSEERS: &[Role] = &[Role::Backend, Role::Operator];

pub async fn issue(
    admission: &Admission,
    caller: Caller,
    request: IssueGrantRequest,
) -> Result<IssueGrantResponse> {
    let (tenant, request_id) = (caller.tenant()?, required("request_id", &request.request_id)?);
    let (seller, tools): (SellerId, _) = (required("seller", &request.seller)?, read_tools(&request.tools)?);
    let terms = terms::read(request.terms.as_ref().ok_or_else(|| Problem::missing("terms"))?, false)?;
    constraint::expected_digest(&terms.constraints, terms.rail, false)?;
    let (caps, holder) = (read_caps(&request, &terms)?, read_holder(&request)?);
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
    let names_verifier =
        constraints.iter().any(|it| matches!(it, constraint::Constraint::RequireVerifiedRun(_)));
    let grant = Grant {
        tenant,
        request_id,
        payer,
        seller,
        tools,
        rail,
        currency,
        price,
        max_total: caps.total,
        max_invocations: caps.invocations,
        expires_at: expiry.seconds(),
        constraints,
        issued_by: names_verifier.then(|| caller.user()),
        holder,
        parent: None,
    };
    let token = admission.peers.signer.sign_grant(&grant).await?;
    // Many long constraints can make a token that Invoke would refuse.
    Chain::decode(&token)?;
    Ok(IssueGrantResponse { grant_id: grant.id().to_string(), token })
}

fn read_tools(tools: &[String]) -> Result<Vec<ToolName>> {
    if !(1..=MAX_TOOLS).contains(&tools.len()) {
        return Err(Problem::invalid("tools", format_args!("must name from 1 to {MAX_TOOLS}")).into());
    }
    tools.iter().map(|tool| Ok(required("tools", tool)?)).collect()
}

fn read_caps(request: &IssueGrantRequest, terms: &Terms) -> Result<Caps> {
    let invocations = checked::<u32, _>("max_invocations", request.max_invocations)?.max(1);
    if invocations > 1 && terms.constraints.iter().find_map(Constraint::purchase).is_some() {
        return Err(Problem::invalid("max_invocations", "must be 1: one purchase is one reveal").into());
    }
    let every_invocation = terms.price.units().saturating_mul(invocations.into()).min(Amount::MAX.units());
    Ok(Caps { invocations, total: checked("max_total", request.max_total.unwrap_or(every_invocation))? })
}

fn read_holder(request: &IssueGrantRequest) -> Result<Option<Holder>> {
    let invalid = |rule| Err(Problem::invalid("max_depth", rule).into());
    match (optional("holder_key", &request.holder_key)?, u8::try_from(request.max_depth)) {
        (None, Ok(0)) => Ok(None),
        (None, _) => invalid("needs a `holder_key`, since only a holder can delegate".into()),
        (Some(key), Ok(max_depth @ ..=MOST_DEPTH)) => Ok(Some(Holder { key, max_depth })),
        (Some(_), _) => invalid(format!("must be from 0 to {MOST_DEPTH}")),
    }
}

/// Picks the first grant that names the seller and tool. Every token must be good, and a call that its
/// grant refuses never falls through to another.
pub async fn select(
    admission: &Admission,
    tokens: &[String],
    (tenant, seller, tool): (&Tenant, &SellerId, &ToolName),
) -> Result<(Terms, GrantUse, Option<Holder>)> {
    if tokens.len() > MAX_GRANTS {
        return Err(Problem::invalid("grants", format_args!("must be at most {MAX_GRANTS}")).into());
    }
    let mut presented = Vec::with_capacity(tokens.len());
    for token in tokens {
        presented.push(verify(admission, token, tenant).await?);
    }
    let mut numbered = presented.iter().zip(0..);
    let (chosen, index) =
        numbered.find(|(it, _)| it.chain.leaf().covers(seller, tool)).ok_or(Error::NoMatchingGrant)?;
    let beside_downgrade = presented.iter().any(|it| it.usage.beside_downgrade);
    let grant = chosen.chain.leaf();
    Ok((Terms::of(grant), GrantUse { index, beside_downgrade, ..chosen.usage.clone() }, grant.holder))
}

async fn verify(admission: &Admission, token: &str, tenant: &Tenant) -> Result<Arc<Verified>> {
    let verified = admission.grants.verify(token, &admission.peers).await?;
    if verified.chain.leaf().tenant == *tenant { Ok(verified) } else { Err(Error::ForeignGrant) }
}

/// Checks that one of `holders` signed for `intent`.
pub fn check_proof(intent: &Intent, proof: &str, holders: impl IntoIterator<Item = PublicKey>) -> Result<()> {
    let proof: Signature = optional("holder_proof", proof)?.ok_or(Error::ProofMissing)?;
    let is_signed = holders.into_iter().any(|key| intent.verify(key, proof).is_ok());
    if is_signed { Ok(()) } else { Err(Error::ProofInvalid) }
}

pub async fn get(
    admission: &Admission,
    caller: Caller,
    request: GetGrantRequest,
) -> Result<GetGrantResponse> {
    let tenant = caller.tenant()?;
    let token = match request.grant.ok_or_else(|| Problem::missing("token"))? {
        get_grant_request::Grant::Token(token) => token,
        get_grant_request::Grant::GrantId(id) => {
            let budget = admission.store.budget((tenant, read_id(&caller, &id)?)).await?;
            return Ok(GetGrantResponse { usage: vec![present::usage(&budget)], ..Default::default() });
        }
    };
    let grant = &verify(admission, &token, &tenant).await?.usage;
    let mut budgets = Vec::new();
    for (id, caps) in grant.links() {
        budgets.push((admission.store.budget((tenant.clone(), id)).await?, caps));
    }
    let is_live = grant.expiry > now() && budgets.iter().all(|(budget, _)| budget.revocation.is_none());
    let left = budgets.iter().filter(|_| is_live).map(|(budget, caps)| budget.left(*caps));
    Ok(GetGrantResponse {
        usage: budgets.iter().map(|(budget, _)| present::usage(budget)).collect(),
        invocations_left: Some(left.clone().map(|left| left.invocations.into()).min().unwrap_or(0)),
        total_left: Some(left.map(|left| left.total.units()).min().unwrap_or(0)),
    })
}

pub async fn revoke(
    admission: &Admission,
    caller: Caller,
    request: RevokeGrantRequest,
) -> Result<RevokeGrantResponse> {
    let tenant = caller.tenant()?;
    let grant_id = match request.grant.ok_or_else(|| Problem::missing("token"))? {
        revoke_grant_request::Grant::GrantId(id) => read_id(&caller, &id)?,
        revoke_grant_request::Grant::Token(token) => {
            let Verified { chain, usage } = &*verify(admission, &token, &tenant).await?;
            if caller.require(OVERSEERS).is_err() {
                let holders = chain.grants().filter_map(|grant| Some(grant.holder?.key));
                check_proof(&Intent::Revoke { grant_id: usage.id }, &request.holder_proof, holders)?;
            }
            usage.id
        }
    };
    match admission.store.commit(Command::Revoke { grant: (tenant, grant_id), by: caller.user() }).await? {
        Answer::Revoked(budget) => Ok(RevokeGrantResponse { usage: Some(present::usage(&budget)) }),
        _ => Err(DbError::from(Lost).into()),
    }
}

/// An id is in every receipt, so knowing one proves nothing.
fn read_id(caller: &Caller, id: &str) -> Result<Digest> {
    caller.require(OVERSEERS)?;
    Ok(required("grant_id", id)?)
}
