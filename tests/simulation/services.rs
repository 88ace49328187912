//! The far end of each message: the product's rules over rows in memory.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
    time::Duration,
};

use ed25519_dalek::{Signer, SigningKey};
use quittance_admission::domain::{
    Answer, Command, Event, Operation, Postponement, Prize, RefundRefusal, Refusal, RunResult, Standing,
    Verdict,
};
use quittance_formats::{
    Digest, Hex, OperationId, Timestamp,
    json::Canonical,
    keys::{KeySet, KeyStatus, PublicKey, PublishedKey, Sign, Signature},
};
use quittance_payments::domain::{self as ledger, HoldState};
use quittance_verification::domain::{
    Outcome,
    delivery::{Delivery, Test},
    problem::Blob,
};

use crate::{
    deliveries::Told,
    ledger_rows,
    market::Sighting,
    rows,
    verifiers::Sales,
    world::{Clock, World},
};

/// All that outlives a crash: each service's database, and what buyers and sellers remember.
#[derive(Default)]
pub struct Records {
    pub admission: rows::Rows,
    pub ledger: ledger_rows::Rows,
    pub runs: BTreeMap<OperationId, Delivery>,
    pub sales: Sales,
    pub stripe: crate::fake_stripe::Stripe,
    pub seller_calls: BTreeMap<OperationId, u32>,
    pub deliveries: BTreeMap<OperationId, Vec<Told>>,
    pub sightings: Vec<Sighting>,
    /// The operations whose records have changed since the referee last looked.
    pub changed: BTreeSet<OperationId>,
}

pub fn commit(world: &World, command: &Command) -> Answer {
    let mut records = world.records.borrow_mut();
    records.changed.extend(match command {
        Command::Admit(admit) => Some(admit.id),
        Command::AdmitRefund(admit) => Some(admit.id),
        Command::AdmitBounty(admit) => Some(admit.id),
        Command::Advance(advance) => Some(advance.operation.id),
        Command::Revoke { .. } => None,
    });
    let answer = records.admission.commit(command, world.now(Clock::AdmissionDatabase));
    world.tally.borrow_mut().fenced += u64::from(matches!(answer, Answer::Fenced));
    answer
}

pub fn hold(operation: &Operation, lifetime: Duration) -> ledger::Command {
    let terms = &operation.request.terms;
    let terms = ledger::Terms {
        payer: terms.payer.clone(),
        payee: operation.payee().clone(),
        amount: terms.price,
        currency: operation.currency().clone(),
        rail: terms.rail,
        fee: operation.fee_rate().unwrap_or_default(),
    };
    ledger::Command::Hold { key: operation.key(), terms, lifetime }
}

pub fn post(world: &World, command: &ledger::Command) -> ledger::Outcome {
    let mut records = world.records.borrow_mut();
    records.changed.extend(command.hold_key().map(|(_, id)| *id));
    if let ledger::Command::Refund { order, .. } = command {
        records.changed.insert(order.id);
    }
    records.ledger.apply(command.clone(), world.now(Clock::PaymentsDatabase))
}

/// The ledger's answer about a hold, as the event that `report` makes of it.
pub fn read_standing(outcome: ledger::Outcome, report: fn(Standing) -> Event) -> Event {
    let (ledger::Outcome::Standing(standing) | ledger::Outcome::Conflict(standing)) = outcome else {
        return unanswered(outcome);
    };
    report(match standing.state {
        HoldState::Authorizing => unreachable!("the ledger answers that it is pending"),
        HoldState::Open => {
            Standing::Open { remaining: standing.remaining, least_capture: standing.least_capture }
        }
        HoldState::Captured(amount) => Standing::Captured(amount),
        HoldState::Released => Standing::Released,
        HoldState::Expired => Standing::Expired,
        HoldState::Refused(refusal) => Standing::Refused(match refusal {
            ledger::Refusal::InsufficientFunds => Refusal::InsufficientFunds,
            ledger::Refusal::UnknownPayer => Refusal::UnknownPayer,
            ledger::Refusal::UnknownPayee => Refusal::UnknownPayee,
            ledger::Refusal::CurrencyMismatch => Refusal::CurrencyMismatch,
            ledger::Refusal::Card(refusal) => Refusal::Card(refusal),
        }),
    })
}

fn unanswered(outcome: ledger::Outcome) -> Event {
    match outcome {
        ledger::Outcome::Pending(it) => {
            Event::Postponed(Postponement { retry_after: it.retry_after, trouble: it.trouble })
        }
        _ => Event::Contradicted(format!("{outcome:?}")),
    }
}

pub fn prize(world: &World, operation: &Operation, prize: &Prize) -> Event {
    let key = operation.key();
    let command = match prize {
        Prize::Pay(winner) => ledger::Command::Award { key, winner: winner.clone() },
        Prize::Release => ledger::Command::Settle { key, ending: ledger::Ending::Release },
        Prize::Ask => ledger::Command::Expire(key),
    };
    match post(world, &command) {
        ledger::Outcome::Error(ledger::Error::Unpayable(_)) => Event::Unpayable,
        outcome => match read_standing(outcome, Event::Settled) {
            Event::Settled(Standing::Captured(_)) => Event::Awarded(
                world.records.borrow().ledger.holds[&operation.key()].terms.clone().unwrap().payee,
            ),
            event => event,
        },
    }
}

pub fn read_refund(outcome: ledger::Outcome) -> Event {
    let ledger::Outcome::Refund(result) = outcome else { return unanswered(outcome) };
    Event::Refunded(result.map_err(|refusal| match refusal {
        ledger::RefundRefusal::ExceedsCapture => RefundRefusal::ExceedsCharge,
        ledger::RefundRefusal::InsufficientFunds => RefundRefusal::InsufficientFunds,
        ledger::RefundRefusal::UnknownFunder => RefundRefusal::UnknownFunder,
        ledger::RefundRefusal::TooMany => RefundRefusal::TooMany,
        ledger::RefundRefusal::Undone { .. } => RefundRefusal::RefusedByStripe,
        ledger::RefundRefusal::FeeUncovered => RefundRefusal::FeeUncovered,
    }))
}

/// The first check of an operation stands. Now and then it hashes bytes that were damaged on the way.
pub fn check(world: &World, operation: &Operation, output: &Canonical, expected: Digest) -> Event {
    let mut records = world.records.borrow_mut();
    let run = records.runs.entry(operation.id).or_insert_with(|| {
        let output = Blob::of(if world.happens(0.02) { b"damaged" } else { output.as_bytes() });
        Delivery {
            requested_by: operation.request.requested_by.clone(),
            output,
            test: Test::of_digest(output, expected),
            runtime_image: Digest::of("image"),
            duration_ms: 0,
            checked_at: Timestamp::default(),
        }
    });
    let result = match run.outcome() {
        Outcome::Verified => RunResult::Verified,
        Outcome::Refuted => RunResult::Refuted,
        Outcome::Inconclusive => RunResult::Inconclusive,
        Outcome::Error => RunResult::Error,
    };
    Event::Checked(Verdict {
        run: operation.id.derive(),
        result,
        observed: run.output.content_hash,
        score: None,
    })
}

pub static KEY: LazyLock<Key> = LazyLock::new(|| Key(SigningKey::from_bytes(&[7; 32])));

pub struct Key(SigningKey);

impl Key {
    pub fn published(&self) -> KeySet {
        KeySet { keys: vec![PublishedKey { public_key: self.public_key(), status: KeyStatus::Active }] }
    }
}

impl Sign for Key {
    fn public_key(&self) -> PublicKey {
        Hex(self.0.verifying_key().to_bytes())
    }

    fn sign(&self, message: &[u8]) -> Signature {
        Hex(self.0.sign(message).to_bytes())
    }
}
