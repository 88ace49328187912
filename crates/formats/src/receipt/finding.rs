//! The blocks that stand beside `delivery_contract` when a finding was bought or recovered.

use serde::{Deserialize, Serialize};

use super::Comparison;
use crate::{Digest, OperationId, finding::SettlementMode};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FindingDelivery {
    /// The hash of the buyer's terms.
    pub accepted_bid_envelope_sha256: Digest,
    pub authoritative_payment_operation_id: OperationId,
    pub digest_check: Comparison,
    pub finding_id: Digest,
    pub listing_id: Digest,
    pub media_type_check: MediaTypeCheck,
    /// The `purchase_key` that a recovery names.
    pub purchase_intent_id: Digest,
    /// The hold.
    pub reservation_id: OperationId,
    pub schema: FindingDeliverySchema,
    pub settlement_mode: SettlementMode,
    pub transform_profile: TransformProfile,
    /// The hash of what the seller signed.
    pub venue_admission_envelope_sha256: Digest,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FindingRecovery {
    pub finding_id: Digest,
    pub original_capability_id: String,
    pub original_delivery_receipt_id: Digest,
    pub purchase_key: Digest,
    pub recovery_id: Digest,
    pub schema: FindingRecoverySchema,
}

words!(
    /// The digest commits to the whole value, so a listing has no media type to check besides.
    MediaTypeCheck { NotEvaluated }
);
words!(TransformProfile { Identity });
words!(FindingDeliverySchema {
    #[serde(rename = "chio.finding.delivery.v1")]
    V1
});
words!(FindingRecoverySchema {
    #[serde(rename = "chio.finding.recovery.v1")]
    V1
});
