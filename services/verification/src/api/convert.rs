//! Between the domain's values and the API's.

use quittance_proto::verification::v1 as api;
use quittance_runtime::problem::{Problem, checked};

use crate::domain::Outcome;

impl From<Outcome> for api::RunResult {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Verified => Self::Verified,
            Outcome::Refuted => Self::Refuted,
            Outcome::Inconclusive => Self::Inconclusive,
            Outcome::Error => Self::Error,
        }
    }
}

pub fn outcome(result: i32) -> Result<Option<Outcome>, Problem> {
    Ok(match checked("result", result)? {
        api::RunResult::Unspecified => None,
        api::RunResult::Verified => Some(Outcome::Verified),
        api::RunResult::Refuted => Some(Outcome::Refuted),
        api::RunResult::Inconclusive => Some(Outcome::Inconclusive),
        api::RunResult::Error => Some(Outcome::Error),
    })
}
