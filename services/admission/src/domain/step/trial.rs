//! An output before a problem's verifier. Each run's verdict is for good, and the number of the run
//! that decides is stored before it is asked for, so every driver comes to the same ending.

use std::time::Duration;

use quittance_formats::Timestamp;

use super::{Effect, Report, RunResult, Step, Verdict, Write};
use crate::domain::{Conclusion, Delivery, Denial, MAX_RETRIES, Money, Outcome, Phase, Trial};

const RETRY_DELAY: Duration = Duration::from_millis(200);
const SHORTEST_POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(30);

impl Step<'_> {
    /// Asks for the verdict on a stored output.
    pub(super) fn check(&self, delivery: &Delivery) -> Option<Effect> {
        let request = &self.operation.request;
        Some(match self.trial_of(delivery) {
            Some(&Trial { retries, is_queued, .. }) => {
                Effect::Verify { revision: request.verified_run()?.problem_revision_id, retries, is_queued }
            }
            None => Effect::Check { expected: request.expected_digest()? },
        })
    }

    /// An output that misses a digest beside the revision never gets as far as the verifier.
    pub(super) fn trial_of(&self, delivery: &Delivery) -> Option<&Trial> {
        self.operation.trial.as_deref().filter(|_| self.passes_own_check(delivery))
    }

    pub(super) fn on_pending(&mut self) -> Effect {
        self.operation.trial.iter_mut().for_each(|trial| trial.is_queued = true);
        self.look_again(None)
    }

    /// What a run makes of the output, or nothing if another run must be tried.
    pub(super) fn outcome_of_trial(
        &self,
        trial: &Trial,
        delivery: &Delivery,
        verdict: &Verdict,
    ) -> Option<Outcome> {
        let is_good_enough =
            self.operation.request.verified_run().is_some_and(|it| trial.accepts(it, verdict.score));
        Some(Outcome::Denied(match verdict.result {
            RunResult::Error if trial.retries < MAX_RETRIES => return None,
            RunResult::Error => Denial::RunError,
            RunResult::Inconclusive => Denial::RunInconclusive,
            _ if verdict.observed != delivery.digest => Denial::HashesDisagree,
            RunResult::Refuted => Denial::Refuted,
            RunResult::Verified if is_good_enough => return Some(Outcome::Allowed),
            RunResult::Verified => Denial::ScoreTooLow,
        }))
    }

    pub(super) fn retry_trial(&mut self) -> Effect {
        if let Some(trial) = &mut self.operation.trial {
            (trial.retries, trial.is_queued) = (trial.retries + 1, false);
        }
        self.operation.setback = None;
        self.commit(Write::Park { delay: RETRY_DELAY })
    }

    /// Parks for a tenth of the time waited so far, which adds little to a short wait and costs little in a long one.
    pub(super) fn look_again(&mut self, no_later_than: Option<Timestamp>) -> Effect {
        let delay = self.now.since(self.operation.changed_at()) / 10;
        let until_due = no_later_than.filter(|due| *due > self.now).map_or(delay, |due| due.since(self.now));
        self.operation.setback = None;
        self.commit(Write::Park { delay: delay.min(until_due).clamp(SHORTEST_POLL, LONGEST_POLL) })
    }

    /// The money has done what it will. Verification hears of it before the buyer does, so that
    /// whoever holds a receipt can read the run that it cites.
    pub(super) fn conclude(&mut self, conclusion: Conclusion, money: Money) -> Effect {
        let is_withheld = self.operation.trial.as_ref().is_some_and(|trial| trial.is_withheld);
        let report = match self.operation.bounty() {
            Some(bounty) if self.operation.was_dispatched() => Report::Closed(bounty.clone().into()),
            None if is_withheld && conclusion.outcome == Outcome::Allowed => Report::Paid,
            _ => return self.sign(conclusion, money),
        };
        if !matches!(self.operation.phase, Phase::Reporting(..)) {
            self.advance(Phase::Reporting(conclusion, money));
        }
        Effect::Report(report)
    }
}
