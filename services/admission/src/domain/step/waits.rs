//! Calls that wait before dispatch, for an approver or for their nonce. They are parked, and have no task.

use quittance_formats::{State, Timestamp};

use super::{Effect, Step, Write};
use crate::domain::{Approval, Nonce, Outcome, Phase, Refusal};

impl Step<'_> {
    /// Parks the call until `until`, and refuses it once that has come.
    pub(super) fn wait(&mut self, until: Timestamp, lapse: Refusal) -> Effect {
        if self.now < until {
            self.commit(Write::Park { delay: until.since(self.now) })
        } else {
            self.turn_down(lapse)
        }
    }

    pub(super) fn on_decision(&mut self, approval: Approval, until: Timestamp) -> Effect {
        if self.now >= until {
            return self.turn_down(Refusal::ApprovalExpired);
        }
        if !self.operation.approval.insert(approval).is_granted {
            return self.turn_down(Refusal::ApprovalRejected);
        }
        self.advance(Phase::Holding);
        self.commit(Write::Authorize { lease: self.policy.lease })
    }

    pub(super) fn is_preflight(&self) -> bool {
        self.operation.nonce.is_some_and(|nonce| !nonce.is_spent)
    }

    /// Ends a preflight: all is ready, and the call goes no further without its nonce.
    pub(super) fn await_nonce(&mut self) -> Effect {
        let delay = self.policy.nonce_lifetime;
        self.operation.enter(&[State::ReadyToDispatch], self.now);
        self.advance(Phase::AwaitingNonce { until: self.now + delay });
        self.commit(Write::Park { delay })
    }

    /// Goes back to the hold, which payments repeats with the time that it now has left.
    pub(super) fn on_execution(&mut self, until: Timestamp) -> Effect {
        if self.now >= until {
            return self.turn_down(Refusal::NonceExpired);
        }
        if self.operation.request.has_expired(self.now) {
            return self.turn_down(Refusal::GrantExpired);
        }
        self.operation.nonce = self.operation.nonce.map(|nonce| Nonce { is_spent: true, ..nonce });
        self.advance(Phase::Holding);
        self.commit(Write::Guarded { lease: self.policy.lease })
    }

    /// Refuses a call that has not been dispatched. Before its budget was reserved, it can have had no hold.
    pub(super) fn turn_down(&mut self, refusal: Refusal) -> Effect {
        if self.operation.has_passed(State::BudgetAuthorized) {
            return self.abort(Outcome::Refused(refusal));
        }
        self.operation.refuse(refusal);
        self.commit_progress(None)
    }
}
