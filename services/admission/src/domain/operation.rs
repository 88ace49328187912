//! The durable record of one paid call.

use std::sync::Arc;

use quittance_formats::{Amount, Currency, OperationId, State, Tenant, Timestamp, UserId};
use serde::{Deserialize, Serialize};

use super::{Conclusion, Delivery, Money, Outcome, Request, Seller};

pub type OperationKey = (Tenant, OperationId);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operation {
    /// Also the id of its attempt and of its hold.
    pub id: OperationId,
    /// Each write stores the next one, and only on top of the one before.
    pub version: i64,
    pub request: Arc<Request>,
    /// The seller as it was registered at admission.
    pub seller: Arc<Seller>,
    /// What was left of the budget just before this call.
    pub budget_before: Amount,
    pub phase: Phase,
    /// States by their numbers, which take less room than their names.
    history: Vec<(u8, Timestamp)>,
    pub setback: Option<Setback>,
    pub dispute_reads: Vec<DisputeRead>,
}

/// What an operation is doing, with the facts that it needs to go on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Holding,
    Calling {
        /// The winner of the dispatch commit has lost its turn if it has not called by then.
        call_by: Timestamp,
        /// Until then, the hold can cover another call to an idempotent seller.
        recall_by: Timestamp,
    },
    Checking(Delivery),
    Settling(Conclusion),
    Signing(Conclusion, Money),
    Ended(Conclusion, Money),
}

/// A step that has failed every time since the operation last moved on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setback {
    pub cause: String,
    pub failures: u32,
    pub is_stuck: bool,
    /// Whether another service's records contradict ours, so that retrying cannot help.
    pub is_contradiction: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DisputeRead {
    pub user: UserId,
    pub reason: String,
    pub at: Timestamp,
}

impl Operation {
    pub(super) fn prepare(
        id: OperationId,
        request: Arc<Request>,
        seller: Arc<Seller>,
        now: Timestamp,
    ) -> Self {
        Self {
            id,
            version: 1,
            budget_before: request.terms.price,
            request,
            seller,
            phase: Phase::Holding,
            history: vec![(State::Prepared.number(), now)],
            setback: None,
            dispute_reads: Vec::new(),
        }
    }

    pub(super) fn enter(&mut self, states: &[State], now: Timestamp) {
        // Replicas' clocks differ, and a history must not run backwards.
        let at = now.max(self.changed_at());
        self.history.extend(states.iter().map(|state| (state.number(), at)));
    }

    pub fn key(&self) -> OperationKey {
        (self.request.tenant.clone(), self.id)
    }

    pub fn currency(&self) -> &Currency {
        self.request.terms.currency.as_ref().unwrap_or(&self.seller.currency)
    }

    pub fn history(&self) -> impl DoubleEndedIterator<Item = (State, Timestamp)> {
        self.history.iter().filter_map(|(number, at)| Some((State::from_repr(*number)?, *at)))
    }

    pub fn state(&self) -> State {
        self.history().next_back().map_or(State::Prepared, |(state, _)| state)
    }

    /// When it entered its present state.
    pub fn changed_at(&self) -> Timestamp {
        self.history.last().map(|(_, at)| *at).unwrap_or_default()
    }

    pub fn has_passed(&self, state: State) -> bool {
        self.history.iter().any(|(number, _)| *number == state.number())
    }

    pub fn was_dispatched(&self) -> bool {
        self.has_passed(State::DispatchCommitted)
    }

    pub fn ending(&self) -> Option<(&Conclusion, Money)> {
        match &self.phase {
            Phase::Ended(conclusion, money) => Some((conclusion, *money)),
            _ => None,
        }
    }

    /// The one test of whether the buyer may have the output.
    pub fn is_allowed(&self) -> bool {
        self.ending().is_some_and(|(conclusion, _)| conclusion.outcome == Outcome::Allowed)
    }

    pub fn is_stuck(&self) -> bool {
        self.setback.as_ref().is_some_and(|setback| setback.is_stuck)
    }

    /// The invocations and the money that an ended operation reserved and did not spend.
    pub fn unspent(&self) -> Option<(u32, Amount)> {
        let (_, money) = self.ending().filter(|_| self.has_passed(State::BudgetAuthorized))?;
        let unspent =
            (u32::from(!self.was_dispatched()), self.request.terms.price.saturating_sub(money.charged()));
        (unspent != (0, Amount::ZERO)).then_some(unspent)
    }
}
