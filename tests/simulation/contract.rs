//! What the promises mean for revocation, approvals, preflights, recoveries and refunds.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use quittance_admission::domain::{
    Denial, Failure, FindingRefusal, Operation, Outcome, Purchase, RefundRefusal, Refusal,
};
use quittance_formats::{CardRefusal, Digest, OperationId, Rail, State, finding::RecoveryMarker};
use quittance_payments::domain::{Hold, HoldState};
use strum::EnumIter;

use crate::services::Records;

/// Remembers which states each operation was seen in, to judge it at the moment that it enters one.
#[derive(Default)]
pub struct Contract(BTreeSet<(OperationId, State)>);

impl Contract {
    pub fn check(&mut self, operation: &Operation, records: &Records) -> Result<()> {
        let mut enters = |state| operation.has_passed(state) && self.0.insert((operation.id, state));
        let (is_authorized_now, is_dispatched_now) =
            (enters(State::BudgetAuthorized), enters(State::DispatchCommitted));
        let (request, hold) = (&operation.request, records.ledger.holds.get(&operation.key()));

        let mut budgets = request.budgets().filter_map(|(key, _)| records.admission.budgets.get(&key));
        let is_revoked = budgets.any(|budget| budget.revocation.is_some());
        let is_paid_for = request.terms.rail == Rail::PrepaidFinal && hold.is_some();
        ensure!(!(is_revoked && is_authorized_now), "Promise 8: a revoked grant admitted a call");
        ensure!(
            !(is_revoked && is_dispatched_now) || is_paid_for,
            "Promise 8: a revoked grant was dispatched"
        );

        let has_begun = hold.is_some() || operation.has_passed(State::BudgetAuthorized);
        let is_approved = operation.approval.as_ref().is_some_and(|approval| approval.is_granted);
        ensure!(
            !has_begun || is_approved || !request.needs_approval(),
            "Promise 8: it began with no approval"
        );
        let awaits_nonce = operation.nonce.is_some_and(|nonce| !nonce.is_spent);
        ensure!(!(awaits_nonce && operation.was_dispatched()), "Promise 3: a preflight was dispatched");

        if let Some(marker) = request.recovery() {
            ensure!(hold.is_none(), "Promise 5: a recovery reached payments");
            if is_authorized_now {
                check_recovery(operation, marker, records)?;
            }
        }
        hold.map_or(Ok(()), check_refund_total)?;
        check_refund(operation, records)
    }

    pub fn check_end(records: &Records) -> Result<()> {
        for purchase in records.admission.purchases.values() {
            let delivered = recoveries(records, purchase.key).filter(|it| it.was_dispatched()).count();
            let refunds = reveal_hold(records, purchase.key)?.applied_refunds().count();
            let counted = (purchase.recoveries as usize, purchase.refunds as usize);
            ensure!(
                (delivered, refunds) == counted,
                "Promise 8: {delivered} and {refunds}, but {purchase:?}"
            );
        }
        Ok(())
    }
}

fn recoveries(records: &Records, purchase: Digest) -> impl Iterator<Item = &Operation> {
    let operations = records.admission.operations.values().map(|row| &row.operation);
    operations.filter(move |it| it.request.recovery().is_some_and(|marker| marker.purchase_key == purchase))
}

fn reveal_hold(records: &Records, purchase: Digest) -> Result<&Hold> {
    let is_its_capture =
        |hold: &&Hold| matches!(hold.state, HoldState::Captured(_)) && Purchase::key_of(hold.id) == purchase;
    records.ledger.holds.values().find(is_its_capture).context("Promise 5: a purchase was never paid for")
}

/// By the ledger's account, and not the purchase's.
fn check_recovery(recovery: &Operation, marker: &RecoveryMarker, records: &Records) -> Result<()> {
    let hold = reveal_hold(records, marker.purchase_key)?;
    let is_buyer = hold.terms.as_ref().is_some_and(|terms| terms.payer == recovery.request.terms.payer);
    ensure!(is_buyer, "Promise 5: someone else's purchase was recovered");
    ensure!(hold.applied_refunds().next().is_none(), "Promise 5: a refunded purchase was recovered");
    let is_counted = |it: &&Operation| {
        it.has_passed(State::BudgetAuthorized) && it.state() != State::CompensatedBeforeDispatch
    };
    let count = recoveries(records, marker.purchase_key).filter(is_counted).count();
    ensure!(count <= marker.max_recoveries.get() as usize, "Promise 8: a purchase has {count} recoveries");
    Ok(())
}

fn check_refund_total(hold: &Hold) -> Result<()> {
    let captured = if let HoldState::Captured(amount) = hold.state { amount.units() } else { 0 };
    let refunded: i64 = hold.applied_refunds().map(|(_, refund)| refund.amount.units()).sum();
    ensure!(refunded <= captured, "Promise 8: {refunded} was refunded of {captured}");
    Ok(())
}

fn check_refund(operation: &Operation, records: &Records) -> Result<()> {
    let Some((refund, (_, money))) = operation.refund().zip(operation.ending()) else { return Ok(()) };
    let hold = records.ledger.holds.get(&(operation.key().0, refund.original));
    let made = hold.into_iter().flat_map(Hold::applied_refunds).filter(|(it, _)| it.order.id == operation.id);
    let made = Vec::from_iter(made.map(|(_, split)| split));
    let told = Vec::from_iter(Some(money.refunded()).filter(|split| !split.amount.is_zero()));
    ensure!(made == told, "Promise 6: the ledger refunded {made:?}");
    Ok(())
}

/// What the simulation has to reach for the checks above to mean anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
pub enum Feat {
    DelegatedCall,
    RevokedAtDispatch,
    Approved,
    ApprovalExpired,
    Executed,
    Cancelled,
    Revealed,
    Recovered,
    RecoveryAfterRefund,
    RecoveriesSpent,
    RefundUncovered,
    FeeReturned,
    FeeUncovered,
    VerifiedOnRetry,
    ScoreTooLow,
    BountyWon,
    BountyUnclaimed,
    WinnerReplaced,
    RunRevoked,
    DeliveredLater,
    NeverDelivered,
    PaidByCard,
    CardRefused,
    CardLapsed,
    CardRefundUndone,
}

impl Feat {
    pub fn of(operation: &Operation) -> impl Iterator<Item = Self> {
        let (request, is_allowed) = (&operation.request, operation.is_allowed());
        let ends = |outcome| operation.outcome() == Some(&outcome);
        let is_refused = |refusal| ends(Outcome::Refused(refusal));
        let is_on_card = operation.is_on_card();
        let feats = [
            (is_allowed && request.budgets().count() > 1, Self::DelegatedCall),
            (
                is_refused(Refusal::GrantRevoked) && operation.has_passed(State::CapturePending),
                Self::RevokedAtDispatch,
            ),
            (is_allowed && operation.approval.is_some(), Self::Approved),
            (is_refused(Refusal::ApprovalExpired), Self::ApprovalExpired),
            (is_allowed && operation.nonce.is_some(), Self::Executed),
            (is_refused(Refusal::Cancelled), Self::Cancelled),
            (is_allowed && request.purchase().is_some(), Self::Revealed),
            (is_allowed && request.recovery().is_some(), Self::Recovered),
            (is_refused(Refusal::Finding(FindingRefusal::Refunded)), Self::RecoveryAfterRefund),
            (is_refused(Refusal::Finding(FindingRefusal::RecoveriesSpent)), Self::RecoveriesSpent),
            (ends(Outcome::NotRefunded(RefundRefusal::InsufficientFunds)), Self::RefundUncovered),
            (operation.ending().is_some_and(|(_, money)| !money.refunded().fee.is_zero()), Self::FeeReturned),
            (ends(Outcome::NotRefunded(RefundRefusal::FeeUncovered)), Self::FeeUncovered),
            (is_allowed && operation.trial.as_ref().is_some_and(|it| it.retries > 0), Self::VerifiedOnRetry),
            (ends(Outcome::Denied(Denial::ScoreTooLow)), Self::ScoreTooLow),
            (is_allowed && operation.bounty().is_some(), Self::BountyWon),
            (ends(Outcome::Unclaimed), Self::BountyUnclaimed),
            (is_allowed && operation.bounty().is_some_and(|it| it.awards.len() > 1), Self::WinnerReplaced),
            (operation.is_run_revoked, Self::RunRevoked),
            (is_allowed && operation.handover().is_some(), Self::DeliveredLater),
            (ends(Outcome::Failed(Failure::Undelivered)), Self::NeverDelivered),
            (is_allowed && is_on_card, Self::PaidByCard),
            (is_refused(Refusal::Card(CardRefusal::Declined)), Self::CardRefused),
            (is_on_card && ends(Outcome::Denied(Denial::HoldExpired)), Self::CardLapsed),
            (ends(Outcome::NotRefunded(RefundRefusal::RefusedByStripe)), Self::CardRefundUndone),
        ];
        feats.into_iter().filter_map(|(is_done, feat)| is_done.then_some(feat))
    }
}
