//! Registering, changing and reading sellers.

use std::time::Duration;

use quittance_formats::{AccountId, Currency, SellerId, Tenant};
use quittance_proto::admission::v1::{
    self as pb, GetSellerRequest, GetSellerResponse, ListSellersRequest, ListSellersResponse,
    RegisterSellerRequest, RegisterSellerResponse, RemoveSellerRequest, RemoveSellerResponse,
    UpdateSellerRequest, UpdateSellerResponse, transform::Edit,
};
use quittance_runtime::{
    access::Caller,
    page::Page,
    problem::{Problem, checked, optional, required},
};
use url::Url;

use super::{Result, credentials, error::Error, present};
use crate::{
    Admission,
    domain::{Credentials, CredentialsId, Mcp, Protocol, Registration, Seller, Transform},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_TIMEOUT: Duration = Duration::from_hours(1);
const LONGEST_DELIVERY_WINDOW: Duration = Duration::from_hours(90 * 24);
const DEFAULT_CONCURRENCY: u32 = 4096;
const MAX_TRANSFORMS: usize = 64;
const MAX_POINTER_BYTES: usize = 256;
const MAX_URL_BYTES: usize = 2048;

pub async fn register(
    admission: &Admission,
    caller: Caller,
    request: RegisterSellerRequest,
) -> Result<RegisterSellerResponse> {
    let (tenant, given) = (caller.tenant()?, request.seller.ok_or_else(|| Problem::missing("seller"))?);
    let key = (tenant, required("seller.seller_id", &given.seller_id)?);
    let credentials = credentials::read(&given)?;
    loop {
        let current = admission.store.registration(key.clone()).await?;
        let mut wanted = check(admission, &key.0, &given, credentials.clone(), current.as_ref()).await?;
        // A script that registers its sellers at each start must not undo a pause.
        wanted.seller.is_paused |= current.as_ref().is_some_and(|it| it.seller.is_paused);
        if !request.replace && current.as_ref().is_some_and(|current| *current != wanted) {
            return Err(Error::SellerExists(key.1));
        }
        if let seller @ Some(_) = store(admission, &wanted, current.as_ref()).await? {
            return Ok(RegisterSellerResponse { seller });
        }
    }
}

pub async fn update(
    admission: &Admission,
    caller: Caller,
    request: UpdateSellerRequest,
) -> Result<UpdateSellerResponse> {
    let (tenant, given) = (caller.tenant()?, request.seller.ok_or_else(|| Problem::missing("seller"))?);
    let id: SellerId = required("seller.seller_id", &given.seller_id)?;
    let fields = request.update_mask.unwrap_or_default().paths;
    loop {
        let current = admission.store.registration((tenant.clone(), id.clone())).await?;
        let current = current.ok_or_else(|| Error::SellerNotFound(id.clone()))?;
        let (merged, credentials) = merge(&current, &given, &fields)?;
        let wanted = check(admission, &tenant, &merged, credentials, Some(&current)).await?;
        // Otherwise an operator could read the headers, by moving the seller to a server of its own.
        let keeps_headers =
            !wanted.credentials.headers.is_empty() && !fields.iter().any(|it| it == "headers");
        if keeps_headers && wanted.seller.url != current.seller.url {
            let rule = "go only to the address that they were given for; give them again with the new one, or clear them";
            return Err(Problem::invalid("seller.headers", rule).into());
        }
        if let seller @ Some(_) = store(admission, &wanted, Some(&current)).await? {
            return Ok(UpdateSellerResponse { seller });
        }
    }
}

pub async fn remove(
    admission: &Admission,
    caller: Caller,
    request: RemoveSellerRequest,
) -> Result<RemoveSellerResponse> {
    let id: SellerId = required("seller_id", &request.seller_id)?;
    let removed = admission.store.remove_seller((caller.tenant()?, id.clone())).await?;
    Ok(RemoveSellerResponse { seller: Some(present::seller(&removed.ok_or(Error::SellerNotFound(id))?)) })
}

pub async fn get(
    admission: &Admission,
    caller: Caller,
    request: GetSellerRequest,
) -> Result<GetSellerResponse> {
    let id: SellerId = required("seller_id", &request.seller_id)?;
    let seller =
        admission.store.seller((caller.tenant()?, id.clone())).await?.ok_or(Error::SellerNotFound(id))?;
    Ok(GetSellerResponse { seller: Some(present::seller(&seller)) })
}

pub async fn list(
    admission: &Admission,
    caller: Caller,
    request: ListSellersRequest,
) -> Result<ListSellersResponse> {
    let payee: Option<AccountId> = optional("payee", &request.payee)?;
    let page = Page::read(request.page_size, &request.page_token, &payee)?;
    let mut sellers = admission.store.sellers(&caller.tenant()?, payee.as_ref(), &page).await?;
    let next_page_token = page.finish(&mut sellers, |seller| seller.id.clone());
    Ok(ListSellersResponse { sellers: sellers.iter().map(present::seller).collect(), next_page_token })
}

/// Returns nothing if someone else changed the seller first.
async fn store(
    admission: &Admission,
    wanted: &Registration,
    current: Option<&Registration>,
) -> Result<Option<pb::Seller>> {
    let is_stored = admission.store.register(wanted, current).await?;
    Ok(is_stored.then(|| {
        admission.gate.lane(&wanted.seller).follow(&wanted.seller);
        present::seller(&wanted.seller)
    }))
}

/// The seller as it is, with the named `fields` as they are in `given`.
fn merge(current: &Registration, given: &pb::Seller, fields: &[String]) -> Result<(pb::Seller, Credentials)> {
    let (mut seller, mut credentials) = (present::seller(&current.seller), current.credentials.clone());
    let fee = given.fee.unwrap_or_default();
    macro_rules! copy {
        ($($setting:ident),+; $($secret:ident => $stored:ident),+) => {
            let unknown = || {
                let known = [$(stringify!($setting),)+ $(stringify!($secret)),+].join(", ");
                Problem::invalid("update_mask", format_args!("must name one or more of {known}"))
            };
            fields.first().ok_or_else(unknown)?;
            for field in fields {
                match field.as_str() {
                    $(stringify!($setting) => seller.$setting.clone_from(&given.$setting),)+
                    $(stringify!($secret) => credentials.$stored = credentials::$stored(&given.$secret)?,)+
                    "fee.basis_points" => seller.fee.get_or_insert_default().basis_points = fee.basis_points,
                    "fee.fixed" => seller.fee.get_or_insert_default().fixed = fee.fixed,
                    "transforms.redact" => replace_edits(&mut seller.transforms, &given.transforms, true),
                    "transforms.remove" => replace_edits(&mut seller.transforms, &given.transforms, false),
                    _ => return Err(unknown().into()),
                }
            }
        };
    }
    copy!(
        url, protocol, payee, timeout, idempotent, transforms, max_concurrency, listing_key, paused,
        delivery_window, fee, mcp_version, mcp_text_is_json;
        headers => headers, ca_certificates => authorities, signing_secrets => signing_keys
    );
    Ok((seller, credentials))
}

/// Replaces the redactions or the removals. Redactions go first, since a removal shifts array items.
fn replace_edits(edits: &mut Vec<pb::Transform>, given: &[pb::Transform], redactions: bool) {
    let redacts = |transform: &pb::Transform| matches!(transform.edit, Some(Edit::Redact(_)));
    edits.retain(|it| redacts(it) != redactions);
    let at = if redactions { 0 } else { edits.len() };
    edits.splice(at..at, given.iter().filter(|it| redacts(it) == redactions).cloned());
}

/// Checks all that `given` says, as what will take the place of `current`.
async fn check(
    admission: &Admission,
    tenant: &Tenant,
    given: &pb::Seller,
    credentials: Credentials,
    current: Option<&Registration>,
) -> Result<Registration> {
    let payee: AccountId = required("seller.payee", &given.payee)?;
    if payee.is_clearing() {
        return Err(Problem::invalid("seller.payee", "must not be a clearing account").into());
    }
    // An account keeps its currency, so a seller can be paused while payments is away.
    let currency = match current.filter(|it| it.seller.payee == payee) {
        Some(current) => Some(current.seller.currency.clone()),
        None => admission.peers.payments.currency(tenant, &payee).await?,
    };
    let currency = currency.ok_or_else(|| Error::PayeeNotFound(payee.clone()))?;
    let seller = read(given, tenant.clone(), payee, currency)?;
    if credentials.authorities.is_some() && seller.url.scheme() != "https" {
        return Err(
            Problem::invalid("seller.ca_certificates", "need an address that starts with https://").into()
        );
    }
    Ok(Registration::new(seller, credentials, current, CredentialsId::generate()))
}

fn read(given: &pb::Seller, tenant: Tenant, payee: AccountId, currency: Currency) -> Result<Seller> {
    let protocol = read_protocol(given)?;
    let timeout = given
        .timeout
        .map(|timeout| checked("seller.timeout", timeout))
        .transpose()?
        .unwrap_or(DEFAULT_TIMEOUT);
    if !(Duration::from_millis(1)..=LONGEST_TIMEOUT).contains(&timeout) {
        return Err(Problem::invalid("seller.timeout", "must be from 1 ms to 1 h").into());
    }
    if given.transforms.len() > MAX_TRANSFORMS {
        return Err(
            Problem::invalid("seller.transforms", format_args!("must be at most {MAX_TRANSFORMS}")).into()
        );
    }
    let max_concurrency = checked("seller.max_concurrency", given.max_concurrency)?;
    Ok(Seller {
        tenant,
        id: required("seller.seller_id", &given.seller_id)?,
        url: read_url(&given.url, protocol)?,
        protocol,
        payee,
        currency,
        timeout,
        delivery_window: given.delivery_window.map(read_delivery_window).transpose()?,
        idempotent: given.idempotent,
        transforms: given.transforms.iter().map(read_transform).collect::<Result<_>>()?,
        max_concurrency: if max_concurrency == 0 { DEFAULT_CONCURRENCY } else { max_concurrency },
        listing_key: optional("seller.listing_key", &given.listing_key)?,
        fee: checked("seller.fee", given.fee.unwrap_or_default())?,
        credentials: None,
        is_paused: given.paused,
    })
}

fn read_protocol(given: &pb::Seller) -> Result<Protocol> {
    let version = optional("seller.mcp_version", &given.mcp_version)
        .map_err(|_| Problem::invalid("seller.mcp_version", "must be 2026-07-28 or 2025-11-25"))?;
    match checked("seller.protocol", given.protocol)? {
        pb::Protocol::Mcp if given.delivery_window.is_some() => {
            Err(Problem::invalid("seller.delivery_window", "is for HTTP and gRPC sellers, not MCP").into())
        }
        pb::Protocol::Mcp => Ok(Protocol::Mcp(Mcp { version, text_is_json: given.mcp_text_is_json })),
        _ if version.is_some() || given.mcp_text_is_json => {
            let rule = "must be MCP where `mcp_version` or `mcp_text_is_json` is set";
            Err(Problem::invalid("seller.protocol", rule).into())
        }
        pb::Protocol::Unspecified | pb::Protocol::Http => Ok(Protocol::Http),
        pb::Protocol::Grpc => Ok(Protocol::Grpc),
    }
}

fn read_url(text: &str, protocol: Protocol) -> Result<Url> {
    let invalid = |rule| Error::from(Problem::invalid("seller.url", rule));
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| invalid("must start with http:// or https://, and name a host"))?;
    if text.len() > MAX_URL_BYTES {
        Err(invalid("is longer than 2048 bytes"))
    } else if !url.username().is_empty() || url.password().is_some() {
        Err(invalid(
            "must hold no user name or password, since it is shown to whoever reads the seller; give a header instead",
        ))
    } else if protocol == Protocol::Grpc && (url.path() != "/" || url.query().is_some()) {
        Err(invalid("must have no path or query for a gRPC seller"))
    } else {
        Ok(url)
    }
}

fn read_transform(transform: &pb::Transform) -> Result<Transform> {
    const FIELD: &str = "seller.transforms";
    let pointer = |text: &str| match text.len() {
        0..=MAX_POINTER_BYTES => text.parse().map_err(|rule| Problem::invalid(FIELD, rule)),
        _ => Err(Problem::invalid(
            FIELD,
            format_args!("must have pointers of at most {MAX_POINTER_BYTES} bytes"),
        )),
    };
    match &transform.edit {
        Some(Edit::Remove(text)) => Ok(Transform::Remove(pointer(text)?)),
        Some(Edit::Redact(text)) => Ok(Transform::Redact(pointer(text)?)),
        None => Err(Problem::invalid(FIELD, "must each have `remove` or `redact`").into()),
    }
}

fn read_delivery_window(given: prost_types::Duration) -> Result<Duration> {
    const FIELD: &str = "seller.delivery_window";
    let window = checked(FIELD, given)?;
    if !(Duration::from_millis(1)..=LONGEST_DELIVERY_WINDOW).contains(&window) {
        return Err(Problem::invalid(FIELD, "must be from 1 ms to 90 days").into());
    }
    Ok(window)
}
