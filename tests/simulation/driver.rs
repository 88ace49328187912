//! Stands in for admission's driver and reconciler, for payments' sweep, and for an operator.

use std::rc::Rc;

use quittance_admission::domain::{
    Advance, Answer, Command, Effect, Event, Failure, Operation, PayloadKind, Reply, Row, Write, step,
};
use quittance_payments::domain::{self as ledger, Ending, RefundOrder};

use crate::{
    faults::{Crash, Message, send},
    market,
    services::{self, KEY},
    verifiers,
    world::{Clock, REPLICAS, World},
};

/// Drives an operation on one replica until it ends, parks or is fenced, or the replica dies.
pub async fn drive(
    world: &Rc<World>,
    replica: usize,
    mut operation: Operation,
    mut event: Event,
) -> Result<(), Crash> {
    loop {
        world.narrate(format_args!("{} v{} on {replica}: {event:?}", operation.id, operation.version));
        let effect = step(&mut operation, event, world.now(Clock::Replica(replica)), &world.policy).unwrap();
        event = match effect {
            Effect::Commit(write) => {
                let goes_on = !matches!(write, Write::Park { .. } | Write::End { .. } | Write::Note);
                match commit(world, Advance { operation: operation.clone(), write }).await? {
                    Answer::Advanced if goes_on => {}
                    Answer::Amended(amended) => operation = *amended,
                    Answer::Rejected(rejection) => panic!("a write was rejected: {rejection:?}"),
                    _ => return Ok(()),
                }
                Event::Committed
            }
            effect => perform(world, &operation, effect).await?.unwrap_or(Event::Faltered("timeout".into())),
        };
    }
}

/// Like the real driver, it asks until the database answers.
async fn commit(world: &Rc<World>, advance: Advance) -> Result<Answer, Crash> {
    loop {
        let command = Command::Advance(advance.clone().into());
        if let Some(answer) = send(world, Message::Commit, move |it| services::commit(it, &command)).await? {
            return Ok(answer);
        }
    }
}

async fn perform(world: &Rc<World>, operation: &Operation, effect: Effect) -> Result<Option<Event>, Crash> {
    let pay = async |message, command, report| {
        let outcome = send(world, message, move |world| services::post(world, &command)).await?;
        Ok(outcome.map(|outcome| services::read_standing(outcome, report)))
    };
    let settle = |ending| ledger::Command::Settle { key: operation.key(), ending };
    let operation = operation.clone();
    match effect {
        Effect::Hold { lifetime } => {
            pay(Message::Hold, services::hold(&operation, lifetime), Event::Held).await
        }
        Effect::Capture(cost) => pay(Message::Capture, settle(Ending::Capture(cost)), Event::Settled).await,
        Effect::Release => pay(Message::Release, settle(Ending::Release), Event::Settled).await,
        Effect::Call { .. } => {
            let shared = world.clone();
            let reply = send(world, Message::Call, move |_| market::sell(&shared, &operation)).await?;
            Ok(Some(Event::Replied(reply.unwrap_or(Reply::Failed(Failure::TimedOut)))))
        }
        Effect::Check { expected } => {
            let output =
                world.records.borrow().admission.payloads[&(operation.id, PayloadKind::Output)].clone();
            send(world, Message::Check, move |it| services::check(it, &operation, &output, expected)).await
        }
        Effect::Verify { retries, is_queued, .. } => {
            let output =
                world.records.borrow().admission.payloads[&(operation.id, PayloadKind::Output)].digest();
            let (run, output) = (operation.id.run(retries), (!is_queued).then_some(output));
            send(world, Message::Verify, move |world| verifiers::verify(world, run, output)).await
        }
        Effect::Judge(bounty) => {
            send(world, Message::Judge, move |it| verifiers::judge(it, &operation, &bounty)).await
        }
        Effect::Prize(prize) => {
            send(world, Message::Prize, move |it| services::prize(it, &operation, &prize)).await
        }
        Effect::Report(report) => {
            send(world, Message::Report, move |it| verifiers::report(it, &operation, &report)).await
        }
        Effect::Refund(refund) => {
            let order =
                RefundOrder { id: operation.id, amount: refund.amount, funder: refund.funder.clone() };
            let command = ledger::Command::Refund { key: (operation.key().0, refund.original), order };
            send(world, Message::Refund, move |it| services::read_refund(services::post(it, &command))).await
        }
        Effect::Sign(receipt) => {
            send(world, Message::Sign, move |_| Event::Signed(receipt.clone().sign(&*KEY))).await
        }
        Effect::Commit(_) => unreachable!("the driver commits by itself"),
    }
}

pub fn start_upkeep(world: &Rc<World>) {
    (0..REPLICAS).for_each(|replica| world.scheduler.spawn(reconcile(world.clone(), replica)));
    world.scheduler.spawn(give_up_on_stuck(world.clone()));
    world.scheduler.spawn(expire_holds(world.clone()));
}

/// In the storm it also takes operations that are not due, so that two drivers often share one.
async fn reconcile(world: Rc<World>, replica: usize) {
    while world.is_running() {
        world.pause(200..=900).await;
        let now = world.now(Clock::AdmissionDatabase);
        let is_rash = || world.is_stormy() && world.happens(world.fault_rate / 4.0);
        take_over(&world, replica, &Event::Resumed, |row| {
            row.due_at.is_some_and(|at| at <= now || is_rash())
        });
    }
}

/// Operators act only in the storm, so recovery must do without them.
async fn give_up_on_stuck(world: Rc<World>) {
    while world.is_stormy() {
        take_over(&world, 0, &Event::GivenUp, |row| row.operation.is_stuck() && world.happens(0.5));
        world.pause(50..=600).await;
    }
}

pub fn take_over(world: &Rc<World>, replica: usize, event: &Event, is_wanted: impl Fn(&Row) -> bool) {
    for row in world.records.borrow().admission.operations.values().filter(|row| is_wanted(row)) {
        let (shared, operation, event) = (world.clone(), row.operation.clone(), event.clone());
        world.scheduler.spawn(async move {
            let _ = drive(&shared, replica, operation, event).await;
        });
    }
}

async fn expire_holds(world: Rc<World>) {
    while world.is_running() {
        world.pause(500..=5_000).await;
        let now = world.now(Clock::PaymentsDatabase);
        let holds = world.records.borrow().ledger.holds.clone();
        for (key, _) in holds.into_iter().filter(|(_, hold)| hold.due_at().is_some_and(|at| at <= now)) {
            services::post(&world, &ledger::Command::Expire(key));
        }
    }
}
