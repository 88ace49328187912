//! Receipts, in Chio's wire format. They hold ids, amounts and hashes, never arguments or output.
//!
//! Fields are declared in canonical order, so that signing has nothing to sort.

/// Declares an enum whose values are written in snake case.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $variant:ident),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name {
            $($(#[$meta])* $variant),+
        }
    };
}

mod envelope;
mod finding;

pub use envelope::{ReceiptError, Seal, open};
pub use finding::{
    FindingDelivery, FindingDeliverySchema, FindingRecovery, FindingRecoverySchema, MediaTypeCheck,
    TransformProfile,
};
use serde::{Deserialize, Serialize};

use crate::{
    AccountId, Amount, BasisPoints, BountyId, Currency, Digest, OperationId, Rail, RequestId, RunId,
    SellerId, State, SubmissionId, Tenant, ToolName, UserId,
    constraint::VerifiedRun,
    json::Canonical,
    keys::{KeySet, PublicKey, Sign},
};

/// What a receipt says, apart from its `id` and `signature`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    pub action: Action,
    pub boundary_class: BoundaryClass,
    /// The grant's id, or the operation's under inline terms.
    pub capability_id: String,
    pub content_hash: Digest,
    pub decision: Decision,
    /// Filled in by [`Receipt::sign`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel_key: Option<PublicKey>,
    pub metadata: Metadata,
    /// The hash of the terms that were frozen at admission.
    pub policy_hash: Digest,
    pub receipt_kind: ReceiptKind,
    pub redaction_mode: RedactionMode,
    pub tenant_id: Tenant,
    /// Unix seconds.
    pub timestamp: i64,
    pub tool_name: ToolName,
    pub tool_origin: ToolOrigin,
    pub tool_server: SellerId,
    pub trust_level: TrustLevel,
}

impl Receipt {
    /// The signed receipt, as it is stored and handed out.
    pub fn sign(mut self, key: &impl Sign) -> Canonical {
        self.kernel_key = Some(key.public_key());
        envelope::seal(&Canonical::of(&self), key)
    }

    /// Reads a signed receipt. It must be signed by one of `keys`, whatever key it names itself.
    pub fn verify(text: impl AsRef<[u8]>, keys: &KeySet) -> Result<(Seal, Self), ReceiptError> {
        let (seal, body) = open(text, keys)?;
        let receipt: Self = serde_json::from_slice(body.as_bytes())?;
        if receipt.action != Action::new(receipt.action.parameters.arguments_sha256) {
            return Err(ReceiptError::ParameterHash);
        }
        Ok((seal, receipt))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Action {
    pub parameter_hash: Digest,
    pub parameters: Parameters,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    pub arguments_sha256: Digest,
}

impl Action {
    pub fn new(arguments_sha256: Digest) -> Self {
        let parameters = Parameters { arguments_sha256 };
        Self { parameter_hash: Canonical::of(&parameters).digest(), parameters }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case", deny_unknown_fields)]
pub enum Decision {
    Allow,
    Deny { guard: String, reason: String },
    Incomplete { reason: String },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Metadata {
    /// Present only when an output was compared with a digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivery_contract: Option<DeliveryContract>,
    pub financial: Financial,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding_delivery: Option<Box<FindingDelivery>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding_recovery: Option<Box<FindingRecovery>>,
    pub quittance: Particulars,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeliveryContract {
    pub expected_digest: Digest,
    pub observed_digest: Digest,
    pub result: Comparison,
    pub schema: DeliveryContractSchema,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Financial {
    /// The price that a call which was not allowed would have cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempted_cost: Option<Amount>,
    pub budget_remaining: Amount,
    pub budget_total: Amount,
    pub cost_charged: Amount,
    pub currency: Currency,
    pub delegation_depth: u32,
    pub grant_index: u32,
    /// The hold, when there was one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payment_reference: Option<OperationId>,
    /// The key that signed the grant, or the user who gave inline terms.
    pub root_budget_holder: String,
    pub settlement_status: SettlementStatus,
}

/// What Quittance adds to Chio's format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Particulars {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<UserId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bounty: Option<Bounty>,
    /// The ids of the grants that `capability_id` was delegated from, root first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delegated_from: Vec<Digest>,
    /// Present if the seller has a fee.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fee: Option<Fee>,
    pub invocations_spent: u32,
    pub operation_id: OperationId,
    /// The size of the output that `content_hash` stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_bytes: Option<u64>,
    pub payee: AccountId,
    pub payer: AccountId,
    /// The hash of the verdict on a delivery, taken before its payment was planned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub post_guard_decision_digest: Option<Digest>,
    pub price: Amount,
    pub rail: Rail,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refund: Option<Box<Refund>>,
    pub request_id: RequestId,
    pub requested_by: UserId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_id: Option<RunId>,
    pub settlement: Settlement,
    pub state: State,
    /// The revision that `run_id` had to satisfy, if the terms named one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verification: Option<VerifiedRun>,
}

/// The platform's part of `cost_charged`, with the rate that it comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fee {
    pub amount: Amount,
    pub basis_points: BasisPoints,
    pub fixed: Amount,
}

/// What a bounty's receipt adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bounty {
    pub bounty_id: BountyId,
    /// The entry that was paid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submission_id: Option<SubmissionId>,
}

/// What a refund's receipt adds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refund {
    /// What went back to the payer; zero if the refund was not applied.
    pub amount: Amount,
    /// The part of `amount` that came out of the platform's fee, if any did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fee_returned: Option<Amount>,
    pub funded_by: AccountId,
    pub original_operation_id: OperationId,
    pub original_receipt_id: Digest,
}

words!(
    /// What the money did.
    Settlement {
        /// Nothing was held: the call was free, or refused first.
        None,
        Captured,
        /// Charged in full on a final rail, whatever the decision.
        Prepaid,
        Released,
        /// Released because the output broke its delivery contract.
        ContractualZeroCharge,
        Expired,
        Refunded,
    }
);
words!(SettlementStatus { NotApplicable, Settled, Failed });
words!(Comparison { Matched, Mismatched });
words!(RedactionMode { None, Redacted });
words!(BoundaryClass { Prevent });
words!(ReceiptKind { MediatedDecision });
words!(ToolOrigin { CallerExecuted });
words!(TrustLevel { Mediated });
words!(DeliveryContractSchema {
    #[serde(rename = "chio.delivery-contract.v1")]
    V1
});
