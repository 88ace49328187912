//! Listings and purchases, and whether a call's marker agrees with them.

use quittance_formats::{
    AccountId, Amount, Digest, OperationId, Rail, Tenant,
    constraint::Constraint,
    finding::{self, Listing, PurchaseMarker, Recoveries, RecoveryMarker},
    first_that_applies,
    json::Canonical,
    keys::{PublicKey, Signature},
};
use quittance_runtime::working_set::Keyed;
use serde::{Deserialize, Serialize};

use super::{DigestKey, Operation, Request, Seller, Terms};

/// Why a reveal or a recovery never reached the seller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum FindingRefusal {
    #[error("the marker names a listing that does not exist")]
    UnknownListing,
    #[error("the listing is of another seller or tool")]
    OtherSeller,
    #[error("the listing is of another finding than the marker or the digest names")]
    OtherFinding,
    #[error("the arguments must name the marker's finding as `finding_id`")]
    FindingNotNamed,
    #[error("the listing has another price, currency or rail")]
    OtherPrice,
    #[error("the listing is signed by a key that the seller no longer has")]
    Withdrawn,
    #[error("the seller has transforms, and a finding must be delivered as it was committed")]
    Transformed,
    #[error("there is no such purchase, or its delivery was not paid for")]
    NotPurchased,
    #[error("the purchase is another buyer's")]
    OtherBuyer,
    #[error("the purchase has been refunded")]
    Refunded,
    #[error("a recovery must be free")]
    NotFree,
    #[error("the purchase has no recovery left")]
    RecoveriesSpent,
}

/// A listing whose signature has been checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignedListing {
    pub tenant: Tenant,
    pub id: Digest,
    pub listing: Listing,
    pub key: PublicKey,
    pub signature: Signature,
}

impl SignedListing {
    /// What a grant carries to buy it.
    pub fn purchase_constraints(&self) -> Vec<Constraint> {
        self.digest_and(Constraint::RequireFindingPurchase(self.listing.marker().into()))
    }

    fn digest_and(&self, marker: Constraint) -> Vec<Constraint> {
        vec![Constraint::OutputDigestSha256(self.listing.digest), marker]
    }

    pub(super) fn check_reveal(
        &self,
        request: &Request,
        arguments: &Canonical,
        marker: &PurchaseMarker,
        seller: &Seller,
    ) -> Result<(), FindingRefusal> {
        self.check_call(request, arguments, marker.finding_id)?;
        let (listing, terms) = (&self.listing, &request.terms);
        let asked = (listing.price, &listing.currency, listing.rail);
        let refusals = [
            (asked != (terms.price, &seller.currency, terms.rail), FindingRefusal::OtherPrice),
            (seller.listing_key != Some(self.key), FindingRefusal::Withdrawn),
            (!seller.transforms.is_empty(), FindingRefusal::Transformed),
        ];
        first_that_applies(refusals).map_or(Ok(()), Err)
    }

    /// Whether the call asks this listing's seller for this listing's finding.
    pub(super) fn check_call(
        &self,
        request: &Request,
        arguments: &Canonical,
        finding_id: Digest,
    ) -> Result<(), FindingRefusal> {
        let listing = &self.listing;
        let refusals = [
            (listing.seller != request.seller || listing.tool != request.tool, FindingRefusal::OtherSeller),
            (listing.finding_id() != finding_id, FindingRefusal::OtherFinding),
            (request.expected_digest() != Some(listing.digest), FindingRefusal::OtherFinding),
            (!finding::is_named_by(arguments, finding_id), FindingRefusal::FindingNotNamed),
        ];
        first_that_applies(refusals).map_or(Ok(()), Err)
    }
}

/// A reveal that was delivered and paid for. One that was denied leaves none, and so has no recovery.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purchase {
    pub tenant: Tenant,
    pub key: Digest,
    pub finding_id: Digest,
    pub listing_id: Digest,
    pub payer: AccountId,
    pub holder: Option<PublicKey>,
    capability_id: String,
    receipt_id: Digest,
    /// Those that are open or were dispatched, under any grant.
    pub recoveries: u32,
    /// Those that are open or were applied.
    pub refunds: u32,
}

impl Purchase {
    /// The key of the purchase that `reveal` makes, if it is paid for.
    pub fn key_of(reveal: OperationId) -> Digest {
        Digest::of(format!("quittance.purchase.v1\0{reveal}"))
    }

    pub(super) fn made_by(reveal: &Operation, marker: &PurchaseMarker, receipt_id: Digest) -> Self {
        let request = &reveal.request;
        Self {
            tenant: request.tenant.clone(),
            key: Self::key_of(reveal.id),
            finding_id: marker.finding_id,
            listing_id: marker.listing_id,
            payer: request.terms.payer.clone(),
            holder: request.first_holder(),
            capability_id: reveal.capability_id(),
            receipt_id,
            recoveries: 0,
            refunds: 0,
        }
    }

    pub fn recovery_terms(&self, listing: &SignedListing, max_recoveries: Recoveries) -> Terms {
        let marker = Constraint::RequireFindingRecovery(self.marker(max_recoveries).into());
        Terms {
            payer: self.payer.clone(),
            price: Amount::ZERO,
            currency: None,
            rail: Rail::ReversibleHold,
            constraints: listing.digest_and(marker),
        }
    }

    fn marker(&self, max_recoveries: Recoveries) -> RecoveryMarker {
        RecoveryMarker {
            recovery_id: Digest::of(format!("quittance.recovery.v1\0{}", self.key)),
            finding_id: self.finding_id,
            listing_id: self.listing_id,
            original_capability_id: self.capability_id.clone(),
            original_delivery_receipt_id: self.receipt_id,
            purchase_key: self.key,
            max_recoveries,
        }
    }

    pub(super) fn check_recovery(
        &self,
        request: &Request,
        marker: &RecoveryMarker,
    ) -> Result<(), FindingRefusal> {
        let is_other_holder = self.holder.is_some() && self.holder != request.first_holder();
        let refusals = [
            (*marker != self.marker(marker.max_recoveries), FindingRefusal::NotPurchased),
            (self.payer != request.terms.payer || is_other_holder, FindingRefusal::OtherBuyer),
            (self.refunds > 0, FindingRefusal::Refunded),
            (!request.terms.price.is_zero(), FindingRefusal::NotFree),
            (self.recoveries >= marker.max_recoveries.get(), FindingRefusal::RecoveriesSpent),
        ];
        first_that_applies(refusals).map_or(Ok(()), Err)
    }
}

impl Keyed for SignedListing {
    type Key = DigestKey;

    fn key(&self) -> DigestKey {
        (self.tenant.clone(), self.id)
    }
}

impl Keyed for Purchase {
    type Key = DigestKey;

    fn key(&self) -> DigestKey {
        (self.tenant.clone(), self.key)
    }
}
