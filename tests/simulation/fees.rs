//! Fees that change while calls are under way, and what promise 6 means for them.

use std::rc::Rc;

use anyhow::{Result, ensure};
use quittance_admission::domain::Operation;
use quittance_formats::{FeeRate, OperationId, receipt::Particulars};
use quittance_payments::domain::{Direction, Step};

use crate::{market, services::Records, world::World};

const FEES: &str = "fees:USD";

pub fn rate(world: &World) -> FeeRate {
    let (basis_points, fixed): (i32, u32) = world.pick([(0, 0), (290, 3), (3333, 0), (0, 45)]);
    FeeRate { basis_points: basis_points.try_into().unwrap(), fixed: fixed.into() }
}

/// Changes a seller's fee, or takes out money that a refund may need.
pub fn meddle(world: &Rc<World>, round: u32) {
    if world.happens(0.5) {
        let (id, idempotent) = world.pick(market::SELLERS);
        market::register(world, id, idempotent);
    } else {
        market::transfer(world, Direction::Withdrawal, FEES, &format!("fees{round}"), world.roll(1..=45));
    }
}

/// A receipt says what the fee account's entries say, at the rate that its call was admitted under.
pub fn check(operation: &Operation, records: &Records) -> Result<()> {
    let Some(receipt) = records.admission.receipts.get(&operation.id) else { return Ok(()) };
    let mut receipt: serde_json::Value = serde_json::from_slice(receipt.as_bytes())?;
    let signed: Particulars = serde_json::from_value(receipt["metadata"]["quittance"].take())?;

    if let Some(refund) = signed.refund {
        let original = (operation.key().0, refund.original_operation_id);
        let mut made = records.ledger.holds.get(&original).into_iter().flat_map(|hold| hold.refund_moves());
        let place = made.position(|(it, ..)| it.order.id == operation.id && it.result.is_ok());
        let step = place.map(|place| Step::Refund(place.try_into().unwrap()));
        let (returned, signed) = (
            -collected(records, original.1, step.as_slice()),
            refund.fee_returned.unwrap_or_default().units(),
        );
        ensure!(returned == signed, "Promise 6: {returned} of the fee was returned, and not {signed}");
        return Ok(());
    }
    let FeeRate { basis_points, fixed } = operation.fee_rate().unwrap_or_default();
    let charged = operation.ending().map_or(0, |(_, money)| money.charged().units());
    let due = charged.min(charged * i64::from(i32::from(basis_points)) / 10_000 + fixed.units());
    let taken = collected(records, operation.id, &[Step::Opening, Step::Ending]);
    let signed = signed.fee.map_or(0, |fee| fee.amount.units());
    ensure!(
        (taken, signed) == (due, due),
        "Promise 6: a fee of {due} was taken as {taken}, signed as {signed}"
    );
    Ok(())
}

fn collected(records: &Records, hold: OperationId, steps: &[Step]) -> i64 {
    let entries = records.ledger.entries.iter().filter(|entry| {
        entry.id.source == hold.derive()
            && entry.account.as_str() == FEES
            && steps.iter().any(|step| step.number() == entry.id.step)
    });
    entries.map(|entry| entry.change.available).sum()
}
