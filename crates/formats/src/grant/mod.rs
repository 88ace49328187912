//! Grants: signed permission to buy from one seller at one price, within caps.

mod chain;
mod narrowing;
mod proof;

pub use chain::{Chain, LINK_PREFIX, MAX_TOKEN_BYTES, SignedGrant, TokenError};
pub use narrowing::Widening;
pub use proof::{Call, Intent};
use serde::{Deserialize, Serialize};

use crate::{
    AccountId, Amount, Currency, Digest, Rail, RequestId, SellerId, Tenant, Timestamp, ToolName, UserId,
    constraint::Constraint, json::Canonical, keys::PublicKey,
};

/// The most times that a grant can be handed on.
pub const MOST_DEPTH: u8 = 8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub tenant: Tenant,
    /// Tells apart grants that are otherwise the same.
    pub request_id: RequestId,
    pub payer: AccountId,
    pub seller: SellerId,
    pub tools: Vec<ToolName>,
    pub rail: Rail,
    pub currency: Currency,
    /// What each call holds.
    pub price: Amount,
    pub max_total: Amount,
    pub max_invocations: u32,
    /// Unix seconds.
    pub expires_at: i64,
    pub constraints: Vec<Constraint>,
    /// Who chose the verifier, if the grant names one. Like the caller, it may not judge or read unpaid work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issued_by: Option<UserId>,
    /// Without one, whoever has the token can spend it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holder: Option<Holder>,
    /// The id of the grant that this one was delegated from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Holder {
    /// Signs each request, and each grant delegated from this one.
    pub key: PublicKey,
    /// How many more links may follow.
    pub max_depth: u8,
}

impl Grant {
    /// The hash that spending is counted by. It leaves out the key, so a grant signed again after a
    /// rotation draws on the same budget.
    pub fn id(&self) -> Digest {
        Canonical::of(self).digest()
    }

    pub fn expiry(&self) -> Timestamp {
        Timestamp::from_seconds(self.expires_at)
    }

    pub fn covers(&self, seller: &SellerId, tool: &ToolName) -> bool {
        self.seller == *seller && self.tools.contains(tool)
    }
}
