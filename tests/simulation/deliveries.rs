//! Slow sellers' workers, which deliver early, late, twice or never, and what the promises mean for them.

use std::rc::Rc;

use anyhow::{Result, ensure};
use quittance_admission::domain::{Event, Failure, Operation, Output, PayloadKind, Reply};
use quittance_formats::OperationId;

use crate::{
    driver::drive,
    market,
    services::Records,
    world::{REPLICAS, World},
};

/// A delivery, and whether its seller was told that it was taken. A refusal is for good too.
pub struct Told {
    reply: Reply,
    is_taken: bool,
}

/// Sets none, one or two workers going on a call that a seller accepts.
pub fn promise(world: &Rc<World>, id: OperationId) {
    for _worker in 0..world.pick([0, 1, 1, 1, 1, 2, 2]) {
        world.scheduler.spawn(deliver(world.clone(), id));
    }
}

/// Stands in for `Deliver`, and for a worker that repeats it until it has an answer.
async fn deliver(world: Rc<World>, id: OperationId) {
    // The quickest overtake the seller's own reply.
    world.pause(0..=world.pick([10, 2_000, 10_000])).await;
    let reply = match market::produce(&world) {
        Reply::Failed(_) => Reply::Failed(Failure::Abandoned),
        reply => reply,
    };
    let is_taken = loop {
        let operation = world.records.borrow().admission.operations[&id].operation.clone();
        match operation.has_taken(&reply) {
            Ok(false) => {}
            answer => break answer.is_ok(),
        }
        world.pause(1..=40).await;
        let _ = drive(&world, world.pick(0..REPLICAS), operation, Event::Delivered(reply.clone())).await;
    };
    let mut records = world.records.borrow_mut();
    records.deliveries.entry(id).or_default().push(Told { reply, is_taken });
    records.changed.insert(id);
}

pub fn check(operation: &Operation, records: &Records) -> Result<()> {
    if let Some(first) = operation.handover() {
        ensure!(Some(first.at) < operation.deliver_by(), "Promise 5: a late delivery was taken");
    }
    let stored = records.admission.payloads.get(&(operation.id, PayloadKind::Output));
    for Told { reply, is_taken } in records.deliveries.get(&operation.id).into_iter().flatten() {
        let answer = operation.has_taken(reply).ok();
        ensure!(answer == is_taken.then_some(true), "Promise 7: a repeated delivery gets another answer");
        if let (Reply::Delivered { output: Output { content, .. }, .. }, true) = (reply, is_taken) {
            ensure!(stored == Some(content), "Promise 9: a delivery was taken, and its output is not stored");
        }
    }
    Ok(())
}
