//! The buyers and sellers. Money is short and caps are tight, so that calls compete for both.

use std::{rc::Rc, sync::Arc, time::Duration};

use quittance_admission::domain::{
    Admit, Answer, Caps, Command, Denial, Event, Failure, GrantUse, Operation, Output, Protocol, Reply,
    Request, Seller, SignedListing, Stage, Terms,
};
use quittance_formats::{
    Digest, FeeRate, Hex, Id, OperationId, Rail, UserId,
    constraint::{Constraint, Threshold},
    finding::Listing,
    json::Canonical,
    keys::Sign,
};
use quittance_payments::domain::{self as ledger, Direction, Requested, TransferOrder};
use quittance_runtime::working_set::Keyed;

use crate::{
    deliveries,
    driver::drive,
    faults::{Message, send},
    fees,
    services::{self, KEY},
    verifiers,
    world::{Clock, REPLICAS, World},
};

const ORDERS: u32 = 14;
pub const PAYERS: [&str; 2] = ["alice", "carol"];
pub const PAYEE: &str = "bob";
pub const SELLERS: [(&str, bool); 4] =
    [("once", false), ("idempotent", true), ("slow", false), ("slow-idempotent", true)];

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
    for payer in PAYERS {
        transfer(world, Direction::Deposit, payer, "opening", world.roll(150..=900));
    }
    SELLERS.into_iter().for_each(|(id, idempotent)| register(world, id, idempotent));

    let (listing, key) = (listing(), KEY.public_key());
    let signature = listing.sign(&*KEY);
    let listing = SignedListing { tenant: name("market"), id: listing.id(), listing, key, signature };
    world.records.borrow_mut().admission.listings.insert(listing.key(), listing.clone());

    let mut grants = vec![grant(world, "lone", None), grant(world, "parent", None)];
    let children = ["first child", "second child"].map(|label| grant(world, label, grants.last()));
    grants.extend(children);
    for number in 0..ORDERS {
        let grant = world.happens(0.5).then(|| world.pick(&grants).clone());
        let terms = if world.happens(0.2) { purchase_terms(world, &listing) } else { terms(world) };
        let request = request(&format!("r{number}"), terms, grant, world);
        let is_preflight = world.happens(if request.has_delivery_constraint() { 0.03 } else { 0.5 });
        let stage = if is_preflight { Stage::Preflight(Hex([7; 16])) } else { Stage::Whole };
        for _copy in 0..world.roll(1..=2) {
            buy(world, request.clone(), stage);
        }
    }
}

pub fn transfer(world: &World, direction: Direction, account: &str, request_id: &str, units: u32) {
    let order = TransferOrder {
        id: Id::named(format!("{account}/{request_id}")),
        tenant: name("market"),
        account: name(account),
        currency: name("USD"),
        direction,
        amount: units.into(),
        requested: Requested {
            request_id: name(request_id),
            by: UserId::of_principal("backend"),
            reference: None,
        },
    };
    services::post(world, &ledger::Command::Transfer(order));
}

pub fn register(world: &World, id: &str, idempotent: bool) {
    let delivery_window =
        id.starts_with("slow").then(|| Duration::from_millis(world.roll(500..=8_000).into()));
    let seller = Seller { delivery_window, fee: fees::rate(world), ..seller(id, idempotent) };
    world.records.borrow_mut().admission.sellers.insert(seller.key(), seller.into());
}

pub fn seller(id: &str, idempotent: bool) -> Seller {
    Seller {
        tenant: name("market"),
        id: name(id),
        url: name("http://seller.invalid"),
        protocol: Protocol::Http,
        payee: name(PAYEE),
        currency: name("USD"),
        timeout: Duration::from_secs(1),
        delivery_window: None,
        idempotent,
        transforms: Vec::new(),
        max_concurrency: ORDERS,
        listing_key: Some(KEY.public_key()),
        fee: FeeRate::default(),
        credentials: None,
        is_paused: false,
    }
}

fn grant(world: &World, label: &str, parent: Option<&GrantUse>) -> GrantUse {
    GrantUse {
        id: Digest::of(label),
        index: 0,
        issuer_key: KEY.public_key(),
        caps: Caps { invocations: world.roll(1..=4), total: world.roll(100..=400).into() },
        expiry: world.now(Clock::AdmissionDatabase) + Duration::from_secs(world.roll(5..=60).into()),
        beside_downgrade: false,
        issued_by: None,
        ancestors: parent.into_iter().flat_map(GrantUse::links).collect(),
        first_holder: None,
    }
}

fn listing() -> Listing {
    Listing {
        seller: name(SELLERS[0].0),
        tool: name("report"),
        description: String::new(),
        digest: promised_output().digest(),
        price: 60.into(),
        currency: name("USD"),
        rail: Rail::ReversibleHold,
    }
}

fn terms(world: &World) -> Terms {
    let rail = if world.happens(0.1) { Rail::PrepaidFinal } else { Rail::ReversibleHold };
    let is_constrained = world.happens(if rail == Rail::PrepaidFinal { 0.2 } else { 0.8 });
    let verifier = (is_constrained && world.happens(0.35)).then(verifiers::constraint);
    let has_digest = is_constrained && (verifier.is_none() || world.happens(0.3));
    let digest = has_digest.then(|| Constraint::OutputDigestSha256(promised_output().digest()));
    let approval = Constraint::RequireApprovalAbove(Threshold { threshold_units: 60.into() });
    Terms {
        payer: name(world.pick(PAYERS)),
        price: world.pick([0, 1, 60, 100, 100, 100]).into(),
        currency: None,
        rail,
        constraints: [digest, verifier, world.happens(0.3).then_some(approval)]
            .into_iter()
            .flatten()
            .collect(),
    }
}

fn purchase_terms(world: &World, listing: &SignedListing) -> Terms {
    let (price, rail) = (listing.listing.price, listing.listing.rail);
    Terms { price, rail, constraints: listing.purchase_constraints(), ..terms(world) }
}

pub fn request(request_id: &str, terms: Terms, grant: Option<GrantUse>, world: &World) -> Arc<Request> {
    let mut request = Request {
        tenant: name("market"),
        request_id: name(request_id),
        seller: name(world.pick(SELLERS).0),
        tool: name("report"),
        arguments: arguments().digest(),
        terms,
        grant,
        max_price: None,
        must_prepay: false,
        requested_by: UserId::of_principal("backend"),
        is_limited: false,
        reference: None,
    };
    if request.listing_id().is_some() {
        request.seller = listing().seller;
    }
    request.into()
}

pub fn buy(world: &Rc<World>, request: Arc<Request>, stage: Stage) {
    let (lease, approval_timeout) = (world.policy.lease, Duration::from_secs(world.roll(1..=15).into()));
    let (asked, arguments, longest_hold) = (request.clone(), arguments(), world.policy.longest_hold);
    ask(world, asked, move |id| {
        let (request, arguments) = (request.clone(), arguments.clone());
        let outline = Some(verifiers::outline().into());
        Command::Admit(Admit {
            id,
            request,
            arguments,
            stage,
            lease,
            approval_timeout,
            outline,
            longest_hold,
            delivery_secret: Hex([9; 16]),
        })
    });
}

/// Sends someone to have `request` admitted, by the `command` that gives it an id.
pub fn ask(world: &Rc<World>, request: Arc<Request>, command: impl Fn(OperationId) -> Command + 'static) {
    world.waiting_buyers.update(|buyers| buyers + 1);
    world.scheduler.spawn(insist(world.clone(), request, command));
}

/// Repeats one request, to any replica, until it sees the ending.
async fn insist(world: Rc<World>, request: Arc<Request>, command: impl Fn(OperationId) -> Command) {
    world.pause(0..=8_000).await;
    while world.is_running() {
        let command =
            command(OperationId::named(format!("{}{}", world.roll(0..=u32::MAX), request.request_id)));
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

/// A seller's reply to a call.
pub fn sell(world: &Rc<World>, operation: &Operation) -> Reply {
    let mut records = world.records.borrow_mut();
    *records.seller_calls.entry(operation.id).or_default() += 1;
    records.changed.insert(operation.id);
    if operation.deferral.is_some() && world.happens(0.8) {
        deliveries::promise(world, operation.id);
        return Reply::Accepted;
    }
    produce(world)
}

/// Even a seller that is registered as idempotent may answer differently each time.
pub fn produce(world: &World) -> Reply {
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
    Canonical::parse(format!(r#"{{"finding_id":"{}"}}"#, listing().finding_id())).unwrap()
}

pub fn name<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}
