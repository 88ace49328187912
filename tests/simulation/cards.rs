//! A buyer who pays by card, payments' workers, and what the promises mean for Stripe's own books.

use std::{rc::Rc, time::Duration};

use anyhow::{Context, Result, ensure};
use quittance_admission::domain::Operation;
use quittance_payments::domain::{
    Command, Hold, HoldKey, Outcome,
    card::{Card, Reply, Report, Request},
    check_source,
};

use crate::{
    direct_stripe,
    fake_stripe::{self as fake, Mishap},
    faults::{Crash, Message, send},
    market::{PAYERS, name},
    services::{self, Records},
    world::{Clock, REPLICAS, STORM, World},
};

/// A refund's key is kept until no straggler can still carry it, as Stripe's 24 hours allow.
const KEY_LIFETIME: Duration = STORM.saturating_mul(3);

/// In some worlds, gives one of the buyers a card.
pub fn open(world: &Rc<World>) {
    if world.happens(0.4) {
        change_card(world);
        (0..REPLICAS).for_each(|_| world.scheduler.spawn(work(world.clone())));
        world.scheduler.spawn(meddle(world.clone()));
    }
}

fn change_card(world: &World) {
    let payment_method = match world.roll(0..=11) {
        0 | 1 => fake::DECLINED,
        2 => world.pick([fake::CHALLENGED, fake::LEFT_WAITING, fake::BRIEF]),
        3..=5 => world.pick([fake::DISPUTED, fake::CLOSED]),
        _ => fake::GOOD,
    };
    let card = Some(Card { customer: name("cus_1"), payment_method: name(payment_method) });
    let key = (name("market"), name(PAYERS[1]));
    services::post(world, &Command::SetCard { key, currency: name("USD"), card });
}

/// The buyer changes cards, authorizations lapse early, and Stripe forgets keys.
async fn meddle(world: Rc<World>) {
    while world.is_running() {
        world.pause(200..=3_000).await;
        if world.is_stormy() {
            change_card(&world);
        }
        let stripe = &mut world.records.borrow_mut().stripe;
        for intent in stripe.intents.iter_mut().filter(|it| it.is_held() && world.happens(0.05)) {
            intent.capture_before = Some(0);
        }
        let is_old = world.scheduler.elapsed() > KEY_LIFETIME;
        stripe.keys.retain(|_, (call, _)| !is_old && (call.action() == "refund" || world.happens(0.7)));
    }
}

async fn work(world: Rc<World>) {
    let lease = Duration::from_millis(world.roll(300..=3_000).into());
    while world.is_running() {
        world.pause(50..=500).await;
        let now = world.now(Clock::PaymentsDatabase);
        for (key, hold) in &world.records.borrow().ledger.holds {
            if hold.card_due_at().is_some_and(|due_at| due_at <= now) {
                let (shared, key) = (world.clone(), key.clone());
                world.scheduler.spawn(async move {
                    let _ = carry(&shared, key, lease).await;
                });
            }
        }
    }
}

async fn carry(world: &Rc<World>, key: HoldKey, lease: Duration) -> Result<(), Crash> {
    let mut report = None;
    loop {
        let command = Command::WorkCard { key: key.clone(), report, lease };
        let job = match send(world, Message::Journal, move |world| services::post(world, &command)).await? {
            Some(Outcome::Job(Some(job))) => job,
            Some(Outcome::Job(None)) | None => return Ok(()),
            Some(other) => panic!("a worker was told {other:?}"),
        };
        let (request, id) = (job.request, key.1);
        world.narrate(format_args!("{id} asks Stripe: {:?}", request.ask));
        let reply = send(world, Message::Stripe, move |world| {
            world.records.borrow_mut().changed.insert(id);
            serve(world, &request)
        });
        let reply = reply.await?.unwrap_or(Reply::Unknown("timeout".into()));
        world.narrate(format_args!("{id} hears: {reply:?}"));
        report = Some(Box::new(Report { turn: job.turn, reply }));
    }
}

fn serve(world: &World, request: &Request) -> Reply {
    let mishap = (world.is_stormy() && world.happens(world.fault_rate / 2.0))
        .then(|| world.pick([Mishap::RateLimited, Mishap::FailsBefore, Mishap::FailsAfter]));
    let stripe = &mut world.records.borrow_mut().stripe;
    stripe.now = world.now(Clock::Stripe).seconds();
    direct_stripe::send(stripe, request, mishap)
}

/// Judges an operation by what Stripe did, and not by what the ledger believes.
pub fn check(operation: &Operation, records: &Records) -> Result<()> {
    let id = operation.id.to_string();
    let authorizations = records.stripe.authorizations(&id);
    ensure!(authorizations.len() <= 1, "Promise 2: a card was authorized twice");
    let hold = records.ledger.holds.get(&operation.key()).filter(|hold| hold.card.is_some());
    ensure!(hold.is_some() || authorizations.is_empty(), "Promise 2: Stripe has a hold that we have not");

    if let Some(hold) = hold {
        let (intent, is_held) = (authorizations.first(), authorizations.iter().any(|it| it.is_held()));
        ensure!(intent.is_some() || !operation.was_dispatched(), "Promise 3: a call with no card held");
        ensure!(
            !(is_held && hold.state.has_ended()),
            "Promise 2: the hold ended, and the card is still held"
        );
        let (received, booked) = (intent.map_or(0, |it| it.received), hold.charge().amount.units());
        ensure!(!hold.state.has_ended() || received == booked, "Promise 6: the card paid {received}");
        check_audit(hold, records)?;
    }
    if let Some((refund, (_, money))) = operation.refund().zip(operation.ending()) {
        let original = records.ledger.holds.get(&(operation.key().0, refund.original));
        let made = records.stripe.refunds.iter().filter(|it| it.operation == id && it.status != "failed");
        let made: i64 = made.map(|it| it.amount).sum();
        let is_on_card = original.is_some_and(|hold| hold.card.is_some());
        ensure!(!is_on_card || made == money.refunded().amount.units(), "Promise 6: Stripe refunded {made}");
    }
    Ok(())
}

fn check_audit(hold: &Hold, records: &Records) -> Result<()> {
    let entries = records.ledger.entries.iter().filter(|entry| entry.id.source == hold.id.derive());
    check_source(Some(hold), &Vec::from_iter(entries.cloned())).context("Promise 8: an audit would fail")
}

pub fn check_end(records: &Records) -> Result<()> {
    let clearing = records.ledger.accounts.get(&(name("market"), name("clearing:stripe:USD")));
    let (ours, theirs) = (clearing.map_or(0, |it| -it.balances.available), records.stripe.takings());
    ensure!(ours == theirs, "Promise 6: our books have {ours} from cards, and Stripe's {theirs}");
    Ok(())
}
