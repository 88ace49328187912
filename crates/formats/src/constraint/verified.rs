//! The constraint that lets a VerificationRun decide a payment.

use serde::{Deserialize, Serialize};

use crate::RevisionId;

pub const VERIFIED_RUN_TAG: &str = "require_verified_run";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VerifiedRun {
    pub problem_revision_id: RevisionId,
    /// The worst score that is paid for. Where lower is better, that is the highest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_score: Option<Score>,
}

/// A finite number.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Score(f64);

#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("a score must be a finite number")]
pub struct ScoreError;

impl Eq for Score {}

impl TryFrom<f64> for Score {
    type Error = ScoreError;

    fn try_from(number: f64) -> Result<Self, ScoreError> {
        if number.is_finite() { Ok(Self(number)) } else { Err(ScoreError) }
    }
}

impl std::str::FromStr for Score {
    type Err = ScoreError;

    fn from_str(text: &str) -> Result<Self, ScoreError> {
        text.trim().parse::<f64>().map_err(|_| ScoreError)?.try_into()
    }
}
