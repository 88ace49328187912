//! Operations that wait for a card network. They are parked, and ask payments again when it says.

use std::time::Duration;

use quittance_formats::Amount;

use super::{Effect, Postponement, Step, Write};
use crate::domain::Setback;

impl Step<'_> {
    /// Waiting is no failure: it takes no room from other calls, and is stuck only when payments says so.
    pub(super) fn await_card(&mut self, Postponement { retry_after, trouble }: Postponement) -> Effect {
        let stuck = |cause| Setback { cause, failures: 1, is_stuck: true, is_contradiction: false };
        (self.operation.awaits_card, self.operation.setback) = (true, trouble.map(stuck));
        self.commit(Write::Park { delay: retry_after })
    }

    /// A driver that only asks after a card has no place with the seller, so the next one makes the call.
    pub(super) fn rejoin_queue(&mut self, least_capture: Amount) -> Effect {
        self.operation.least_capture = least_capture;
        (self.operation.awaits_card, self.operation.setback) = (false, None);
        self.commit(Write::Park { delay: Duration::ZERO })
    }

    /// What a capture takes: the seller's cost, raised to the rail's minimum and capped at the price.
    pub(super) fn realized_cost(&self, reported: Option<Amount>) -> Amount {
        let raised =
            |cost: Amount| if cost.is_zero() { cost } else { cost.max(self.operation.least_capture) };
        reported.map_or(self.price(), raised).min(self.price())
    }
}
