//! Listings of findings, and the purchases made from them.

use quittance_formats::{
    Digest, Rail, SellerId, Tenant,
    constraint::{self, Constraint},
    finding::Listing,
};
use quittance_proto::{
    admission::v1::{
        self as pb, GetListingRequest, GetListingResponse, GetPurchaseRequest, GetPurchaseResponse,
        ListListingsRequest, ListListingsResponse, PublishListingRequest, PublishListingResponse,
    },
    common, convert,
};
use quittance_runtime::{
    access::Caller,
    page::Page,
    problem::{Problem, checked, optional, required},
};

use super::{Result, error::Error, operations, terms};
use crate::{
    Admission,
    domain::{Purchase, SignedListing},
};

const MAX_DESCRIPTION_BYTES: usize = 4096;

pub async fn publish(
    admission: &Admission,
    caller: Caller,
    request: PublishListingRequest,
) -> Result<PublishListingResponse> {
    let (tenant, given) = (caller.tenant()?, request.listing.ok_or_else(|| Problem::missing("listing"))?);
    let (listing, signature) = (read(&given)?, required("listing.signature", &given.signature)?);
    constraint::expected_digest(&[Constraint::OutputDigestSha256(listing.digest)], listing.rail, false)?;

    let seller = admission.store.seller((tenant.clone(), listing.seller.clone())).await?;
    let seller = seller.ok_or_else(|| Error::SellerNotFound(listing.seller.clone()))?;
    if listing.currency != seller.currency {
        let rule = format_args!("must be the seller's, {}", seller.currency);
        return Err(Problem::invalid("listing.currency", rule).into());
    }
    let key = seller.listing_key.ok_or(Error::NoListingKey(seller.id))?;
    listing.verify(key, signature).map_err(|_| Error::ListingUnsigned)?;

    let signed = SignedListing { tenant, id: listing.id(), listing, key, signature };
    admission.store.publish(signed.clone()).await?;
    Ok(PublishListingResponse { listing: Some(present(&signed)) })
}

pub async fn get(
    admission: &Admission,
    caller: Caller,
    request: GetListingRequest,
) -> Result<GetListingResponse> {
    let listing = find(admission, caller.tenant()?, required("listing_id", &request.listing_id)?).await?;
    Ok(GetListingResponse { listing: Some(present(&listing)) })
}

pub async fn list(
    admission: &Admission,
    caller: Caller,
    request: ListListingsRequest,
) -> Result<ListListingsResponse> {
    let seller: Option<SellerId> = optional("seller", &request.seller)?;
    let page = Page::read(request.page_size, &request.page_token, ("listings", &seller))?;
    let mut listings = admission.store.listings(&caller.tenant()?, seller.as_ref(), &page).await?;
    let page = page.fitting(&listings, |it| it.listing.description.len());
    let next_page_token = page.finish(&mut listings, |listing| listing.id);
    Ok(ListListingsResponse { listings: listings.iter().map(present).collect(), next_page_token })
}

pub async fn purchase(
    admission: &Admission,
    caller: Caller,
    request: GetPurchaseRequest,
) -> Result<GetPurchaseResponse> {
    let asked = if request.max_recoveries == 0 { 1 } else { request.max_recoveries };
    let max_recoveries = checked("max_recoveries", i64::from(asked))?;
    let (tenant, reveal) = operations::find(admission, &caller, &request.operation_id).await?.operation.key();
    let purchase = admission.store.purchase((tenant.clone(), Purchase::key_of(reveal))).await?;
    let purchase = purchase.ok_or(Error::PurchaseNotFound)?;
    let listing = find(admission, tenant, purchase.listing_id).await?;
    Ok(GetPurchaseResponse {
        purchase_key: purchase.key.to_string(),
        listing: Some(present(&listing)),
        holder_key: purchase.holder.map_or_default(|key| key.to_string()),
        recoveries: purchase.recoveries.into(),
        refunded: purchase.refunds > 0,
        recovery_terms: Some(terms::present(&purchase.recovery_terms(&listing, max_recoveries))),
    })
}

async fn find(admission: &Admission, tenant: Tenant, id: Digest) -> Result<SignedListing> {
    admission.store.listing((tenant, id)).await?.ok_or(Error::ListingNotFound)
}

fn read(given: &pb::Listing) -> Result<Listing> {
    if given.description.len() > MAX_DESCRIPTION_BYTES {
        let rule = format_args!("must be at most {MAX_DESCRIPTION_BYTES} bytes");
        return Err(Problem::invalid("listing.description", rule).into());
    }
    let rail = convert::read_rail(given.rail)
        .map_err(|_| Problem::invalid("listing.rail", "is not a known rail"))?;
    Ok(Listing {
        seller: required("listing.seller", &given.seller)?,
        tool: required("listing.tool", &given.tool)?,
        description: given.description.clone(),
        digest: required("listing.digest", &given.digest)?,
        price: checked("listing.price", given.price)?,
        currency: required("listing.currency", &given.currency)?,
        rail: rail.unwrap_or(Rail::ReversibleHold),
    })
}

fn present(signed: &SignedListing) -> pb::Listing {
    let listing = &signed.listing;
    let (price, currency, rail) =
        (listing.price.units(), &listing.currency, common::v1::Rail::from(listing.rail));
    pb::Listing {
        listing_id: signed.id.to_string(),
        finding_id: listing.finding_id().to_string(),
        seller: (&listing.seller).into(),
        tool: (&listing.tool).into(),
        description: listing.description.clone(),
        digest: listing.digest.to_string(),
        price,
        currency: currency.into(),
        rail: rail.into(),
        signature: signed.signature.to_string(),
        listing_key: signed.key.to_string(),
        purchase_terms: Some(pb::Terms {
            payer: String::new(),
            price: Some(price),
            currency: currency.into(),
            rail: rail.into(),
            constraints: signed.purchase_constraints().iter().map(Into::into).collect(),
        }),
    }
}
