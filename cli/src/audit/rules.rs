//! What must be true of one call's operation, receipt, hold and run. Nothing here does I/O.

use quittance_admission::domain::Outcome;
use quittance_formats::{
    State,
    constraint::VerifiedRun,
    keys::KeySet,
    receipt::{Comparison, Decision, Receipt, ReceiptError, Settlement},
};
use quittance_proto::{
    admission::v1::{self as admission, Ending, Operation, OperationState},
    common::v1::Rail,
    convert::read_timestamp,
    payments::v1::{Hold, HoldState},
    verification::v1::Scale,
};

use super::case::{Case, Run};
use crate::word::Word;

#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Breach {
    #[error(
        "a stored record of it, or one that it refers to, cannot be read; restore that row from a backup"
    )]
    RecordDamaged,
    #[error("admission has no such operation, but the ledger has {0}")]
    HoldWithoutOperation(Money),
    #[error("admission has no such operation, but verification has its run")]
    RunWithoutOperation,
    #[error("the seller was called, but the ledger has no hold for it")]
    DispatchWithoutHold,
    #[error("its hold has another `{0}`")]
    HoldDiffers(&'static str),
    #[error("its hold is captured, but no output is stored")]
    CaptureWithoutOutput,
    #[error("its hold is captured, but its run did not verify the output")]
    CaptureAgainstVerdict,
    #[error("verification has checked an output, but none is stored")]
    RunWithoutOutput,
    #[error("it has ended without a receipt")]
    ReceiptMissing,
    #[error("its receipt does not verify: {0}")]
    ReceiptInvalid(ReceiptError),
    #[error("its receipt has another `{0}`")]
    ReceiptDiffers(&'static str),
    #[error("its receipt says {settlement} with {charged} charged, but the ledger has {ledger}")]
    LedgerDiffers { settlement: Settlement, charged: i64, ledger: Money },
    #[error("its receipt says that the platform's part was {signed}, but the ledger has {ledger}")]
    FeeDiffers { signed: i64, ledger: i64 },
    #[error("it was charged {0}, though it was neither allowed nor prepaid")]
    ChargedWithoutAllow(i64),
    #[error("it was allowed, but its price was never settled")]
    AllowedWithoutPayment,
    #[error("its receipt rests on a run that verification does not have")]
    RunMissing,
    #[error("its run does not have the result and the output that its receipt rests on")]
    RunDiffers,
    #[error("its prize went to someone other than the payee of the entry that its receipt names")]
    PrizeMisdirected,
    #[error("its history has a change of state that is not legal")]
    IllegalHistory,
    #[error("the seller was called without the approval of someone other than the requester")]
    DispatchWithoutApproval,
    #[error("a delivery was taken after its deadline")]
    LateDeliveryTaken,
    #[error("its hold expires before its seller's deadline for delivery")]
    DeadlineOutlastsHold,
    #[error("its receipt reveals a finding that did not meet its digest")]
    RevealUnchecked,
    #[error("it is a recovery, but it has a price or a hold")]
    RecoveryNotFree,
    #[error("it recovers a finding that its payer has no paid reveal of")]
    RecoveryWithoutPurchase,
    #[error("it was recovered {delivered} times, but its purchase counts {counted}")]
    RecoveriesUncounted { delivered: i64, counted: i64 },
    #[error("its receipt says that {signed} was refunded, but the ledger has {ledger}, or another funder")]
    RefundDiffers { signed: i64, ledger: i64 },
    #[error("its receipt names another receipt than the refunded call has")]
    OriginalDiffers,
    #[error("the ledger has refunded {0} of it, but admission has no such refund")]
    RefundWithoutOperation(i64),
    #[error("the grant's {dispatches} dispatches and {charged} charged are over its caps")]
    GrantOverspent { dispatches: i64, charged: i64 },
    #[error("the grant's {dispatches} dispatches and {charged} charged are more than its budget counts")]
    BudgetUncounted { dispatches: i64, charged: i64 },
    #[error("the grant admitted a call after it was revoked")]
    UsedAfterRevocation,
    /// Worth a person's notice, but no broken promise.
    #[error("an operator gave up on it; it was charged {0}, as its receipt says")]
    GivenUp(i64),
    /// The same: a revocation moves no money.
    #[error("the run that decided it has been revoked since")]
    RunRevoked,
}

/// What the ledger did for a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Money {
    #[error("no hold")]
    Unheard,
    #[error("a hold that is {}", .0.word())]
    Uncaptured(HoldState),
    #[error("a capture of {0}")]
    Captured(i64),
    #[error("a prepayment of {0}")]
    Prepaid(i64),
}

impl Money {
    fn of(hold: Option<&Hold>) -> Self {
        let Some(hold) = hold else { return Self::Unheard };
        let standing = hold.standing.unwrap_or_default();
        match (standing.state(), hold.rail()) {
            (HoldState::Captured, Rail::PrepaidFinal) => Self::Prepaid(standing.captured),
            (HoldState::Captured, _) => Self::Captured(standing.captured),
            (state, _) => Self::Uncaptured(state),
        }
    }
}

pub fn check(case: &Case, keys: &KeySet) -> Vec<Breach> {
    let (hold, run, money) = (case.hold.as_ref(), case.run.as_ref(), Money::of(case.hold.as_ref()));
    let Some(operation) = &case.operation else {
        let orphans =
            [hold.map(|_| Breach::HoldWithoutOperation(money)), run.map(|_| Breach::RunWithoutOperation)];
        return orphans.into_iter().flatten().collect();
    };
    let mut breaches =
        Vec::from_iter(hold.and_then(|hold| hold_difference(operation, hold)).map(Breach::HoldDiffers));
    breaches.extend(procedure(operation));
    breaches.extend(deferral(operation, hold));
    match operation.ending.as_ref().map(|ending| (ending, Receipt::verify(&ending.receipt, keys))) {
        // Which entry has won is on record only once the ledger has paid it.
        None if operation.bounty.is_some() => breaches.extend(open(operation, hold)),
        None => breaches.extend(open(operation, hold).into_iter().chain(causality(operation, money, run))),
        Some((_, Err(error))) => breaches.push(Breach::ReceiptInvalid(error)),
        // The money of a refund is with the hold of its call, and is checked among the links.
        Some((ending, Ok((_, receipt)))) if operation.refund.is_some() => {
            breaches.extend(receipt_difference(operation, ending, &receipt).map(Breach::ReceiptDiffers));
        }
        Some((ending, Ok((_, receipt)))) => {
            breaches.extend(finding(&receipt, money));
            breaches.extend(receipt_difference(operation, ending, &receipt).map(Breach::ReceiptDiffers));
            breaches.extend(against_ledger(&receipt, money).or_else(|| fee(&receipt, hold)));
            if receipt.decision != Outcome::GivenUp.decision() {
                breaches.extend(
                    fair_charge(&receipt)
                        .into_iter()
                        .chain(against_run(&receipt, case))
                        .chain(prize(&receipt, case)),
                );
                breaches.extend(causality(operation, money, run));
                // Releasing a hold that the ledger has lost leaves a tombstone, which agrees with the receipt.
                let is_lost = hold.is_some_and(is_tombstone) && needs_hold(operation);
                breaches.extend(is_lost.then_some(Breach::DispatchWithoutHold));
            } else if breaches.is_empty() {
                breaches.push(Breach::GivenUp(ending.charged));
            }
        }
    }
    breaches.extend(operation.run_revoked.then_some(Breach::RunRevoked));
    breaches
}

fn procedure(operation: &Operation) -> Option<Breach> {
    let history = operation.history.iter().filter_map(|change| change.state().known());
    if !State::is_legal_history(history) {
        return Some(Breach::IllegalHistory);
    }
    let needed_approval = [OperationState::ApprovalRequired, OperationState::DispatchCommitted]
        .into_iter()
        .all(|state| has_passed(operation, state));
    let approval = operation.approval.as_ref().filter(|it| it.approved && it.user != operation.requested_by);
    (needed_approval && approval.is_none()).then_some(Breach::DispatchWithoutApproval)
}

fn deferral(operation: &Operation, hold: Option<&Hold>) -> Option<Breach> {
    let deferral = operation.deferral?;
    let deadline = read_timestamp(deferral.deadline?);
    if deferral.deliver_time.is_some_and(|taken| read_timestamp(taken) >= deadline) {
        return Some(Breach::LateDeliveryTaken);
    }
    (read_timestamp(hold?.expire_time?) < deadline).then_some(Breach::DeadlineOutlastsHold)
}

fn finding(receipt: &Receipt, money: Money) -> Option<Breach> {
    let metadata = &receipt.metadata;
    if metadata.finding_recovery.is_some() && (money != Money::Unheard || !metadata.quittance.price.is_zero())
    {
        return Some(Breach::RecoveryNotFree);
    }
    let claimed = metadata.finding_delivery.as_ref()?.digest_check;
    let agrees = metadata.delivery_contract.as_ref().is_some_and(|contract| contract.result == claimed);
    let is_earned = claimed == Comparison::Matched || receipt.decision != Decision::Allow;
    (!agrees || !is_earned).then_some(Breach::RevealUnchecked)
}

fn open(operation: &Operation, hold: Option<&Hold>) -> Option<Breach> {
    let was_placed = hold.is_some_and(|hold| {
        !is_tombstone(hold)
            && !matches!(
                Money::of(Some(hold)),
                Money::Uncaptured(HoldState::Refused | HoldState::Authorizing)
            )
    });
    if operation.state().known().is_some_and(|state| state.is_terminal()) {
        return Some(Breach::ReceiptMissing);
    }
    (needs_hold(operation) && !was_placed).then_some(Breach::DispatchWithoutHold)
}

fn needs_hold(operation: &Operation) -> bool {
    operation.price > 0 && has_passed(operation, OperationState::DispatchCommitted)
}

/// An output is stored before it is checked, and passes its check before it is paid for.
fn causality(operation: &Operation, money: Money, run: Option<&Run>) -> Option<Breach> {
    let has_output = has_passed(operation, OperationState::Finalizing);
    match (money, run) {
        (Money::Captured(_), _) if !has_output => Some(Breach::CaptureWithoutOutput),
        (Money::Captured(_), Some(run)) if !run.found("verified") => Some(Breach::CaptureAgainstVerdict),
        (_, Some(_)) if !has_output => Some(Breach::RunWithoutOutput),
        _ => None,
    }
}

fn against_ledger(receipt: &Receipt, ledger: Money) -> Option<Breach> {
    let (settlement, charged) =
        (receipt.metadata.quittance.settlement, receipt.metadata.financial.cost_charged.units());
    let agrees = match (settlement, ledger) {
        (Settlement::Captured, Money::Captured(paid)) | (Settlement::Prepaid, Money::Prepaid(paid)) => {
            paid == charged
        }
        (Settlement::None, Money::Unheard | Money::Uncaptured(HoldState::Refused))
        | (
            Settlement::Released | Settlement::ContractualZeroCharge,
            Money::Uncaptured(HoldState::Released),
        )
        | (Settlement::Expired, Money::Uncaptured(HoldState::Expired)) => charged == 0,
        _ => false,
    };
    (!agrees).then_some(Breach::LedgerDiffers { settlement, charged, ledger })
}

fn fee(receipt: &Receipt, hold: Option<&Hold>) -> Option<Breach> {
    let signed = receipt.metadata.quittance.fee.map_or(0, |fee| fee.amount.units());
    let ledger = hold.map_or(0, |hold| hold.fee);
    (signed != ledger).then_some(Breach::FeeDiffers { signed, ledger })
}

fn fair_charge(receipt: &Receipt) -> Option<Breach> {
    let (particulars, charged) =
        (&receipt.metadata.quittance, receipt.metadata.financial.cost_charged.units());
    match (receipt.decision == Decision::Allow, particulars.settlement) {
        (true, Settlement::Captured) | (_, Settlement::Prepaid) => None,
        (true, _) => (!particulars.price.is_zero()).then_some(Breach::AllowedWithoutPayment),
        (false, _) => (charged > 0).then_some(Breach::ChargedWithoutAllow(charged)),
    }
}

fn against_run(receipt: &Receipt, case: &Case) -> Option<Breach> {
    let (particulars, output) = (&receipt.metadata.quittance, receipt.content_hash);
    let (contract, required) = (receipt.metadata.delivery_contract.as_ref(), particulars.verification);
    let needs_pass = receipt.decision == Decision::Allow && (contract.is_some() || required.is_some());
    let Some(run) = &case.run else {
        return (needs_pass || particulars.run_id.is_some()).then_some(Breach::RunMissing);
    };
    let is_cited =
        particulars.run_id == Some(run.id) && (particulars.bounty.is_some() || run.examined(output));
    let agrees = match &receipt.decision {
        _ if needs_pass => {
            is_cited
                && run.found("verified")
                && contract.is_none_or(|contract| contract.expected_digest == output)
                && required.is_none_or(|required| meets(run, required, case.scale.as_ref()))
        }
        Decision::Deny { guard, .. } if particulars.settlement == Settlement::ContractualZeroCharge => {
            is_cited && run.found(if guard == "min_score" { "verified" } else { "refuted" })
        }
        _ => true,
    };
    (!agrees).then_some(Breach::RunDiffers)
}

fn meets(run: &Run, required: VerifiedRun, scale: Option<&Scale>) -> bool {
    let reaches = |worst| {
        run.score.zip(scale).is_some_and(
            |(score, scale)| if scale.higher_is_better { score >= worst } else { score <= worst },
        )
    };
    run.problem_revision_id == required.problem_revision_id && required.min_score.is_none_or(reaches)
}

fn prize(receipt: &Receipt, case: &Case) -> Option<Breach> {
    let particulars = &receipt.metadata.quittance;
    let bounty = particulars.bounty.filter(|_| receipt.decision == Decision::Allow)?;
    let is_its_entry = case.entry.as_ref().is_some_and(|entry| {
        entry.submission_id.parse().ok() == bounty.submission_id
            && entry.bounty_id == bounty.bounty_id.to_string()
            && entry.payee == particulars.payee.as_str()
    });
    (!is_its_entry).then_some(Breach::PrizeMisdirected)
}

fn hold_difference(operation: &Operation, hold: &Hold) -> Option<&'static str> {
    let difference = first_difference([
        ("payer", hold.payer == operation.payer),
        ("payee", hold.payee == operation.payee || operation.bounty.is_some() && operation.ending.is_none()),
        ("amount", hold.amount == operation.price),
        ("currency", hold.currency == operation.currency),
        ("rail", hold.rail == operation.rail),
    ]);
    difference.filter(|_| !is_tombstone(hold))
}

fn receipt_difference(operation: &Operation, ending: &Ending, receipt: &Receipt) -> Option<&'static str> {
    let (particulars, financial) = (&receipt.metadata.quittance, &receipt.metadata.financial);
    let decision = match receipt.decision {
        Decision::Allow => admission::Decision::Allow,
        Decision::Deny { .. } => admission::Decision::Deny,
        Decision::Incomplete { .. } => admission::Decision::Incomplete,
    };
    let signed_chain =
        particulars.delegated_from.iter().map(ToString::to_string).chain([receipt.capability_id.clone()]);
    let chain = operation.grants.iter().map(|grant| grant.grant_id.clone());
    let approver = operation.approval.as_ref().filter(|it| it.approved).map(|it| it.user.as_str());
    let signed_refund =
        particulars.refund.as_ref().map(|it| (it.original_operation_id.to_string(), it.amount.units()));
    let refund = operation.refund.as_ref().map(|it| (it.original_operation_id.clone(), it.refunded));
    first_difference([
        ("operation_id", particulars.operation_id.to_string() == operation.operation_id),
        ("state", operation.state().known() == Some(particulars.state)),
        ("decision", decision == ending.decision()),
        ("cost_charged", financial.cost_charged.units() == ending.charged),
        ("payer", particulars.payer.as_str() == operation.payer),
        ("payee", particulars.payee.as_str() == operation.payee),
        ("price", particulars.price.units() == operation.price),
        ("currency", financial.currency.as_str() == operation.currency),
        ("rail", Rail::from(particulars.rail) == operation.rail()),
        ("capability_id", operation.grants.is_empty() || signed_chain.eq(chain)),
        ("approved_by", particulars.approved_by.as_ref().map(|user| user.as_str()) == approver),
        ("refund", signed_refund == refund),
    ])
}

fn first_difference(fields: impl IntoIterator<Item = (&'static str, bool)>) -> Option<&'static str> {
    fields.into_iter().find_map(|(field, is_same)| (!is_same).then_some(field))
}

pub fn has_passed(operation: &Operation, state: OperationState) -> bool {
    operation.history.iter().any(|change| change.state() == state)
}

fn is_tombstone(hold: &Hold) -> bool {
    hold.payer.is_empty()
}
