//! The durable record of one paid call, refund or bounty.

use std::sync::Arc;

use quittance_formats::{
    AccountId, Amount, Currency, FeeRate, Hex, OperationId, Rail, RunId, State, Tenant, Timestamp, UserId,
};
use serde::{Deserialize, Serialize};

use super::{
    Bounty, Conclusion, Deferral, Delivery, DigestKey, Money, Outcome, Refund, Refusal, Request, Seller,
    Trial,
};

pub type OperationKey = (Tenant, OperationId);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operation {
    /// Also the id of its attempt and of its hold.
    pub id: OperationId,
    /// Each write stores the next one, and only on top of the one before.
    pub version: i64,
    pub request: Arc<Request>,
    pub kind: Kind,
    /// What was left of the budget just before this call.
    pub budget_before: Amount,
    pub phase: Phase,
    /// States by their numbers, which take less room than their names.
    history: Vec<(u8, Timestamp)>,
    pub setback: Option<Setback>,
    pub dispute_reads: Vec<DisputeRead>,
    pub approval: Option<Approval>,
    /// Present if the call began with a preflight.
    pub nonce: Option<Nonce>,
    /// Present if a problem's verifier judges the output.
    pub trial: Option<Box<Trial>>,
    /// Whether the run that decided it has been revoked since.
    pub is_run_revoked: bool,
    /// Present if its seller may deliver later.
    pub deferral: Option<Box<Deferral>>,
    /// Whether its present step waits for a card network.
    pub awaits_card: bool,
    /// The least that its hold can be charged, other than nothing.
    pub least_capture: Amount,
}

/// What an operation is for, with the facts that were frozen at its admission.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Call(Arc<Seller>),
    Refund(Arc<Refund>),
    Bounty(Box<Bounty>),
}

/// What an operation is doing, with the facts that it needs to go on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    AwaitingApproval {
        until: Timestamp,
    },
    Holding,
    AwaitingNonce {
        until: Timestamp,
    },
    Calling {
        /// The winner of the dispatch commit must claim its turn again if it has not called by then.
        call_by: Timestamp,
        /// Until then, the hold can cover another call to an idempotent seller.
        recall_by: Timestamp,
    },
    /// A slow seller has accepted the call, or may have.
    AwaitingDelivery,
    Checking(Delivery),
    Settling(Conclusion),
    Refunding,
    /// A bounty has no winner yet.
    Contested,
    /// A bounty's last award is on its way to the ledger.
    Awarding,
    /// Verification has yet to hear what was paid for.
    Reporting(Conclusion, Money),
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

/// An approver's decision. It is part of one operation, and so serves no other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    pub user: UserId,
    pub is_granted: bool,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nonce {
    pub value: Hex<16>,
    pub is_spent: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DisputeRead {
    pub user: UserId,
    pub reason: String,
    pub at: Timestamp,
}

impl Operation {
    pub(super) fn prepare(id: OperationId, request: Arc<Request>, kind: Kind, now: Timestamp) -> Self {
        Self {
            id,
            version: 1,
            budget_before: request.terms.price,
            request,
            kind,
            phase: Phase::Holding,
            history: vec![(State::Prepared.number(), now)],
            setback: None,
            dispute_reads: Vec::new(),
            approval: None,
            nonce: None,
            trial: None,
            is_run_revoked: false,
            deferral: None,
            awaits_card: false,
            least_capture: Amount::ZERO,
        }
    }

    pub(super) fn enter(&mut self, states: &[State], now: Timestamp) {
        // Replicas' clocks differ, and a history must not run backwards.
        let at = now.max(self.changed_at());
        self.history.extend(states.iter().map(|state| (state.number(), at)));
    }

    /// Refuses a call that has taken no budget, and so no money.
    pub(super) fn refuse(&mut self, refusal: Refusal) {
        self.phase = Phase::Signing(Outcome::Refused(refusal).into(), Money::Untouched);
    }

    /// This version, which is not stored yet, with a refusal in place of its dispatch.
    pub(super) fn overruled(mut self, refusal: Refusal) -> Self {
        self.history.retain(|(number, _)| *number != State::DispatchCommitted.number());
        Self { phase: Phase::Settling(Outcome::Refused(refusal).into()), ..self }
    }

    pub fn key(&self) -> OperationKey {
        (self.request.tenant.clone(), self.id)
    }

    /// The seller to call, as it was registered at admission.
    pub fn seller(&self) -> Option<&Arc<Seller>> {
        if let Kind::Call(seller) = &self.kind { Some(seller) } else { None }
    }

    pub fn refund(&self) -> Option<&Arc<Refund>> {
        if let Kind::Refund(refund) = &self.kind { Some(refund) } else { None }
    }

    pub fn bounty(&self) -> Option<&Bounty> {
        if let Kind::Bounty(bounty) = &self.kind { Some(bounty) } else { None }
    }

    /// The open run that it is waiting for.
    pub fn pending_run(&self) -> Option<RunId> {
        let trial =
            self.trial.as_ref().filter(|it| it.is_queued && matches!(self.phase, Phase::Checking(_)))?;
        Some(self.id.run(trial.retries))
    }

    pub fn payee(&self) -> &AccountId {
        match &self.kind {
            Kind::Call(seller) => &seller.payee,
            Kind::Refund(refund) => &refund.payee,
            Kind::Bounty(bounty) => bounty.payee(),
        }
    }

    pub fn currency(&self) -> &Currency {
        match &self.kind {
            Kind::Call(seller) => self.request.terms.currency.as_ref().unwrap_or(&seller.currency),
            Kind::Refund(refund) => &refund.currency,
            Kind::Bounty(bounty) => &bounty.offer.currency,
        }
    }

    /// The seller's fee, as it was at admission. Refunds and bounties have none.
    pub fn fee_rate(&self) -> Option<FeeRate> {
        self.seller()?.fee.if_any()
    }

    /// Its grant's id, or its own under inline terms.
    pub fn capability_id(&self) -> String {
        self.request.grant.as_ref().map_or_else(|| self.id.to_string(), |grant| grant.id.to_string())
    }

    /// The purchase that it recovers or refunds.
    pub(super) fn purchase_key(&self) -> Option<DigestKey> {
        let key = match &self.kind {
            Kind::Call(_) => self.request.recovery()?.purchase_key,
            Kind::Refund(refund) => refund.purchase?,
            Kind::Bounty(_) => return None,
        };
        Some(self.request.key_for(key))
    }

    /// When it gives up waiting for an approver or for its nonce.
    pub fn waits_until(&self) -> Option<Timestamp> {
        match self.phase {
            Phase::AwaitingApproval { until } | Phase::AwaitingNonce { until } => Some(until),
            _ => None,
        }
    }

    pub fn awaits_nonce(&self) -> bool {
        matches!(self.phase, Phase::AwaitingNonce { .. })
    }

    /// A prepayment that may be on its way cannot be called back, and the buyer is owed its call.
    pub fn can_be_cancelled(&self) -> bool {
        self.waits_until().is_some()
            || (self.phase == Phase::Holding && self.request.terms.rail == Rail::ReversibleHold)
    }

    /// How it ends, once that is decided.
    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.phase {
            Phase::Settling(it) | Phase::Reporting(it, _) | Phase::Signing(it, _) | Phase::Ended(it, _) => {
                Some(&it.outcome)
            }
            _ => None,
        }
    }

    pub fn history(&self) -> impl DoubleEndedIterator<Item = (State, Timestamp)> {
        self.history.iter().filter_map(|(number, at)| Some((State::from_repr(*number)?, *at)))
    }

    pub fn state(&self) -> State {
        self.history().next_back().map_or(State::Prepared, |(state, _)| state)
    }

    /// When it entered its present state.
    pub fn changed_at(&self) -> Timestamp {
        self.history.last().map_or_default(|(_, at)| *at)
    }

    pub fn has_passed(&self, state: State) -> bool {
        self.history.iter().any(|(number, _)| *number == state.number())
    }

    /// The seller, if whoever takes the operation over now may go on to call it.
    pub fn seller_to_call(&self) -> Option<&Arc<Seller>> {
        self.seller().filter(|seller| match self.phase {
            Phase::Holding => !self.awaits_card,
            Phase::Calling { .. } => seller.idempotent,
            _ => false,
        })
    }

    /// Known once its hold is open. Only a card has a least charge.
    pub fn is_on_card(&self) -> bool {
        !self.least_capture.is_zero()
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
