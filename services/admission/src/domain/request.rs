//! What a caller asked for, and whether it can be enforced.

use quittance_formats::{
    AccountId, Amount, Currency, Digest, Rail, Reference, RequestId, SellerId, Tenant, Timestamp, ToolName,
    UserId,
    constraint::{self, Constraint, Unenforceable, VerifiedRun},
    finding::{PurchaseMarker, RecoveryMarker},
    first_that_applies,
    grant::Grant,
    json::Canonical,
    keys::PublicKey,
};
use serde::{Deserialize, Serialize};

use super::{Caps, DigestKey, GrantUse, Refusal, Seller, SellerKey};

pub type RequestKey = (Tenant, RequestId, AccountId);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub tenant: Tenant,
    pub request_id: RequestId,
    pub seller: SellerId,
    pub tool: ToolName,
    pub arguments: Digest,
    pub terms: Terms,
    /// Absent under inline terms.
    pub grant: Option<GrantUse>,
    pub max_price: Option<Amount>,
    pub must_prepay: bool,
    pub requested_by: UserId,
    /// Whether that user may read only its own operations.
    pub is_limited: bool,
    pub reference: Option<Reference>,
}

/// The issuer's terms, from a grant or inline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub payer: AccountId,
    pub price: Amount,
    /// The seller's, unless given.
    pub currency: Option<Currency>,
    pub rail: Rail,
    pub constraints: Vec<Constraint>,
}

impl Terms {
    pub fn of(grant: &Grant) -> Self {
        let Grant { payer, price, currency, rail, constraints, .. } = grant.clone();
        Self { payer, price, currency: Some(currency), rail, constraints }
    }
}

impl Request {
    pub fn key(&self) -> RequestKey {
        (self.tenant.clone(), self.request_id.clone(), self.terms.payer.clone())
    }

    pub fn seller_key(&self) -> SellerKey {
        (self.tenant.clone(), self.seller.clone())
    }

    /// The key of the tenant's record that has this hash for its name.
    pub fn key_for(&self, id: Digest) -> DigestKey {
        (self.tenant.clone(), id)
    }

    /// The budget and the caps of each grant that the call counts against.
    pub fn budgets(&self) -> impl Iterator<Item = (DigestKey, Caps)> {
        self.grant.iter().flat_map(GrantUse::links).map(|(id, caps)| (self.key_for(id), caps))
    }

    pub fn first_holder(&self) -> Option<PublicKey> {
        self.grant.as_ref()?.first_holder
    }

    pub fn purchase(&self) -> Option<&PurchaseMarker> {
        self.terms.constraints.iter().find_map(Constraint::purchase)
    }

    pub fn recovery(&self) -> Option<&RecoveryMarker> {
        self.terms.constraints.iter().find_map(Constraint::recovery)
    }

    pub fn verified_run(&self) -> Option<&VerifiedRun> {
        self.terms.constraints.iter().find_map(Constraint::verified_run)
    }

    pub fn listing_id(&self) -> Option<Digest> {
        self.purchase().map(|marker| marker.listing_id).or(self.recovery().map(|marker| marker.listing_id))
    }

    pub fn has_delivery_constraint(&self) -> bool {
        self.terms.constraints.iter().any(Constraint::is_delivery)
    }

    pub fn needs_approval(&self) -> bool {
        self.terms.constraints.iter().any(|constraint| constraint.needs_approval_for(self.terms.price))
    }

    /// The digest that the output must have, if the request passed [`Request::check`] with one.
    pub fn expected_digest(&self) -> Option<Digest> {
        self.enforceable_digest().ok().flatten()
    }

    fn enforceable_digest(&self) -> Result<Option<Digest>, Unenforceable> {
        // Passing over the downgraded grant would let an unconstrained one serve the same call.
        if self.grant.as_ref().is_some_and(|grant| grant.beside_downgrade) {
            return Err(Unenforceable::Downgraded);
        }
        constraint::expected_digest(&self.terms.constraints, self.terms.rail, self.must_prepay)
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.grant.as_ref().is_some_and(|grant| grant.expiry <= now)
    }

    /// The refusals that come before any budget or money is touched.
    pub fn check(&self, seller: &Seller, arguments: &Canonical, now: Timestamp) -> Result<(), Refusal> {
        self.enforceable_digest().map_err(Refusal::Unenforceable)?;
        let terms = &self.terms;
        let refusals = [
            (self.must_prepay && terms.rail != Rail::PrepaidFinal, Refusal::CannotPrepay),
            (terms.currency.as_ref().is_some_and(|code| *code != seller.currency), Refusal::CurrencyMismatch),
            (self.has_expired(now), Refusal::GrantExpired),
            (self.max_price.is_some_and(|cap| cap < terms.price), Refusal::PriceAboveCap),
            (!terms.constraints.iter().all(|constraint| constraint.admits(arguments)), Refusal::Arguments),
        ];
        first_that_applies(refusals).map_or(Ok(()), Err)
    }

    /// The first field in which this request differs from the one that `first` made under the same key.
    pub fn changed_field(&self, first: &Self, first_currency: &Currency) -> Option<&'static str> {
        let grant = |request: &Self| request.grant.as_ref().map(|grant| (grant.id, grant.beside_downgrade));
        let currency =
            |request: &Self| request.terms.currency.clone().unwrap_or_else(|| first_currency.clone());
        first_that_applies([
            (self.seller != first.seller, "seller"),
            (self.tool != first.tool, "tool"),
            (self.arguments != first.arguments, "arguments"),
            (grant(self) != grant(first), "grants"),
            (self.max_price != first.max_price, "max_price"),
            (self.must_prepay != first.must_prepay, "must_prepay"),
            (self.terms.price != first.terms.price, "terms.price"),
            (currency(self) != currency(first), "terms.currency"),
            (self.terms.rail != first.terms.rail, "terms.rail"),
            (self.terms.constraints != first.terms.constraints, "terms.constraints"),
        ])
    }
}
