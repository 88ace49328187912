//! Findings: a seller's signed listing, and the markers that let a grant buy or recover one.

use serde::{Deserialize, Serialize};

use crate::{
    Amount, Currency, Digest, Rail, SellerId, ToolName,
    json::Canonical,
    keys::{self, PublicKey, Sign, Signature, SignatureError},
};

const SIGNING_CONTEXT: &[u8] = b"quittance.listing.v1\0";

/// A seller's offer to reveal the value that has `digest`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    pub seller: SellerId,
    /// The tool that reveals it.
    pub tool: ToolName,
    /// What a buyer may know before paying.
    pub description: String,
    pub digest: Digest,
    pub price: Amount,
    pub currency: Currency,
    pub rail: Rail,
}

impl Listing {
    pub fn id(&self) -> Digest {
        Canonical::of(self).digest()
    }

    /// The same for every listing of one value by one seller, whatever its price.
    pub fn finding_id(&self) -> Digest {
        Canonical::of(&serde_json::json!({"digest": self.digest, "seller": self.seller})).digest()
    }

    pub fn marker(&self) -> PurchaseMarker {
        PurchaseMarker {
            finding_id: self.finding_id(),
            listing_id: self.id(),
            settlement: SettlementRail::LOCAL,
        }
    }

    pub fn sign(&self, key: &impl Sign) -> Signature {
        key.sign(&keys::signed_bytes(SIGNING_CONTEXT, self))
    }

    pub fn verify(&self, key: PublicKey, signature: Signature) -> Result<(), SignatureError> {
        keys::verify(key, &keys::signed_bytes(SIGNING_CONTEXT, self), signature)
    }
}

/// The value of `require_finding_purchase`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PurchaseMarker {
    pub finding_id: Digest,
    pub listing_id: Digest,
    pub settlement: SettlementRail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SettlementRail {
    pub mode: SettlementMode,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settlement_profile_sha256: Option<Digest>,
}

impl SettlementRail {
    pub const LOCAL: Self =
        Self { mode: SettlementMode::LocalReversibleHold, settlement_profile_sha256: None };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SettlementMode {
    LocalReversibleHold,
    /// It parses only so that it can be refused by name.
    CrossOrgEscrow,
}

/// The value of `require_finding_recovery`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecoveryMarker {
    pub recovery_id: Digest,
    pub finding_id: Digest,
    pub listing_id: Digest,
    pub original_capability_id: String,
    pub original_delivery_receipt_id: Digest,
    pub purchase_key: Digest,
    pub max_recoveries: Recoveries,
}

/// How many times one purchase may be delivered again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct Recoveries(u32);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the number of recoveries must be from 1 to {}", Recoveries::MAX.0)]
pub struct RecoveriesError;

impl Recoveries {
    pub const MAX: Self = Self(8);

    pub fn get(self) -> u32 {
        self.0
    }
}

impl TryFrom<i64> for Recoveries {
    type Error = RecoveriesError;

    fn try_from(count: i64) -> Result<Self, RecoveriesError> {
        let count = u32::try_from(count).ok().filter(|count| (1..=Self::MAX.0).contains(count));
        count.map(Self).ok_or(RecoveriesError)
    }
}

/// Whether a call's arguments ask for this finding, as `{"finding_id": HEX}` does.
pub fn is_named_by(arguments: &Canonical, finding_id: Digest) -> bool {
    let named = "/finding_id".parse().ok().and_then(|pointer| arguments.get(&pointer));
    named == Some(Canonical::of(&finding_id))
}
