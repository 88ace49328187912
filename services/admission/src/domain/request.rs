//! What a caller asked for, and whether it can be enforced.

use quittance_formats::{
    AccountId, Amount, Currency, Digest, Rail, RequestId, SellerId, Tenant, Timestamp, ToolName, UserId,
    constraint::{self, Constraint, Unenforceable},
    keys::PublicKey,
};
use serde::{Deserialize, Serialize};

use super::{Refusal, Seller, SellerKey};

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

/// The grant that a request draws on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GrantUse {
    pub id: Digest,
    /// Its place among the grants presented.
    pub index: u32,
    pub issuer_key: PublicKey,
    pub caps: Caps,
    pub expiry: Timestamp,
    /// Whether any grant presented hides a digest in a `custom` constraint.
    pub beside_downgrade: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caps {
    pub invocations: u32,
    pub total: Amount,
}

impl Request {
    pub fn key(&self) -> RequestKey {
        (self.tenant.clone(), self.request_id.clone(), self.terms.payer.clone())
    }

    pub fn seller_key(&self) -> SellerKey {
        (self.tenant.clone(), self.seller.clone())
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
    pub fn check(&self, seller: &Seller, now: Timestamp) -> Result<(), Refusal> {
        self.enforceable_digest().map_err(Refusal::Unenforceable)?;
        let terms = &self.terms;
        let refusals = [
            (self.must_prepay && terms.rail != Rail::PrepaidFinal, Refusal::CannotPrepay),
            (terms.currency.as_ref().is_some_and(|code| *code != seller.currency), Refusal::CurrencyMismatch),
            (self.has_expired(now), Refusal::GrantExpired),
            (self.max_price.is_some_and(|cap| cap < terms.price), Refusal::PriceAboveCap),
        ];
        refusals.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, refusal)| Err(refusal))
    }

    /// The first field in which this request differs from the one that `first` made under the same key.
    pub fn changed_field(&self, first: &Self, first_currency: &Currency) -> Option<&'static str> {
        let grant = |request: &Self| request.grant.as_ref().map(|grant| (grant.id, grant.beside_downgrade));
        let currency =
            |request: &Self| request.terms.currency.clone().unwrap_or_else(|| first_currency.clone());
        let changes = [
            // First, so that a stranger learns nothing more about the operation.
            ("requested_by", self.is_limited && self.requested_by != first.requested_by),
            ("seller", self.seller != first.seller),
            ("tool", self.tool != first.tool),
            ("arguments", self.arguments != first.arguments),
            ("grants", grant(self) != grant(first)),
            ("max_price", self.max_price != first.max_price),
            ("must_prepay", self.must_prepay != first.must_prepay),
            ("terms.price", self.terms.price != first.terms.price),
            ("terms.currency", currency(self) != currency(first)),
            ("terms.rail", self.terms.rail != first.terms.rail),
            ("terms.constraints", self.terms.constraints != first.terms.constraints),
        ];
        changes.into_iter().find(|(_, changed)| *changed).map(|(field, _)| field)
    }
}
