//! Those who step in while calls are under way: they approve, cancel, revoke, refund and recover.
//!
//! They act only in the storm, so whatever waits for them must also end without them.

use std::{rc::Rc, sync::Arc};

use quittance_admission::domain::{
    AdmitRefund, Approval, Command, Event, Operation, Phase, Refund, Stage, Terms,
};
use quittance_formats::{UserId, receipt::Seal};
use quittance_payments::domain::Direction;

use crate::{
    driver::take_over,
    faults::{Message, send},
    market::{self, PAYEE, PAYERS, name},
    services, verifiers,
    world::{Clock, REPLICAS, World},
};

pub fn arrive(world: &Rc<World>) {
    let habit = |pause: u32, act: fn(&Rc<World>, u32)| {
        let world = world.clone();
        world.clone().scheduler.spawn(async move {
            for round in 0.. {
                world.pause(1..=pause).await;
                if !world.is_stormy() {
                    return;
                }
                act(&world, round);
            }
        });
    };
    habit(3_000, decide);
    habit(3_000, present_nonces);
    habit(1_000, cancel);
    habit(1_000, revoke);
    habit(3_000, refund);
    habit(6_000, crate::fees::meddle);
    habit(4_000, recover);
    habit(5_000, pay_out);
    habit(12_000, verifiers::sponsor);
    habit(2_000, verifiers::compete);
}

fn decide(world: &Rc<World>, _: u32) {
    let (user, at) = (UserId::of_principal("approver"), world.now(Clock::Replica(0)));
    let decision = Event::Decided(Approval { user, is_granted: world.happens(0.8), at });
    take_over(world, world.pick(0..REPLICAS), &decision, |row| {
        matches!(row.operation.phase, Phase::AwaitingApproval { .. }) && world.happens(0.7)
    });
}

fn present_nonces(world: &Rc<World>, _: u32) {
    take_over(world, world.pick(0..REPLICAS), &Event::Executed, |row| row.operation.awaits_nonce());
}

fn cancel(world: &Rc<World>, _: u32) {
    take_over(world, world.pick(0..REPLICAS), &Event::Cancelled, |row| {
        row.operation.can_be_cancelled() && world.happens(0.08)
    });
}

/// Picks the moment between a call's admission and its dispatch, where a revocation is hardest to honour.
fn revoke(world: &Rc<World>, _: u32) {
    let records = &world.records.borrow().admission;
    let holding =
        records.operations.values().map(|row| &row.operation).filter(|it| it.phase == Phase::Holding);
    let mut grants = holding.flat_map(|operation| operation.request.budgets());
    let Some((grant, _)) = grants.find(|_| world.happens(0.1)) else { return };
    let (shared, command) = (world.clone(), Command::Revoke { grant, by: UserId::of_principal("backend") });
    world.scheduler.spawn(async move {
        let _ = send(&shared, Message::Commit, move |world| services::commit(world, &command)).await;
    });
}

/// Mostly of calls that were charged, and now and then of anything that has ended.
fn refund(world: &Rc<World>, round: u32) {
    let records = &world.records.borrow().admission;
    let ended = records.receipts.iter().map(|(id, receipt)| (&records.operations[id].operation, receipt));
    let was_charged = |call: &Operation| call.ending().is_some_and(|(_, money)| !money.charged().is_zero());
    let candidates = Vec::from_iter(ended.filter(|(call, _)| was_charged(call) || world.happens(0.02)));
    if candidates.is_empty() {
        return;
    }
    let (call, receipt) = world.pick(candidates);
    let amount = world.happens(0.6).then(|| world.pick([1, 40, 100]).into());
    let funder = world.happens(0.2).then(|| name(world.pick(PAYERS)));
    let refund = Arc::new(Refund::of(call, Seal::of(receipt).unwrap().id, amount, funder));
    let (request_id, user) = (name(&format!("refund{round}")), UserId::of_principal("backend"));
    let (request, lease) =
        (Arc::new(refund.request(&call.request, request_id, user, false)), world.policy.lease);
    market::ask(world, request.clone(), move |id| {
        Command::AdmitRefund(AdmitRefund { id, request: request.clone(), refund: refund.clone(), lease })
    });
}

/// Now and then it is the wrong buyer who asks.
fn recover(world: &Rc<World>, round: u32) {
    let records = &world.records.borrow().admission;
    let listing = records.listings.values().next().unwrap();
    for purchase in records.purchases.values().filter(|_| world.happens(0.6)) {
        let terms = purchase.recovery_terms(listing, 2_i64.try_into().unwrap());
        let payer = if world.happens(0.2) { name(world.pick(PAYERS)) } else { terms.payer };
        let request_id = format!("recovery{round}-{}", purchase.key);
        market::buy(world, market::request(&request_id, Terms { payer, ..terms }, None, world), Stage::Whole);
    }
}

/// Empties the payee's account and fills it by turns, so that a refund's late copy finds other funds.
fn pay_out(world: &Rc<World>, round: u32) {
    let available = world.records.borrow().ledger.accounts[&(name("market"), name(PAYEE))].balances.available;
    let (direction, units) = match round % 2 {
        0 => (Direction::Withdrawal, available.try_into().unwrap()),
        _ => (Direction::Deposit, 300),
    };
    market::transfer(world, direction, PAYEE, &format!("payout{round}"), units);
}
