//! Admission: a request becomes an operation, once.

use quittance_formats::{State, Timestamp, constraint::Unenforceable};

use super::{Admit, AdmitBounty, AdmitRefund, Answer, Books, PayloadKind, Rejection, Stage};
use crate::domain::{
    Bounty, Deferral, Kind, Money, Nonce, Operation, Outcome, Phase, Refusal, Request, Seller, Trial,
};

impl Books {
    pub(super) fn admit(&mut self, admit: &Admit, now: Timestamp) -> Result<Answer, Rejection> {
        let Admit { id, request, arguments, stage, lease, .. } = admit;
        if let Some(first) = self.by_request.get(&request.key()) {
            return replay(first, request, |first| match &first.kind {
                Kind::Call(seller) => request
                    .changed_field(&first.request, &seller.currency)
                    .or_else(|| (!stage.continues(first.nonce)).then_some("execution_nonce")),
                _ => Some("kind"),
            });
        }
        let nonce = match *stage {
            Stage::Whole => None,
            Stage::Preflight(value) => Some(Nonce { value, is_spent: false }),
            Stage::Execution(_) => return Err(Rejection::UnknownNonce),
        };
        let seller = self.sellers.get(&request.seller_key()).cloned();
        let seller = seller.ok_or_else(|| Rejection::UnknownSeller(request.seller.clone()))?;
        if self.paused.contains(&request.tenant) {
            return Err(Rejection::Paused);
        }
        if seller.is_paused {
            return Err(Rejection::SellerPaused(seller.id.clone()));
        }

        let mut operation = Operation::prepare(*id, request.clone(), Kind::Call(seller.clone()), now);
        operation.nonce = nonce;
        operation.deferral = seller
            .delivery_window
            .map(|_| Deferral { secret: admit.delivery_secret, was_interrupted: false, first: None }.into());
        match self.authorize(&mut operation, admit, &seller, now) {
            Ok(()) => self.store_payload(&operation, PayloadKind::Arguments, arguments),
            Err(refusal) => operation.refuse(refusal),
        }
        Ok(self.store_new(operation, now + *lease))
    }

    /// Checks a call, and then reserves what it needs or sets it aside for an approver.
    fn authorize(
        &mut self,
        operation: &mut Operation,
        Admit { request, arguments, approval_timeout, outline, longest_hold, .. }: &Admit,
        seller: &Seller,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let reservation = self.plan_reservation(operation);
        if operation.nonce.is_some() && request.has_delivery_constraint() {
            return Err(Refusal::Unenforceable(Unenforceable::Preflight));
        }
        request.check(seller, arguments, now)?;
        self.check_marker(request, arguments, seller).map_err(Refusal::Finding)?;
        if let Some(required) = request.verified_run() {
            let room =
                longest_hold.saturating_sub(seller.timeout + seller.delivery_window.unwrap_or_default());
            let trial = Trial::plan(required, outline.as_deref().copied(), room, now);
            operation.trial = Some(trial.map_err(Refusal::Problem)?.into());
        }
        let reservation = reservation?;

        if request.needs_approval() {
            let until = now + *approval_timeout;
            let until = request.grant.as_ref().map_or(until, |grant| grant.expiry.min(until));
            operation.enter(&[State::BrokerAttemptRegistered, State::ApprovalRequired], now);
            operation.phase = Phase::AwaitingApproval { until };
        } else {
            self.reserve(reservation, request);
            operation.enter(&[State::BrokerAttemptRegistered, State::BudgetAuthorized], now);
        }
        Ok(())
    }

    pub(super) fn admit_refund(&mut self, admit: &AdmitRefund, now: Timestamp) -> Result<Answer, Rejection> {
        let AdmitRefund { id, request, refund, lease } = admit;
        if let Some(first) = self.by_request.get(&request.key()) {
            return replay(first, request, |first| match &first.kind {
                Kind::Refund(first) => refund.changed_field(first),
                _ => Some("kind"),
            });
        }
        let mut operation = Operation::prepare(*id, request.clone(), Kind::Refund(refund.clone()), now);
        operation.phase = match refund.check() {
            Ok(()) => {
                self.note_refund(&operation);
                operation.enter(&[State::MutationReady, State::MutationSubmitted], now);
                Phase::Refunding
            }
            Err(refusal) => Phase::Signing(Outcome::NotRefunded(refusal).into(), Money::Untouched),
        };
        Ok(self.store_new(operation, now + *lease))
    }

    pub(super) fn admit_bounty(&mut self, admit: &AdmitBounty, now: Timestamp) -> Result<Answer, Rejection> {
        let AdmitBounty { id, request, offer, outline, policy } = admit;
        if let Some(first) = self.by_request.get(&request.key()) {
            return replay(first, request, |first| {
                first.bounty().map_or(Some("kind"), |first| offer.changed_field(&first.offer))
            });
        }
        if self.paused.contains(&request.tenant) {
            return Err(Rejection::Paused);
        }
        let bounty = Bounty::new(offer.clone(), *outline, policy.hold_margin, now);
        let checked = bounty.check(*outline, policy.longest_hold);
        let mut operation = Operation::prepare(*id, request.clone(), Kind::Bounty(bounty.into()), now);
        match checked {
            Ok(()) => operation.enter(&[State::BrokerAttemptRegistered, State::BudgetAuthorized], now),
            Err(refusal) => operation.refuse(Refusal::Problem(refusal)),
        }
        Ok(self.store_new(operation, now + policy.lease))
    }

    fn store_new(&mut self, operation: Operation, due_at: Timestamp) -> Answer {
        self.store(&operation, Some(due_at));
        self.by_request.insert(operation.request.key(), operation.clone());
        Answer::Admitted(operation.into())
    }
}

fn replay(
    first: &Operation,
    request: &Request,
    changed_field: impl FnOnce(&Operation) -> Option<&'static str>,
) -> Result<Answer, Rejection> {
    // First, so that a stranger learns nothing more about the operation.
    let is_stranger = request.is_limited && request.requested_by != first.request.requested_by;
    let renamed = (request.reference != first.request.reference).then_some("reference");
    match is_stranger.then_some("requested_by").or_else(|| changed_field(first)).or(renamed) {
        Some(field) => Err(Rejection::Changed { field }),
        None => Ok(Answer::Replayed(first.clone().into())),
    }
}

impl Stage {
    /// Whether a request at this stage belongs to an operation that has `nonce`.
    fn continues(self, nonce: Option<Nonce>) -> bool {
        match (self, nonce) {
            (Self::Whole, None) | (Self::Preflight(_), Some(_)) => true,
            (Self::Execution(presented), Some(nonce)) => presented == nonce.value,
            _ => false,
        }
    }
}
