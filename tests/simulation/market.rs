//! The buyers and sellers. Money is short and caps are tight, so that calls compete for both.

use std::{rc::Rc, sync::Arc, time::Duration};

use quittance_admission::domain::{
    Admit, Answer, Caps, Command, Denial, Event, Failure, GrantUse, Operation, Output, Protocol, Reply,
    Request, Seller, Terms,
};
use quittance_formats::{
    Digest, Id, OperationId, Rail, UserId, constraint::Constraint, json::Canonical, keys::Sign,
};
use quittance_payments::domain::{self as ledger, Direction, Requested, TransferOrder};
use quittance_runtime::working_set::Keyed;

use crate::{
    driver::drive,
    faults::{Message, send},
    services::{self, KEY},
    world::{Clock, REPLICAS, World},
};

const ORDERS: u32 = 12;
const PAYERS: [&str; 2] = ["alice", "carol"];
const PAYEE: &str = "bob";
const SELLERS: [(&str, bool); 2] = [("once", false), ("idempotent", true)];

/// What a buyer was told: that its request is this operation.
pub struct Sighting {
    pub request: Arc<Request>,
    pub operation: Operation,
}

pub fn open(world: &Rc<World>) {
    for account in PAYERS.into_iter().chain([PAYEE]) {
        let key = (name("market"), name(account));
        services::post(world, &ledger::Command::CreateAccount { key, currency: name("USD") });
    }
    PAYERS.into_iter().for_each(|payer| deposit(world, payer));
    SELLERS.into_iter().for_each(|(id, idempotent)| register(world, id, idempotent));

    let grants = [grant(world, "first"), grant(world, "second")];
    for number in 0..ORDERS {
        let request =
            Arc::new(order(world, number, world.pick([None, None, Some(&grants[0]), Some(&grants[1])])));
        for _copy in 0..world.roll(1..=2) {
            world.waiting_buyers.update(|buyers| buyers + 1);
            world.scheduler.spawn(buy(world.clone(), request.clone()));
        }
    }
}

fn deposit(world: &World, payer: &str) {
    let order = TransferOrder {
        id: Id::named(payer),
        tenant: name("market"),
        account: name(payer),
        currency: name("USD"),
        direction: Direction::Deposit,
        amount: world.roll(150..=900).into(),
        requested: Requested { request_id: name("opening"), by: UserId::of_principal("backend") },
    };
    services::post(world, &ledger::Command::Transfer(order));
}

fn register(world: &World, id: &str, idempotent: bool) {
    let seller = Seller {
        tenant: name("market"),
        id: name(id),
        url: name("http://seller.invalid"),
        protocol: Protocol::Http,
        payee: name(PAYEE),
        currency: name("USD"),
        timeout: Duration::from_secs(1),
        idempotent,
        transforms: Vec::new(),
        max_concurrency: ORDERS,
    };
    world.records.borrow_mut().admission.sellers.insert(seller.key(), seller.into());
}

fn grant(world: &World, label: &str) -> GrantUse {
    GrantUse {
        id: Digest::of(label),
        index: 0,
        issuer_key: KEY.public_key(),
        caps: Caps { invocations: world.roll(1..=4), total: world.roll(100..=400).into() },
        expiry: world.now(Clock::AdmissionDatabase) + Duration::from_secs(world.roll(5..=60).into()),
        beside_downgrade: false,
    }
}

fn order(world: &World, number: u32, grant: Option<&GrantUse>) -> Request {
    let rail = if world.happens(0.1) { Rail::PrepaidFinal } else { Rail::ReversibleHold };
    let is_constrained = world.happens(if rail == Rail::PrepaidFinal { 0.2 } else { 0.8 });
    let constraint = is_constrained.then(|| Constraint::OutputDigestSha256(promised_output().digest()));
    Request {
        tenant: name("market"),
        request_id: name(&format!("r{number}")),
        seller: name(world.pick(SELLERS).0),
        tool: name("report"),
        arguments: arguments().digest(),
        terms: Terms {
            payer: name(world.pick(PAYERS)),
            price: world.pick([0, 1, 60, 100, 100, 100]).into(),
            currency: None,
            rail,
            constraints: constraint.into_iter().collect(),
        },
        grant: grant.cloned(),
        max_price: None,
        must_prepay: false,
        requested_by: UserId::of_principal("backend"),
        is_limited: false,
    }
}

/// Repeats one request, to any replica, until it sees the ending.
async fn buy(world: Rc<World>, request: Arc<Request>) {
    world.pause(0..=8_000).await;
    while world.is_running() {
        let id = OperationId::named(format!("{}{}", world.roll(0..=u32::MAX), request.request_id));
        let admit = Admit { id, request: request.clone(), arguments: arguments(), lease: world.policy.lease };
        let command = Command::Admit(admit);
        let answer = send(&world, Message::Admit, move |world| services::commit(world, &command)).await;
        if let Ok(Some(Answer::Admitted(operation) | Answer::Replayed(operation))) = &answer {
            let sighting = Sighting { request: request.clone(), operation: Operation::clone(operation) };
            world.records.borrow_mut().sightings.push(sighting);
        }
        match answer {
            Ok(Some(Answer::Admitted(operation))) => {
                let _ = drive(&world, world.pick(0..REPLICAS), *operation, Event::Committed).await;
            }
            Ok(Some(Answer::Replayed(operation))) if operation.ending().is_some() => {
                return world.waiting_buyers.update(|buyers| buyers - 1);
            }
            Ok(Some(Answer::Rejected(rejection))) => {
                panic!("an unchanged request was rejected: {rejection:?}")
            }
            _ => world.pause(500..=6_000).await,
        }
    }
}

/// A seller's answer. Even one that is registered as idempotent may answer differently each time.
pub fn sell(world: &World, operation: &Operation) -> Reply {
    let mut records = world.records.borrow_mut();
    *records.seller_calls.entry(operation.id).or_default() += 1;
    records.changed.insert(operation.id);

    let cost = world.happens(0.3).then(|| world.pick([0, 40, 250]).into());
    match world.roll(0..=19) {
        0 => Reply::Failed(Failure::HttpStatus(500)),
        1 => Reply::Failed(Failure::BrokenReply),
        2 => Reply::Unusable(Denial::TooLarge(1)),
        3 => Reply::Delivered { output: Output::stream(&[promised_output()]), cost },
        4..=7 => Reply::Delivered { output: Output::value(Canonical::of(&"something else")), cost },
        _ => Reply::Delivered { output: Output::value(promised_output()), cost },
    }
}

pub fn promised_output() -> Canonical {
    Canonical::of(&"the report")
}

fn arguments() -> Canonical {
    Canonical::of(&"a question")
}

fn name<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}
