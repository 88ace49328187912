//! Constraints on a grant, in the delivery contract's wire form: `{"type": TAG, "value": V}`.

mod arguments;
mod delivery;
mod verified;

pub use arguments::OneOf;
pub use delivery::{
    DIGEST_MISMATCH_URN, UNSUPPORTED_CARRIER_URN, Unenforceable, expected_digest, is_downgraded,
};
use serde::{Deserialize, Serialize};
use strum::VariantNames;
pub use verified::{Score, ScoreError, VERIFIED_RUN_TAG, VerifiedRun};

use crate::{
    Amount, Digest,
    finding::{PurchaseMarker, RecoveryMarker},
    json::Canonical,
};

pub const OUTPUT_DIGEST_TAG: &str = "output_digest_sha256";

/// The most that one grant, or one call's terms, may carry.
pub const MAX_CONSTRAINTS: usize = 16;

/// Shallow enough that a token which carries the value can still be read.
const MAX_VALUE_DEPTH: usize = 32;

/// An unknown tag or field fails to parse, so that nothing is admitted under a rule we cannot enforce.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, VariantNames)]
#[serde(tag = "type", content = "value", rename_all = "snake_case", deny_unknown_fields)]
#[strum(serialize_all = "snake_case")]
pub enum Constraint {
    /// The output, after transforms, must have this digest.
    OutputDigestSha256(Digest),
    /// The call is the one paid reveal of a listed finding.
    RequireFindingPurchase(Box<PurchaseMarker>),
    /// The call is a free redelivery of a finding that was paid for.
    RequireFindingRecovery(Box<RecoveryMarker>),
    /// A run on this problem revision must verify the output.
    RequireVerifiedRun(VerifiedRun),
    ArgumentOneOf(OneOf),
    /// The most bytes that the arguments may have, as canonical JSON.
    MaxArgsSize(u32),
    RequireApprovalAbove(Threshold),
    /// A key and a text. It parses only so that it can be refused by name.
    Custom(String, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Threshold {
    pub threshold_units: Amount,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ConstraintError {
    #[error("the constraint type is unknown; the known ones are {}", Constraint::VARIANTS.join(", "))]
    UnknownType,
    #[error("the value of `{OUTPUT_DIGEST_TAG}` must be exactly 64 lowercase hex digits")]
    MalformedDigest,
    #[error("the value of `{tag}` is malformed: {cause}")]
    Malformed { tag: String, cause: String },
}

impl Constraint {
    /// Reads the API's form, where a value that is not a string comes as JSON text.
    pub fn from_parts(tag: &str, value: &str) -> Result<Self, ConstraintError> {
        if tag == OUTPUT_DIGEST_TAG {
            return value.parse().map(Self::OutputDigestSha256).map_err(|_| ConstraintError::MalformedDigest);
        }
        if !Self::VARIANTS.contains(&tag) {
            return Err(ConstraintError::UnknownType);
        }
        let malformed = |cause: String| ConstraintError::Malformed { tag: tag.into(), cause };
        let value =
            Canonical::parse_within(value, MAX_VALUE_DEPTH).map_err(|it| malformed(it.to_string()))?;
        // By way of a `Value`, so that an error gives no position in text that the caller never wrote.
        serde_json::from_slice(value.as_bytes())
            .and_then(|value: serde_json::Value| {
                serde_json::from_value(serde_json::json!({"type": tag, "value": value}))
            })
            .map_err(|error| malformed(error.to_string()))
    }

    /// The inverse of [`Constraint::from_parts`].
    pub fn to_parts(&self) -> (&'static str, String) {
        let value = match self {
            Self::OutputDigestSha256(digest) => digest.to_string(),
            _ => Canonical::of(&serde_json::json!(self)["value"]).to_string(),
        };
        (self.into(), value)
    }

    /// Whether it binds the output. Only an issuer sets such a constraint, and no holder may change it.
    pub fn is_delivery(&self) -> bool {
        match self {
            Self::OutputDigestSha256(_)
            | Self::RequireFindingPurchase(_)
            | Self::RequireFindingRecovery(_)
            | Self::RequireVerifiedRun(_) => true,
            Self::ArgumentOneOf(_)
            | Self::MaxArgsSize(_)
            | Self::RequireApprovalAbove(_)
            | Self::Custom(..) => false,
        }
    }

    /// Whether every call that meets this constraint meets `other` too.
    pub fn implies(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::ArgumentOneOf(narrow), Self::ArgumentOneOf(wide)) => narrow.is_within(wide),
            (Self::MaxArgsSize(narrow), Self::MaxArgsSize(wide)) => narrow <= wide,
            (Self::RequireApprovalAbove(narrow), Self::RequireApprovalAbove(wide)) => {
                narrow.threshold_units <= wide.threshold_units
            }
            _ => self == other,
        }
    }

    pub fn admits(&self, arguments: &Canonical) -> bool {
        match self {
            Self::ArgumentOneOf(rule) => rule.admits(arguments),
            Self::MaxArgsSize(most) => arguments.size() <= *most as usize,
            _ => true,
        }
    }

    pub fn needs_approval_for(&self, price: Amount) -> bool {
        matches!(self, Self::RequireApprovalAbove(threshold) if price > threshold.threshold_units)
    }

    pub fn purchase(&self) -> Option<&PurchaseMarker> {
        if let Self::RequireFindingPurchase(marker) = self { Some(marker) } else { None }
    }

    pub fn verified_run(&self) -> Option<&VerifiedRun> {
        if let Self::RequireVerifiedRun(required) = self { Some(required) } else { None }
    }

    pub fn recovery(&self) -> Option<&RecoveryMarker> {
        if let Self::RequireFindingRecovery(marker) = self { Some(marker) } else { None }
    }
}
