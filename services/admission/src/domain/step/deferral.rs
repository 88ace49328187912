//! Calls that wait for a slow seller's delivery. They are parked until its deadline, and have no task.
//!
//! A delivery, the seller's own reply and the deadline all compete for the operation's next version,
//! so the fence alone decides which of them counts.

use super::{Effect, Reply, Step, Write};
use crate::domain::{Failure, Handover, Outcome, Phase, deferral::Gist};

impl Step<'_> {
    /// Ends a call that has no output, unless a slow seller may be at work on it all the same.
    pub(super) fn on_failure(&mut self, failure: Failure) -> Effect {
        let may_be_accepted = self.operation.deferral.as_ref().is_some_and(|deferral| match failure {
            Failure::TimedOut | Failure::BrokenReply | Failure::Interrupted => true,
            _ => deferral.was_interrupted && deferral.first.is_none(),
        });
        if may_be_accepted {
            return self.await_delivery();
        }
        self.abort(Outcome::Failed(failure))
    }

    pub(super) fn await_delivery(&mut self) -> Effect {
        match self.operation.deliver_by() {
            Some(deadline) if self.now < deadline => {
                self.advance(Phase::AwaitingDelivery);
                self.commit(Write::Park { delay: deadline.since(self.now) })
            }
            Some(_) => self.abort(Outcome::Failed(Failure::Undelivered)),
            None => self.abort(Outcome::Failed(Failure::NoDeliveryWindow)),
        }
    }

    /// A late delivery ends the call, so that a replica with a slower clock cannot take its repeat.
    pub(super) fn on_delivery(&mut self, reply: Reply) -> Option<Effect> {
        if self.now >= self.operation.deliver_by()? {
            return Some(self.abort(Outcome::Failed(Failure::Undelivered)));
        }
        self.operation.deferral.as_mut()?.first = Some(Handover { at: self.now, gist: Gist::of(&reply) });
        Some(self.on_reply(reply))
    }
}
