//! The nine promises, judged from the records alone.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use quittance_admission::domain::{Operation, PayloadKind};
use quittance_formats::{
    Amount, Digest, OperationId, Rail,
    json::Canonical,
    receipt::{Decision, Receipt},
};
use quittance_payments::domain::{Balances, Hold, HoldState};
use quittance_verification::domain::Outcome;

use crate::{
    contract::Contract,
    market::{Sighting, promised_output},
    services::{KEY, Records},
};

/// Remembers what may never change once it is stored.
#[derive(Default)]
pub struct Referee {
    hold_endings: BTreeMap<OperationId, HoldState>,
    outputs: BTreeMap<OperationId, Canonical>,
    receipts: BTreeMap<OperationId, Canonical>,
    entries_checked: usize,
    contract: Contract,
}

/// One operation's records in every service.
struct Case<'a> {
    operation: &'a Operation,
    hold: Option<&'a Hold>,
    output: Option<&'a Canonical>,
    receipt: Option<&'a Canonical>,
    verdict: Option<Outcome>,
    seller_calls: u32,
}

impl Referee {
    pub fn check_step(&mut self, records: &mut Records) -> Result<()> {
        let changed = std::mem::take(&mut records.changed);
        for case in changed.iter().filter_map(|id| Case::of(records, id)) {
            let checked = self.check_case(&case).and_then(|()| self.contract.check(case.operation, records));
            let checked = checked.and_then(|()| crate::sales::check(case.operation, records));
            let checked = checked.and_then(|()| crate::fees::check(case.operation, records));
            let checked = checked.and_then(|()| crate::deliveries::check(case.operation, records));
            let checked = checked.and_then(|()| crate::cards::check(case.operation, records));
            checked.with_context(|| format!("{:?}\n{:?}", case.operation, case.hold))?;
        }
        if self.entries_checked != records.ledger.entries.len() {
            self.entries_checked = records.ledger.entries.len();
            check_ledger(records)?;
        }
        if changed.is_empty() { Ok(()) } else { check_caps(records) }
    }

    pub fn check_end(&self, records: &Records, waiting_buyers: usize) -> Result<()> {
        for case in cases(records) {
            ensure!(case.receipt.is_some(), "Promise 4: it has not ended: {:?}", case.operation);
        }
        ensure!(waiting_buyers == 0, "Promise 4: {waiting_buyers} buyers never heard of their endings");
        let requests: BTreeSet<_> = cases(records).map(|case| case.operation.request.key()).collect();
        ensure!(
            requests.len() == records.admission.operations.len(),
            "Promise 7: a request has two operations"
        );
        records.sightings.iter().try_for_each(|sighting| check_sighting(records, sighting))?;

        let spending = spending(records);
        for budget in records.admission.budgets.values() {
            let (spent, counted) = (
                spending.get(&budget.grant).copied().unwrap_or_default(),
                (budget.invocations, budget.total.units()),
            );
            ensure!(
                spent == counted,
                "Promise 8: a grant spent {spent:?}, and its budget counts {counted:?}"
            );
        }
        crate::cards::check_end(records)?;
        Contract::check_end(records)
    }

    fn check_case(&mut self, case: &Case) -> Result<()> {
        let id = case.operation.id;
        let ending = case.hold.map(|hold| hold.state).filter(|state| state.has_ended());
        ensure!(stays(&mut self.hold_endings, id, ending.as_ref()), "Promise 2: the hold's ending changed");
        ensure!(stays(&mut self.outputs, id, case.output), "Promise 7: the stored output changed");
        let is_new_receipt = !self.receipts.contains_key(&id);
        ensure!(stays(&mut self.receipts, id, case.receipt), "Promise 7: the receipt changed");

        case.check_capture()?;
        case.check_dispatch()?;
        case.check_ending()?;
        case.receipt.filter(|_| is_new_receipt).map_or(Ok(()), |receipt| case.check_receipt(receipt))
    }
}

/// Whether `value` is what it was when it was first seen.
fn stays<T: Clone + PartialEq>(
    seen: &mut BTreeMap<OperationId, T>,
    id: OperationId,
    value: Option<&T>,
) -> bool {
    if let Some(value) = value {
        seen.entry(id).or_insert_with(|| value.clone());
    }
    seen.get(&id) == value
}

impl<'a> Case<'a> {
    fn of(records: &'a Records, id: &OperationId) -> Option<Self> {
        let operation = &records.admission.operations.get(id)?.operation;
        Some(Self {
            operation,
            hold: records.ledger.holds.get(&operation.key()),
            output: records.admission.payloads.get(&(*id, PayloadKind::Output)),
            receipt: records.admission.receipts.get(id),
            verdict: records.runs.get(id).map(|run| run.outcome()),
            seller_calls: records.seller_calls.get(id).copied().unwrap_or(0),
        })
    }

    fn captured(&self) -> Option<Amount> {
        if let HoldState::Captured(amount) = self.hold?.state { Some(amount) } else { None }
    }

    fn is_free(&self) -> bool {
        self.operation.request.terms.price.is_zero()
    }

    fn is_reversible(&self) -> bool {
        self.operation.request.terms.rail == Rail::ReversibleHold
    }

    fn check_capture(&self) -> Result<()> {
        let is_sold = self.operation.is_allowed() || (self.captured().is_some() && self.is_reversible());
        if is_sold && self.operation.bounty().is_none() {
            let output = self.output.context("Promise 1: paid for or allowed with no output stored")?;
            if self.operation.request.expected_digest().is_some() {
                ensure!(
                    self.verdict == Some(Outcome::Verified) || self.operation.trial.is_some(),
                    "Promise 1: paid for or allowed with no passing run"
                );
                ensure!(*output == promised_output(), "Promise 1: the wrong output was paid for or allowed");
            }
        }
        Ok(())
    }

    fn check_dispatch(&self) -> Result<()> {
        let calls = self.seller_calls;
        ensure!(
            calls <= 1 || self.operation.seller().is_some_and(|seller| seller.idempotent),
            "Promise 3: the seller was called {calls} times"
        );
        ensure!(
            calls == 0 || self.operation.was_dispatched(),
            "Promise 3: a call with no dispatch on record"
        );
        let was_held = self.hold.is_some_and(|hold| hold.opening().is_some());
        ensure!(calls == 0 || was_held || self.is_free(), "Promise 3: a call with no money held");
        Ok(())
    }

    fn check_ending(&self) -> Result<()> {
        let needs_person = self.operation.setback.as_ref().is_some_and(|setback| setback.is_contradiction);
        ensure!(!needs_person, "Promise 4: the services contradict each other");
        ensure!(
            self.operation.ending().is_some() == self.receipt.is_some(),
            "Promise 4: no ending without a receipt"
        );
        let Some((_, money)) = self.operation.ending() else { return Ok(()) };

        ensure!(
            self.hold.is_none_or(|hold| hold.state.has_ended()),
            "Promise 4: it has ended, and its hold is open"
        );
        let (is_allowed, is_paid) = (self.operation.is_allowed(), self.captured().is_some());
        ensure!(!is_allowed || is_paid || self.is_free(), "Promise 5: the output went out unpaid");
        ensure!(
            is_allowed || !is_paid || !self.is_reversible(),
            "Promise 5: the buyer paid, and has no output"
        );
        ensure!(
            money.charged() == self.captured().unwrap_or_default(),
            "Promise 6: the ledger charged otherwise"
        );
        Ok(())
    }

    fn check_receipt(&self, signed: &Canonical) -> Result<()> {
        let (_, Receipt { decision, metadata, .. }) = Receipt::verify(signed.as_bytes(), &KEY.published())?;
        let charged = metadata.financial.cost_charged;
        ensure!(
            charged == self.captured().unwrap_or_default(),
            "Promise 6: the receipt says {charged} was charged"
        );
        let refunded = self.operation.ending().map_or(Amount::ZERO, |(_, money)| money.refunded().amount);
        let signed_refund = metadata.quittance.refund.map_or(Amount::ZERO, |refund| refund.amount);
        ensure!(signed_refund == refunded, "Promise 6: the receipt says {signed_refund} was refunded");
        ensure!(
            (decision == Decision::Allow) == (self.operation.is_allowed() || !refunded.is_zero()),
            "Promise 6: the receipt says {decision:?}"
        );
        ensure!(
            metadata.quittance.state == self.operation.state(),
            "Promise 6: the receipt names another state"
        );
        Ok(())
    }
}

fn cases(records: &Records) -> impl Iterator<Item = Case<'_>> {
    records.admission.operations.keys().filter_map(|id| Case::of(records, id))
}

fn check_ledger(records: &Records) -> Result<()> {
    let ledger = &records.ledger;
    let ids: BTreeSet<_> = ledger.entries.iter().map(|entry| entry.id).collect();
    ensure!(ids.len() == ledger.entries.len(), "Promise 2: a posting was made twice");
    ensure!(
        ledger.entries.iter().map(|entry| entry.change.total()).sum::<i64>() == 0,
        "Promise 8: money was made"
    );
    for account in ledger.accounts.values() {
        let (id, balances) = (&account.id, account.balances);
        let entries = ledger.entries.iter().filter(|entry| entry.account == *id);
        let sum = entries.fold(Balances::default(), |sum, entry| sum + entry.change);
        ensure!(sum == balances, "Promise 8: {id} has {balances:?}, and entries for {sum:?}");
        ensure!(balances.available >= 0 || id.is_clearing(), "Promise 8: {id} is overdrawn");
        let open = ledger.holds.values().filter(|hold| hold.state.is_open()).flat_map(|hold| &hold.terms);
        let held: i64 = open.filter(|terms| terms.payer == *id).map(|terms| terms.amount.units()).sum();
        ensure!(held == balances.held, "Promise 2: {id} has {balances:?}, and open holds for {held}");
    }
    Ok(())
}

/// The dispatches and the money that each grant and its descendants have cost, by the ledger's count and not the budget's.
fn spending(records: &Records) -> BTreeMap<Digest, (u32, i64)> {
    let mut spending = BTreeMap::<_, (u32, i64)>::new();
    for operation in records.admission.operations.values().map(|row| &row.operation) {
        let captured = Case::of(records, &operation.id).and_then(|case| case.captured());
        for ((_, grant), _) in operation.request.budgets() {
            let (dispatches, money) = spending.entry(grant).or_default();
            *dispatches += u32::from(operation.was_dispatched());
            *money += captured.unwrap_or_default().units();
        }
    }
    spending
}

fn check_caps(records: &Records) -> Result<()> {
    let spending = spending(records);
    for ((_, grant), caps) in
        records.admission.operations.values().flat_map(|row| row.operation.request.budgets())
    {
        let (dispatches, money) = spending[&grant];
        ensure!(dispatches <= caps.invocations, "Promise 8: {dispatches} dispatches under {caps:?}");
        ensure!(money <= caps.total.units(), "Promise 8: {money} spent under {caps:?}");
    }
    Ok(())
}

fn check_sighting(records: &Records, Sighting { request, operation: seen }: &Sighting) -> Result<()> {
    let stored =
        &records.admission.operations.get(&seen.id).context("Promise 9: an operation was lost")?.operation;
    ensure!(stored.request == *request, "Promise 7: a buyer was shown another request's operation");
    ensure!(
        seen.history().eq(stored.history().take(seen.history().count())),
        "Promise 9: history was rewritten"
    );
    // A revocation flags an operation that has ended, and may change nothing else.
    let mut seen = seen.clone();
    if stored.is_run_revoked {
        (seen.is_run_revoked, seen.version) = (true, stored.version);
    }
    ensure!(seen.ending().is_none() || seen == *stored, "Promise 7: an ending changed after a buyer saw it");
    Ok(())
}
