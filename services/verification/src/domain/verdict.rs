//! A submission's current verdict, derived on every read from the runs that stand.

use super::document::VerificationRun;
use super::finding::Outcome;
use super::run::Status;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict<'a> {
    /// Every run is revoked.
    None,
    Pending,
    /// The reader may not know the result of a run that stands.
    Sealed,
    Of(Outcome, &'a VerificationRun),
}

/// `runs` are projections, oldest first, so the verdict can tell a reader nothing that they cannot.
///
/// A rerun that fails never erases a finding, and revoking a rerun brings back the run before it.
pub fn current_verdict(runs: &[VerificationRun]) -> Verdict<'_> {
    let standing = || runs.iter().rev().filter(|run| run.revocation.is_none());
    let results = || standing().filter_map(|run| Some((run.result?, run)));
    if standing().any(|run| run.status == Status::Finished && run.result.is_none()) {
        Verdict::Sealed
    } else if let Some((outcome, run)) = results().find(|(outcome, _)| outcome.is_decisive()) {
        Verdict::Of(outcome, run)
    } else if standing().any(|run| run.status != Status::Finished) {
        Verdict::Pending
    } else {
        results().next().map_or(Verdict::None, |(outcome, run)| Verdict::Of(outcome, run))
    }
}
