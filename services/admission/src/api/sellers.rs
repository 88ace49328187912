//! Registering and reading sellers.

use std::time::Duration;

use quittance_formats::{AccountId, Currency, SellerId, Tenant};
use quittance_proto::admission::v1::{
    self as pb, GetSellerRequest, GetSellerResponse, ListSellersRequest, ListSellersResponse,
    RegisterSellerRequest, RegisterSellerResponse, transform::Edit,
};
use quittance_runtime::{
    access::Caller,
    page::Page,
    problem::{Problem, checked, optional, required},
};
use url::Url;

use super::{Result, error::Error, present};
use crate::{
    Admission,
    domain::{Protocol, Seller, Transform},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);
const LONGEST_DELIVERY_WINDOW: Duration = Duration::from_secs(90 * 24 * 3600);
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
    let payee: AccountId = required("seller.payee", &given.payee)?;
    if payee.is_clearing() {
        return Err(Problem::invalid("seller.payee", "must not be a clearing account").into());
    }
    let currency = admission.peers.payments.currency(&tenant, &payee).await?;
    let currency = currency.ok_or_else(|| Error::PayeeNotFound(payee.clone()))?;
    let seller = read(&given, tenant, payee, currency)?;

    if admission.store.register(seller.clone(), request.replace).await? != seller {
        return Err(Error::SellerExists(seller.id));
    }
    admission.gate.lane(&seller).follow(&seller);
    Ok(RegisterSellerResponse { seller: Some(present::seller(&seller)) })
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

fn read(given: &pb::Seller, tenant: Tenant, payee: AccountId, currency: Currency) -> Result<Seller> {
    let protocol = match checked("seller.protocol", given.protocol)? {
        pb::Protocol::Unspecified | pb::Protocol::Http => Protocol::Http,
        pb::Protocol::Grpc => Protocol::Grpc,
    };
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
    })
}

fn read_url(text: &str, protocol: Protocol) -> Result<Url> {
    let invalid = |rule| Error::from(Problem::invalid("seller.url", rule));
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| invalid("must start with http:// or https://, and name a host"))?;
    if text.len() > MAX_URL_BYTES {
        Err(invalid("is longer than 2048 bytes"))
    } else if !url.username().is_empty() || url.password().is_some() {
        Err(invalid("must hold no user name or password, since it is shown to whoever reads the seller"))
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
