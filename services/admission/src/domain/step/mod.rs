//! The one function that decides what an operation does next, for live calls and for recovery alike.
//!
//! A driver can be stale without knowing it, and the fence stops only its commits. So money moves
//! only on facts that are already durable: a stored output with its run, or a stored conclusion.
//! A stale driver then repeats a request that was already decided, and nothing else.

mod card;
mod contest;
mod deferral;
mod trial;
mod vocabulary;
mod waits;

use std::time::Duration;

use quittance_formats::{Amount, Digest, Rail, RunId, Split, State, Timestamp, json::Canonical};
pub use vocabulary::{
    Effect, Event, IllegalEvent, Output, Policy, Postponement, Prize, Reply, Report, Ruling, RunResult,
    Standing, Verdict, Write,
};

use super::{
    Conclusion, Delivery, Denial, Failure, Form, Money, Operation, Outcome, Phase, RefundRefusal, Refusal,
    Setback, receipt,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
const CONTRADICTION_BACKOFF: Duration = Duration::from_mins(5);

/// Moves `operation` on by one event. It is unchanged if the event is illegal.
pub fn step(
    operation: &mut Operation,
    event: Event,
    now: Timestamp,
    policy: &Policy,
) -> Result<Effect, IllegalEvent> {
    let illegal = IllegalEvent { state: operation.state(), event: (&event).into() };
    let (phase, is_stuck) = (operation.phase.clone(), operation.is_stuck());
    let can_be_cancelled = operation.can_be_cancelled();
    let mut step = Step { operation, now, policy };
    Ok(match (phase, event) {
        (Phase::Ended(Conclusion { outcome: Outcome::Denied(_), .. }, _), Event::Disputed(read)) => {
            step.operation.dispute_reads.push(read);
            step.commit(Write::Note)
        }
        (Phase::Ended(conclusion, _), Event::Revoked(run)) if conclusion.run == Some(run) => {
            step.operation.is_run_revoked = true;
            step.commit(Write::Note)
        }
        (Phase::Ended(..), _) => return Err(illegal),

        (_, Event::Committed)
        | (
            Phase::AwaitingApproval { .. } | Phase::AwaitingNonce { .. } | Phase::AwaitingDelivery,
            Event::Resumed,
        ) => step.proceed().ok_or(illegal)?,
        (Phase::Calling { recall_by, .. }, Event::Resumed) => step.resume_call(recall_by),
        (Phase::Awarding, Event::Resumed) => step.reopen_contest(),
        (_, Event::Resumed) => step.commit_progress(None),

        (Phase::AwaitingApproval { until }, Event::Decided(approval)) => step.on_decision(approval, until),
        (Phase::AwaitingNonce { until }, Event::Executed) => step.on_execution(until),
        (_, Event::Cancelled) if can_be_cancelled => step.turn_down(Refusal::Cancelled),

        (Phase::Holding, Event::Held(standing) | Event::Settled(standing)) => step.on_hold(standing),
        (Phase::Calling { .. }, Event::Replied(reply)) => step.on_reply(reply),
        (Phase::Calling { .. } | Phase::AwaitingDelivery, Event::Delivered(reply)) => {
            step.on_delivery(reply).ok_or(illegal)?
        }
        (Phase::Checking(delivery), Event::Checked(verdict)) => step.on_verdict(delivery, verdict),
        (Phase::Checking(_), Event::Pending) => step.on_pending(),
        (Phase::Settling(conclusion), Event::Settled(standing)) => step.on_settlement(conclusion, standing),
        (Phase::Refunding, Event::Refunded(result)) => step.on_refund(result),
        (Phase::Holding | Phase::Settling(_) | Phase::Refunding, Event::Postponed(it)) => step.await_card(it),
        (Phase::Reporting(conclusion, money), Event::Reported) => step.sign(conclusion, money),
        (Phase::Signing(conclusion, money), Event::Signed(receipt)) => step.end(conclusion, money, receipt),

        (Phase::Contested, Event::Ruled(ruling)) => step.on_ruling(ruling).ok_or(illegal)?,
        (Phase::Awarding, Event::Unpayable) => step.on_unpayable().ok_or(illegal)?,
        (Phase::Contested | Phase::Awarding | Phase::Settling(_), Event::Awarded(payee)) => {
            step.on_awarded(&payee).ok_or(illegal)?
        }
        (Phase::Contested | Phase::Awarding, Event::Settled(standing)) => {
            step.on_unawarded(standing).ok_or(illegal)?
        }

        (_, Event::Faltered(cause)) => step.park(cause, false),
        (_, Event::Contradicted(cause)) => step.park(cause, true),
        (phase, Event::GivenUp) if is_stuck => step.give_up(phase),
        _ => return Err(illegal),
    })
}

struct Step<'a> {
    operation: &'a mut Operation,
    now: Timestamp,
    policy: &'a Policy,
}

impl Step<'_> {
    /// Does what the phase just stored calls for.
    fn proceed(&mut self) -> Option<Effect> {
        let wait = self.operation.nonce.map_or(Duration::ZERO, |_| self.policy.nonce_lifetime);
        let lifetime = wait + self.timeout() + self.patience() + self.policy.hold_margin;
        Some(match self.operation.phase.clone() {
            Phase::AwaitingApproval { until } => self.wait(until, Refusal::ApprovalExpired),
            Phase::AwaitingNonce { until } => self.wait(until, Refusal::NonceExpired),
            Phase::AwaitingDelivery => self.await_delivery(),
            // A prepayment could not be undone if the nonce were never used.
            Phase::Holding if self.is_preflight() && self.is_prepaid() => self.await_nonce(),
            Phase::Holding if self.price().is_zero() => {
                self.on_hold(Standing::Open { remaining: lifetime, least_capture: Amount::ZERO })
            }
            // A release moves no prepaid money. It tells whether the buyer paid in time, and bars a late payment.
            Phase::Holding if self.is_prepaid() && self.operation.request.has_expired(self.now) => {
                Effect::Release
            }
            Phase::Holding => Effect::Hold { lifetime },
            // The commit took so long that the lease may not cover the call, which has not been made yet.
            Phase::Calling { call_by, recall_by } if self.now > call_by => self.reclaim_call(recall_by),
            Phase::Calling { .. } => {
                Effect::Call { seller: self.operation.seller()?.clone(), deadline: self.now + self.timeout() }
            }
            Phase::Checking(delivery) => self.check(&delivery)?,
            Phase::Settling(conclusion) => self.settle(conclusion),
            Phase::Refunding => Effect::Refund(self.operation.refund()?.clone()),
            Phase::Contested => Effect::Judge(self.operation.bounty()?.clone().into()),
            Phase::Awarding => self.award()?,
            Phase::Reporting(conclusion, money) => self.conclude(conclusion, money),
            Phase::Signing(conclusion, money) => self.sign(conclusion, money),
            Phase::Ended(..) => return None,
        })
    }

    fn on_hold(&mut self, standing: Standing) -> Effect {
        let needed = self.timeout() + self.patience() + self.policy.hold_margin / 2;
        let refused = |refusal| Conclusion::from(Outcome::Refused(refusal));
        match standing {
            Standing::Open { .. } if self.operation.request.has_expired(self.now) => {
                self.abort(Outcome::Refused(Refusal::GrantExpired))
            }
            Standing::Open { least_capture, .. } if self.operation.awaits_card => {
                self.rejoin_queue(least_capture)
            }
            Standing::Open { remaining, least_capture } => match remaining.checked_sub(needed) {
                Some(_) if self.is_preflight() => self.await_nonce(),
                Some(_) if self.operation.bounty().is_some() => self.open_contest(),
                Some(spare) => {
                    self.operation.least_capture = least_capture;
                    self.dispatch(spare)
                }
                None => self.abort(Outcome::Refused(Refusal::HoldLapsed)),
            },
            // The buyer has paid for good, so nothing may stand between it and the call.
            Standing::Captured(_) if self.is_prepaid() => self.dispatch(self.policy.hold_margin / 2),
            Standing::Captured(amount) => {
                self.contradiction(format!("captured {amount} before any dispatch"))
            }
            Standing::Refused(refusal) => self.sign(refused(refusal), Money::Untouched),
            Standing::Released if self.is_prepaid() => {
                self.sign(refused(Refusal::GrantExpired), Money::Untouched)
            }
            Standing::Released => self.sign(refused(Refusal::HoldLapsed), Money::Released),
            Standing::Expired => self.sign(refused(Refusal::HoldLapsed), Money::Expired),
        }
    }

    /// Spends the invocation. Only the driver that wins this commit calls the seller.
    fn dispatch(&mut self, spare: Duration) -> Effect {
        if !self.operation.has_passed(State::ReadyToDispatch) {
            self.operation.enter(&[State::ReadyToDispatch], self.now);
        }
        self.operation.enter(&[State::CapturePending, State::DispatchCommitted], self.now);
        let (lease, is_paid) =
            (self.claim_call(self.now + spare), self.is_prepaid() && !self.price().is_zero());
        self.commit(if is_paid { Write::Progress { lease, output: None } } else { Write::Guarded { lease } })
    }

    /// Returns the lease that covers the call.
    fn claim_call(&mut self, recall_by: Timestamp) -> Duration {
        self.advance(Phase::Calling { call_by: self.now + self.policy.lease, recall_by });
        self.timeout() + self.policy.lease
    }

    /// The last driver may have called the seller, and left no output.
    fn resume_call(&mut self, recall_by: Timestamp) -> Effect {
        if let Some(deferral) = &mut self.operation.deferral {
            deferral.was_interrupted = true;
        }
        match self.operation.seller_to_call() {
            Some(_) => self.reclaim_call(recall_by),
            None => self.on_failure(Failure::Interrupted),
        }
    }

    fn reclaim_call(&mut self, recall_by: Timestamp) -> Effect {
        if self.now > recall_by {
            return self.on_failure(Failure::Interrupted);
        }
        let lease = self.claim_call(recall_by);
        self.commit(Write::Progress { lease, output: None })
    }

    fn on_reply(&mut self, reply: Reply) -> Effect {
        let (price, has_digest) = (self.price(), self.operation.request.expected_digest().is_some());
        let (phase, output) = match reply {
            Reply::Failed(failure) => return self.on_failure(failure),
            Reply::Accepted => return self.await_delivery(),
            Reply::Unusable(denial) => {
                let delivery =
                    Delivery { form: Form::Unusable, digest: Digest::of_null(), size: 0, cost: price };
                (Phase::Settling(self.judge(Outcome::Denied(denial), delivery, None)), None)
            }
            Reply::Delivered { output: Output { content, digest, is_stream }, cost } => {
                let form = if is_stream { Form::Stream } else { Form::Value };
                let delivery =
                    Delivery { form, digest, size: content.size(), cost: self.realized_cost(cost) };
                let settled = |outcome| Phase::Settling(self.judge(outcome, delivery, None));
                let phase = match (has_digest || self.operation.trial.is_some(), is_stream) {
                    (false, _) => settled(Outcome::Allowed),
                    (true, true) if has_digest => settled(Outcome::Denied(Denial::StreamUnderDigest)),
                    (true, true) => settled(Outcome::Denied(Denial::StreamUnderVerifier)),
                    (true, false) => Phase::Checking(delivery),
                };
                (phase, Some(content))
            }
        };
        self.operation.enter(&[State::Finalizing], self.now);
        self.advance(phase);
        self.commit_progress(output)
    }

    /// Needs no commit on the ledger: the run is durable, and verification repeats it to anyone who asks again.
    fn on_verdict(&mut self, delivery: Delivery, verdict: Verdict) -> Effect {
        let outcome = match self.trial_of(&delivery) {
            Some(trial) => self.outcome_of_trial(trial, &delivery, &verdict),
            None => Some(self.outcome_of_comparison(&delivery, &verdict)),
        };
        let Some(outcome) = outcome else { return self.retry_trial() };
        let conclusion = self.judge(outcome, delivery, Some(verdict.run));
        self.advance(Phase::Settling(conclusion.clone()));
        // A card can also be captured by hand, so only a stored verdict shows that a capture was ours.
        if self.operation.is_on_card() { self.commit_progress(None) } else { self.settle(conclusion) }
    }

    fn outcome_of_comparison(&self, delivery: &Delivery, verdict: &Verdict) -> Outcome {
        let is_same_output = verdict.observed == delivery.digest;
        match (verdict.result, self.passes_own_check(delivery)) {
            (RunResult::Inconclusive, _) => Outcome::Denied(Denial::RunInconclusive),
            (RunResult::Error, _) => Outcome::Denied(Denial::RunError),
            (RunResult::Verified, true) if is_same_output => Outcome::Allowed,
            (RunResult::Refuted, false) if is_same_output => Outcome::Denied(Denial::DigestMismatch),
            _ => Outcome::Denied(Denial::HashesDisagree),
        }
    }

    fn judge(&self, outcome: Outcome, delivery: Delivery, run: Option<RunId>) -> Conclusion {
        let decision_digest = receipt::decision_digest(self.operation.id, &outcome, delivery.digest, run);
        Conclusion { outcome, delivery: Some(delivery), run, decision_digest: Some(decision_digest) }
    }

    /// Stores an outcome that only this driver knows of, before any money follows from it.
    fn abort(&mut self, outcome: Outcome) -> Effect {
        self.advance(Phase::Settling(outcome.into()));
        self.commit_progress(None)
    }

    fn settle(&mut self, conclusion: Conclusion) -> Effect {
        match (&conclusion.outcome, conclusion.delivery) {
            _ if self.operation.bounty().is_some() => Effect::Prize(Prize::Release),
            _ if self.price().is_zero() => self.conclude(conclusion, Money::Untouched),
            _ if self.is_prepaid() && self.operation.was_dispatched() => {
                self.sign(conclusion, Money::Prepaid(self.price()))
            }
            (Outcome::Allowed, Some(delivery)) => Effect::Capture(delivery.cost),
            _ => Effect::Release,
        }
    }

    fn on_settlement(&mut self, mut conclusion: Conclusion, standing: Standing) -> Effect {
        let cost = conclusion.delivery.map(|delivery| delivery.cost);
        let money = match (&conclusion.outcome, standing) {
            (Outcome::Allowed, Standing::Captured(amount)) if Some(amount) == cost => Money::Captured(amount),
            (Outcome::Allowed, Standing::Expired) => {
                conclusion.outcome = Outcome::Denied(Denial::HoldExpired);
                Money::Expired
            }
            (Outcome::GivenUp, Standing::Captured(amount)) if self.is_prepaid() => Money::Prepaid(amount),
            (Outcome::GivenUp, Standing::Captured(amount)) => {
                conclusion = self.honour_capture(conclusion);
                Money::Captured(amount)
            }
            (_, Standing::Captured(amount)) => return self.contradiction(format!("captured {amount}")),
            (_, Standing::Open { .. }) => return self.contradiction("left it open".into()),
            (Outcome::Allowed, _) => return self.contradiction("holds nothing to capture".into()),
            (_, Standing::Released) => Money::Released,
            (_, Standing::Expired) => Money::Expired,
            (_, Standing::Refused(_)) => Money::Untouched,
        };
        self.conclude(conclusion, money)
    }

    /// A capture got in before the operator gave up. The output that it paid for is the buyer's, if it passed.
    fn honour_capture(&self, conclusion: Conclusion) -> Conclusion {
        let retries = self.operation.trial.as_ref().map(|trial| trial.retries);
        let run = retries
            .or(self.operation.request.expected_digest().map(|_| 0))
            .map(|it| self.operation.id.run(it));
        let Some(delivery) = conclusion.delivery else { return conclusion };
        let allowed = self.judge(Outcome::Allowed, delivery, conclusion.run.or(run));
        let has_passed = match conclusion.decision_digest {
            Some(decided) => allowed.decision_digest == Some(decided),
            // On the ledger, only a verdict that passed leads to a capture.
            None => self.passes_own_check(&delivery) && !self.operation.is_on_card(),
        };
        if has_passed { allowed } else { conclusion }
    }

    /// Needs no commit: payments repeats its first answer to anyone who asks again.
    fn on_refund(&mut self, result: Result<Split, RefundRefusal>) -> Effect {
        match result {
            Ok(split) => self.sign(Outcome::Refunded.into(), Money::Refunded(split)),
            Err(refusal) => self.sign(Outcome::NotRefunded(refusal).into(), Money::Untouched),
        }
    }

    fn sign(&mut self, conclusion: Conclusion, money: Money) -> Effect {
        let receipt = receipt::draft(self.operation, &conclusion, money, self.now);
        if !matches!(self.operation.phase, Phase::Signing(..)) {
            self.advance(Phase::Signing(conclusion, money));
        }
        Effect::Sign(receipt.into())
    }

    fn end(&mut self, conclusion: Conclusion, money: Money, receipt: Canonical) -> Effect {
        let state = conclusion.outcome.terminal_state(self.operation.was_dispatched());
        self.operation.enter(&[state], self.now);
        self.advance(Phase::Ended(conclusion, money));
        self.commit(Write::End { receipt })
    }

    fn give_up(&mut self, phase: Phase) -> Effect {
        let given_up = Conclusion::from(Outcome::GivenUp);
        // With nothing to release, a verdict that was reached stands.
        let has_hold = !self.price().is_zero() && !self.is_prepaid();
        let is_refused = self.operation.setback.as_ref().is_some_and(|setback| setback.is_contradiction);
        match phase {
            Phase::AwaitingApproval { .. }
            | Phase::Holding
            | Phase::AwaitingNonce { .. }
            | Phase::Calling { .. }
            | Phase::AwaitingDelivery
            | Phase::Contested
            | Phase::Awarding => self.advance(Phase::Settling(given_up)),
            // Unless verification hears of the payment, the buyer can never read what it paid for.
            Phase::Reporting(conclusion, money) if is_refused => {
                self.advance(Phase::Signing(conclusion, money))
            }
            Phase::Checking(delivery) => {
                self.advance(Phase::Settling(Conclusion { delivery: Some(delivery), ..given_up }));
            }
            Phase::Settling(conclusion) if has_hold => {
                self.advance(Phase::Settling(Conclusion { outcome: Outcome::GivenUp, ..conclusion }));
            }
            // A refund that payments has not answered may have been made, so it cannot be given up.
            Phase::Refunding if is_refused => {
                let outcome = Outcome::NotRefunded(RefundRefusal::GivenUp);
                self.advance(Phase::Signing(outcome.into(), Money::Untouched));
            }
            Phase::Settling(_)
            | Phase::Refunding
            | Phase::Reporting(..)
            | Phase::Signing(..)
            | Phase::Ended(..) => {}
        }
        self.commit_progress(None)
    }

    fn contradiction(&mut self, ledger: String) -> Effect {
        self.park(format!("the ledger contradicts this operation: it {ledger}"), true)
    }

    /// Leaves the operation to a reconciler, later with each failure.
    fn park(&mut self, cause: String, is_contradiction: bool) -> Effect {
        let earlier = self.operation.setback.as_ref().map_or(0, |setback| setback.failures);
        let failures = earlier.saturating_add(1);
        let is_stuck = is_contradiction || failures >= self.policy.stuck_after_failures;
        self.operation.setback = Some(Setback { cause, failures, is_stuck, is_contradiction });
        let backoff = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(earlier)).min(LONGEST_BACKOFF);
        self.commit(Write::Park { delay: if is_contradiction { CONTRADICTION_BACKOFF } else { backoff } })
    }

    fn advance(&mut self, phase: Phase) {
        self.operation.phase = phase;
        self.operation.awaits_card = false;
        self.operation.setback = None;
    }

    fn commit_progress(&mut self, output: Option<Canonical>) -> Effect {
        self.commit(Write::Progress { lease: self.policy.lease, output })
    }

    fn commit(&mut self, write: Write) -> Effect {
        self.operation.version += 1;
        Effect::Commit(write)
    }

    /// Whether the delivery passes by admission's own hash of it.
    fn passes_own_check(&self, delivery: &Delivery) -> bool {
        match self.operation.request.expected_digest() {
            Some(expected) => delivery.meets(expected),
            None => delivery.form != Form::Unusable,
        }
    }

    fn timeout(&self) -> Duration {
        self.operation.seller().map_or(Duration::ZERO, |seller| seller.timeout)
    }

    /// How long the hold may have to wait for a slow seller, a verifier or a winner.
    fn patience(&self) -> Duration {
        let of_trial = self.operation.trial.as_ref().map(|trial| trial.patience);
        let of_seller = self.operation.seller().and_then(|seller| seller.delivery_window);
        let of_bounty = self.operation.bounty().map(|bounty| bounty.patience);
        [of_seller, of_trial, of_bounty].into_iter().flatten().sum()
    }

    fn price(&self) -> Amount {
        self.operation.request.terms.price
    }

    fn is_prepaid(&self) -> bool {
        self.operation.request.terms.rail == Rail::PrepaidFinal
    }
}
