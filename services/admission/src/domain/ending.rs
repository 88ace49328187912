//! The ways that an operation can end. Each reason is our own words, since a seller's could carry unpaid output.

use quittance_formats::{
    Amount, CardRefusal, Digest, RunId, Split, State,
    constraint::{DIGEST_MISMATCH_URN, Unenforceable},
    json::Canonical,
    receipt::Decision,
};
use serde::{Deserialize, Serialize};

use super::{FindingRefusal, ProblemRefusal, RefundRefusal};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Allowed,
    Refused(Refusal),
    Failed(Failure),
    Denied(Denial),
    /// An operator ended an operation that was stuck.
    GivenUp,
    Refunded,
    NotRefunded(RefundRefusal),
    /// A bounty found no winner.
    Unclaimed,
}

/// Why the seller was never called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Unenforceable(Unenforceable),
    #[error("the request must prepay, and the rail `reversible_hold` pays only after delivery")]
    CannotPrepay,
    #[error("the price, the payer's account and the seller are not all in one currency")]
    CurrencyMismatch,
    #[error("the grant has expired")]
    GrantExpired,
    #[error("the grant, or one that it was delegated from, has been revoked")]
    GrantRevoked,
    #[error("the arguments break an `argument_one_of` or `max_args_size` constraint")]
    Arguments,
    #[error(transparent)]
    Finding(FindingRefusal),
    #[error(transparent)]
    Problem(ProblemRefusal),
    #[error("an approver rejected the call")]
    ApprovalRejected,
    #[error("nobody approved the call in time")]
    ApprovalExpired,
    #[error("the execution nonce expired before it was used")]
    NonceExpired,
    #[error("the call was cancelled")]
    Cancelled,
    #[error("the price is above the request's `max_price`")]
    PriceAboveCap,
    #[error("the grant has no invocation left")]
    InvocationCap,
    #[error("the price is more than is left of the grant's total")]
    TotalCap,
    #[error("the payer has insufficient funds")]
    InsufficientFunds,
    #[error("the payer has no account")]
    UnknownPayer,
    #[error("the seller's payee has no account")]
    UnknownPayee,
    #[error("the hold had too little time left to cover the call")]
    HoldLapsed,
    #[error(transparent)]
    Card(CardRefusal),
}

/// Why a dispatched call has no output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Failure {
    #[error("the seller could not be reached")]
    Unreachable,
    #[error("the seller's TLS certificate has expired, is for another name, or is from an unknown authority")]
    Untrusted,
    #[error("the seller did not complete an MCP handshake in a version that Quittance speaks")]
    NoHandshake,
    #[error("the seller answered with a JSON-RPC error")]
    RpcError,
    #[error("the seller's tool reported an error")]
    ToolError,
    #[error("the seller's tool did not finish, as when it asks for more input")]
    ToolUnfinished,
    #[error("the seller answered with HTTP status {0}")]
    HttpStatus(u16),
    #[error("the seller answered with gRPC status {0}")]
    GrpcStatus(i32),
    #[error("the seller did not answer within its timeout")]
    TimedOut,
    #[error("the timeout passed after the reply had waited for room in memory (`max_bytes_in_flight`)")]
    Crowded,
    #[error("the seller's reply was cut short or broken")]
    BrokenReply,
    #[error("the seller reported a cost that is not an amount")]
    BadCost,
    #[error("the call was interrupted before an output was stored")]
    Interrupted,
    #[error("the seller did not deliver by its deadline")]
    Undelivered,
    #[error("the seller reported that it cannot deliver")]
    Abandoned,
    #[error("the seller accepted the call for later, but is not registered with a `delivery_window`")]
    NoDeliveryWindow,
}

/// Why an output is withheld.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Denial {
    #[error("{DIGEST_MISMATCH_URN}: the output does not have the expected digest")]
    DigestMismatch,
    #[error("{DIGEST_MISMATCH_URN}: the output is a stream, and a digest can be met only by a single value")]
    StreamUnderDigest,
    #[error("the output did not satisfy the verifier")]
    Refuted,
    #[error("the output was verified, but its score falls short of the minimum")]
    ScoreTooLow,
    #[error("the output is a stream, and a verifier judges only a single value")]
    StreamUnderVerifier,
    #[error("the output is not JSON with a canonical form: {0}")]
    NotJson(String),
    #[error("the tool's result has neither `structuredContent` nor exactly one block of text")]
    NotOneValue,
    #[error("the output is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("the output passed, but the hold expired before it was captured; the seller is not at fault")]
    HoldExpired,
    #[error("admission and verification disagree on the output's hash; the seller is not at fault")]
    HashesDisagree,
    #[error("the verification run was inconclusive; the seller is not at fault")]
    RunInconclusive,
    #[error("the verification run ended in an error; the seller is not at fault")]
    RunError,
}

impl Outcome {
    pub fn decision(&self) -> Decision {
        let deny = |guard: &str, reason: String| Decision::Deny { guard: guard.into(), reason };
        match self {
            Self::Allowed | Self::Refunded => Decision::Allow,
            Self::NotRefunded(refusal) => deny("refund", refusal.to_string()),
            Self::Unclaimed => deny("bounty", "no entry had won by the deadline".into()),
            Self::Refused(refusal) => deny(refusal.guard(), refusal.to_string()),
            Self::Denied(denial) => deny(denial.guard(), denial.to_string()),
            Self::Failed(failure) if failure.is_known() => deny("seller", failure.to_string()),
            Self::Failed(failure) => Decision::Incomplete { reason: failure.to_string() },
            // The audit knows such a receipt by these words, and receipts are kept for ever.
            Self::GivenUp => {
                Decision::Incomplete { reason: "an operator gave up on the stuck operation".into() }
            }
        }
    }

    pub fn terminal_state(&self, was_dispatched: bool) -> State {
        match self {
            Self::Allowed => State::Completed,
            Self::Refunded => State::EconomicMutationApplied,
            Self::NotRefunded(_) => State::EconomicMutationNotApplied,
            Self::Unclaimed => State::NotAcceptedAfterDispatchCommit,
            Self::Denied(_) => State::DeniedAfterDelivery,
            Self::Failed(failure) if failure.is_known() => State::NotAcceptedAfterDispatchCommit,
            _ if was_dispatched => State::OutcomeUnknownAfterDispatch,
            _ => State::CompensatedBeforeDispatch,
        }
    }
}

impl Refusal {
    fn guard(self) -> &'static str {
        match self {
            Self::Unenforceable(Unenforceable::Custom) | Self::Arguments => "constraint",
            Self::Unenforceable(_) => "delivery_contract",
            Self::CannotPrepay => "rail",
            Self::GrantExpired | Self::GrantRevoked => "grant",
            Self::Finding(_) => "finding",
            Self::Problem(_) => "verification",
            Self::ApprovalRejected | Self::ApprovalExpired => "approval",
            Self::NonceExpired => "execution_nonce",
            Self::Cancelled => "cancelled",
            Self::PriceAboveCap | Self::InvocationCap | Self::TotalCap => "budget",
            Self::InsufficientFunds => "funds",
            Self::CurrencyMismatch | Self::UnknownPayer | Self::UnknownPayee => "account",
            Self::HoldLapsed => "hold_expiry",
            Self::Card(_) => "card",
        }
    }
}

impl Failure {
    /// Whether there is proof that the seller did not take the call.
    fn is_known(self) -> bool {
        matches!(
            self,
            Self::Unreachable
                | Self::Untrusted
                | Self::Abandoned
                | Self::NoHandshake
                | Self::HttpStatus(_)
                | Self::GrpcStatus(_)
                | Self::RpcError
                | Self::ToolError
                | Self::ToolUnfinished
        )
    }
}

impl Denial {
    fn guard(&self) -> &'static str {
        match self {
            Self::DigestMismatch | Self::StreamUnderDigest => "delivery_contract",
            Self::Refuted | Self::StreamUnderVerifier => "verification",
            Self::ScoreTooLow => "min_score",
            Self::NotJson(_) | Self::NotOneValue => "output_format",
            Self::TooLarge(_) => "output_size",
            Self::HoldExpired => "hold_expiry",
            Self::HashesDisagree => "hash_agreement",
            Self::RunInconclusive => "verification_inconclusive",
            Self::RunError => "verification_error",
        }
    }
}

/// What is kept of the seller's answer, besides its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub form: Form,
    pub digest: Digest,
    pub size: usize,
    /// What a capture would take.
    pub cost: Amount,
}

impl Delivery {
    /// Whether `content` is what was delivered. A stream's hash is not that of its stored text.
    pub fn is_intact(&self, content: &Canonical) -> bool {
        content.size() == self.size && (self.form == Form::Stream || content.digest() == self.digest)
    }

    /// Only a single value can meet a digest, whatever a stream hashes to.
    pub fn meets(&self, expected: Digest) -> bool {
        self.form == Form::Value && self.digest == expected
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    Value,
    Stream,
    /// It has no canonical form, or none within the limit, and is not stored.
    Unusable,
}

/// Everything about an ending but what the money did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conclusion {
    pub outcome: Outcome,
    pub delivery: Option<Delivery>,
    pub run: Option<RunId>,
    /// The hash of the verdict on the delivery, taken before its payment was planned.
    pub decision_digest: Option<Digest>,
}

impl From<Outcome> for Conclusion {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, delivery: None, run: None, decision_digest: None }
    }
}

/// What the money did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Money {
    Untouched,
    Captured(Amount),
    Prepaid(Amount),
    Released,
    Expired,
    Refunded(Split),
}

impl Money {
    pub fn charged(self) -> Amount {
        match self {
            Self::Captured(amount) | Self::Prepaid(amount) => amount,
            Self::Untouched | Self::Released | Self::Expired | Self::Refunded(_) => Amount::ZERO,
        }
    }

    pub fn refunded(self) -> Split {
        if let Self::Refunded(split) = self { split } else { Split::default() }
    }
}
