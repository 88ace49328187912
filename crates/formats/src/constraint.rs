//! Constraints on a grant, in the delivery contract's wire form: `{"type": TAG, "value": V}`.

use serde::{Deserialize, Serialize};

use crate::{Digest, Rail};

pub const UNSUPPORTED_CARRIER_URN: &str = "urn:chio:error:kernel:delivery-contract-unsupported-carrier";
pub const DIGEST_MISMATCH_URN: &str = "urn:chio:error:kernel:delivery-contract-digest-mismatch";

pub const OUTPUT_DIGEST_TAG: &str = "output_digest_sha256";
const CUSTOM_TAG: &str = "custom";

/// An unknown tag or field fails to parse, so that nothing is admitted under a rule we cannot enforce.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", content = "value", rename_all = "snake_case", deny_unknown_fields)]
pub enum Constraint {
    /// The output, after transforms, must have this digest.
    OutputDigestSha256(Digest),
    /// A key and a text. It parses only so that it can be refused by name.
    Custom(String, String),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ConstraintError {
    #[error("the constraint type is unknown; the known one is `{OUTPUT_DIGEST_TAG}`")]
    UnknownType,
    #[error("the value of `{OUTPUT_DIGEST_TAG}` must be exactly 64 lowercase hex digits")]
    MalformedDigest,
    #[error("the value of `{CUSTOM_TAG}` must be a JSON array of two strings")]
    MalformedCustom,
}

impl Constraint {
    /// Reads the API's form, where a value that is not a string comes as JSON text.
    pub fn from_parts(tag: &str, value: &str) -> Result<Self, ConstraintError> {
        match tag {
            OUTPUT_DIGEST_TAG => {
                value.parse().map(Self::OutputDigestSha256).map_err(|_| ConstraintError::MalformedDigest)
            }
            CUSTOM_TAG => serde_json::from_str(value)
                .map(|(key, text)| Self::Custom(key, text))
                .map_err(|_| ConstraintError::MalformedCustom),
            _ => Err(ConstraintError::UnknownType),
        }
    }

    /// The inverse of [`Constraint::from_parts`].
    pub fn to_parts(&self) -> (&'static str, String) {
        match self {
            Self::OutputDigestSha256(digest) => (OUTPUT_DIGEST_TAG, digest.to_string()),
            Self::Custom(key, text) => (CUSTOM_TAG, serde_json::json!([key, text]).to_string()),
        }
    }
}

/// Why constraints that parse cannot be enforced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Unenforceable {
    #[error("{UNSUPPORTED_CARRIER_URN}: a digest needs a rail that can release, and `prepaid_final` cannot")]
    FinalRail,
    #[error("{UNSUPPORTED_CARRIER_URN}: a request that must prepay cannot carry a digest")]
    MustPrepay,
    #[error("{UNSUPPORTED_CARRIER_URN}: `{OUTPUT_DIGEST_TAG}` is carried as a `custom` constraint")]
    Downgraded,
    #[error("{UNSUPPORTED_CARRIER_URN}: the digest of `null` stands for no output, and cannot be expected")]
    NullDigest,
    #[error("{UNSUPPORTED_CARRIER_URN}: a grant can expect only one digest")]
    SeveralDigests,
    #[error("`custom` constraints are not enforced, so a grant that has one allows nothing")]
    Custom,
}

/// Whether a digest hides in a `custom` constraint, where it would bind nothing.
pub fn is_downgraded(constraints: &[Constraint]) -> bool {
    constraints.iter().any(|each| matches!(each, Constraint::Custom(key, _) if key == OUTPUT_DIGEST_TAG))
}

/// The digest, if any, that `constraints` demand of an output paid for on `rail`.
pub fn expected_digest(
    constraints: &[Constraint],
    rail: Rail,
    must_prepay: bool,
) -> Result<Option<Digest>, Unenforceable> {
    match constraints {
        [] => Ok(None),
        _ if is_downgraded(constraints) => Err(Unenforceable::Downgraded),
        [Constraint::OutputDigestSha256(digest)] => match rail {
            _ if *digest == Digest::of_null() => Err(Unenforceable::NullDigest),
            _ if must_prepay => Err(Unenforceable::MustPrepay),
            Rail::PrepaidFinal => Err(Unenforceable::FinalRail),
            Rail::ReversibleHold => Ok(Some(*digest)),
        },
        _ if constraints.iter().any(|each| matches!(each, Constraint::Custom(..))) => {
            Err(Unenforceable::Custom)
        }
        _ => Err(Unenforceable::SeveralDigests),
    }
}
