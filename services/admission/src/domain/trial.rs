//! Calls whose output a problem's verifier judges.

use std::time::Duration;

use quittance_formats::{
    Timestamp,
    constraint::{Score, VerifiedRun},
    first_that_applies,
};
use serde::{Deserialize, Serialize};

/// An `error` says nothing about the output, so it is checked again this often before its hold is released.
pub const MAX_RETRIES: u8 = 2;

/// What verification says of a problem revision. It never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outline {
    pub longest_run: Duration,
    pub takes_one_file: bool,
    pub scale: Option<Scale>,
    pub score_release_at: Option<Timestamp>,
    pub withholds_unpaid: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale {
    pub min: Score,
    pub max: Score,
    pub higher_is_better: bool,
}

/// Why no money may wait on a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum ProblemRefusal {
    #[error("the problem revision does not exist")]
    UnknownRevision,
    #[error("the problem revision needs a summary or more than one file, and a call has only its output")]
    NeedsMoreInput,
    #[error("the problem revision's scores are still sealed, and a charge would announce the result")]
    Sealed,
    #[error("the minimum score is not on the problem revision's scale, or it has none")]
    ScoreOffScale,
    #[error("the deadlines outlast the longest that money may be held (`longest_hold`)")]
    OutlastsHold,
}

/// What a call needs to know of its verifier, and how far its check has got.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trial {
    lower_is_better: bool,
    /// How long the hold lasts beyond the call, for the run and its retries.
    pub patience: Duration,
    /// Whether verification waits to hear that the output is paid for.
    pub is_withheld: bool,
    /// How many runs have ended in an error. The next one decides.
    pub retries: u8,
    /// Whether verification has the output, and a run on it.
    pub is_queued: bool,
}

impl Trial {
    /// `room` is how long the hold may last once the seller has answered.
    pub(super) fn plan(
        required: &VerifiedRun,
        outline: Option<Outline>,
        room: Duration,
        now: Timestamp,
    ) -> Result<Self, ProblemRefusal> {
        let Outline { longest_run, takes_one_file, scale, score_release_at, withholds_unpaid } =
            outline.ok_or(ProblemRefusal::UnknownRevision)?;
        let is_on_scale = |score| scale.is_some_and(|scale| (scale.min..=scale.max).contains(&score));
        let refusals = [
            (!takes_one_file, ProblemRefusal::NeedsMoreInput),
            (score_release_at.is_some_and(|release| now < release), ProblemRefusal::Sealed),
            (!required.min_score.is_none_or(is_on_scale), ProblemRefusal::ScoreOffScale),
            (longest_run > room, ProblemRefusal::OutlastsHold),
        ];
        let trial = Self {
            lower_is_better: scale.is_some_and(|scale| !scale.higher_is_better),
            patience: longest_run.saturating_mul(1 + u32::from(MAX_RETRIES)).min(room),
            is_withheld: withholds_unpaid,
            retries: 0,
            is_queued: false,
        };
        first_that_applies(refusals).map_or(Ok(trial), Err)
    }

    pub(super) fn accepts(&self, required: &VerifiedRun, score: Option<Score>) -> bool {
        let reaches = |worst| {
            score.is_some_and(|score| if self.lower_is_better { score <= worst } else { score >= worst })
        };
        required.min_score.is_none_or(reaches)
    }
}
