//! A deterministic simulation of Quittance. `step`, the books and the ledger are the product's own;
//! the driver, the rows, the network and the clocks are replaced, and all chance comes from one seed.
//!
//! `SEEDS=17` replays one seed and prints what happens. `SEEDS=0..5000` runs a range.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod cards;
mod contract;
mod delegation;
mod deliveries;
#[path = "../stripe/direct.rs"]
mod direct_stripe;
mod driver;
#[path = "../stripe/fake.rs"]
pub mod fake_stripe;
mod faults;
mod fees;
#[path = "../../services/payments/tests/ledger/rows.rs"]
mod ledger_rows;
mod market;
mod people;
mod promises;
mod rows;
mod sales;
mod scheduler;
mod services;
mod verifiers;
mod world;

use std::{
    collections::BTreeSet,
    env,
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use quittance_formats::State;
use strum::IntoEnumIterator;

use crate::{
    contract::Feat,
    faults::{Fault, Message},
    world::{Tally, simulate},
};

const DEFAULT_SEEDS: Range<u64> = 0..300;

#[test]
fn the_promises_hold_under_faults() {
    let seeds = env::var("SEEDS").map_or(DEFAULT_SEEDS, |text| parse_seeds(&text));
    let is_replay = seeds.clone().count() == 1;
    let workers = thread::available_parallelism().unwrap().get();
    let has_failed = AtomicBool::new(false);
    let share = |worker| {
        let _stop_the_others = scopeguard::guard((), |()| {
            has_failed.fetch_or(thread::panicking(), Relaxed);
        });
        let own = seeds.clone().skip(worker).step_by(workers).take_while(|_| !has_failed.load(Relaxed));
        own.map(|seed| simulate(seed, is_replay)).sum::<Tally>()
    };
    let tally: Tally = thread::scope(|scope| {
        let workers: Vec<_> = (0..workers).map(|worker| scope.spawn(move || share(worker))).collect();
        workers.into_iter().map(|worker| worker.join().expect("a seed failed")).sum()
    });
    println!("seeds {seeds:?}: {tally}");
}

/// Without this, a change could quietly stop the simulation from reaching what it is for.
#[test]
fn every_fault_strikes_every_message_and_every_ending_is_reached() {
    let tally: Tally = (0..150).map(|seed| simulate(seed, false)).sum();

    for pair in Message::iter().flat_map(|message| Fault::iter().map(move |fault| (message, fault))) {
        assert!(tally.faults.contains_key(&pair), "never tried: {pair:?}");
    }
    let expected = BTreeSet::from([
        State::Completed,
        State::CompensatedBeforeDispatch,
        State::NotAcceptedAfterDispatchCommit,
        State::OutcomeUnknownAfterDispatch,
        State::DeniedAfterDelivery,
        State::EconomicMutationApplied,
        State::EconomicMutationNotApplied,
    ]);
    assert_eq!(tally.endings.keys().copied().collect::<BTreeSet<_>>(), expected);
    assert_eq!(Vec::from_iter(tally.feats.keys().copied()), Vec::from_iter(Feat::iter()));
    assert!(tally.fenced > 0, "two drivers never met on one operation");
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(simulate(7, false), simulate(7, false));
    assert_ne!(simulate(7, false), simulate(8, false));
}

fn parse_seeds(text: &str) -> Range<u64> {
    let number = |digits: &str| digits.trim().parse().expect("SEEDS is a number, or a range such as 0..5000");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(text)..number(text) + 1,
    }
}
