//! One seed's world: its chance, its clocks and its records, from the first order to the last receipt.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fmt,
    iter::Sum,
    ops::RangeInclusive,
    rc::Rc,
    time::Duration,
};

use quittance_admission::domain::Policy;
use quittance_formats::{State, Timestamp};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::{
    contract::Feat,
    driver,
    faults::{self, Fault, Message},
    market, people,
    promises::Referee,
    scheduler::Scheduler,
    services::Records,
};

/// Faults stop after this long.
pub const STORM: Duration = Duration::from_secs(20);
/// How long after the storm everything must have ended. It allows for clocks that jumped backwards.
const RECOVERY: Duration = Duration::from_mins(3);
const EPOCH: Timestamp = Timestamp::from_seconds(1_800_000_000);

pub const REPLICAS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clock {
    Replica(usize),
    AdmissionDatabase,
    PaymentsDatabase,
    Stripe,
}

pub struct World {
    pub scheduler: Scheduler,
    pub policy: Policy,
    /// The share of messages that meet a fault during the storm.
    pub fault_rate: f64,
    pub records: RefCell<Records>,
    pub tally: RefCell<Tally>,
    /// How far each clock is off, in milliseconds.
    pub skews: RefCell<BTreeMap<Clock, i64>>,
    pub waiting_buyers: Cell<usize>,
    chance: RefCell<Xoshiro256PlusPlus>,
    is_narrated: bool,
}

/// Runs one seed to its end, and panics at the first step that breaks a promise.
pub fn simulate(seed: u64, is_narrated: bool) -> Tally {
    let world = Rc::new(World::new(seed, is_narrated));
    let _hint = ReplayHint(seed);
    market::open(&world);
    crate::cards::open(&world);
    people::arrive(&world);
    driver::start_upkeep(&world);
    world.scheduler.spawn(faults::disturb_clocks(world.clone()));

    let mut referee = Referee::default();
    while world.scheduler.step() {
        world.tally.borrow_mut().steps += 1;
        referee.check_step(&mut world.records.borrow_mut()).unwrap();
    }
    let records = world.records.borrow();
    referee.check_end(&records, world.waiting_buyers.get()).unwrap();

    let mut tally = world.tally.take();
    for row in records.admission.operations.values() {
        *tally.endings.entry(row.operation.state()).or_default() += 1;
        Feat::of(&row.operation).for_each(|feat| *tally.feats.entry(feat).or_default() += 1);
    }
    tally
}

impl World {
    fn new(seed: u64, is_narrated: bool) -> Self {
        let mut chance = Xoshiro256PlusPlus::seed_from_u64(seed);
        Self {
            scheduler: Scheduler::default(),
            policy: Policy {
                lease: Duration::from_millis(chance.random_range(200..=3_000)),
                hold_margin: Duration::from_secs(chance.random_range(2..=60)),
                nonce_lifetime: Duration::from_secs(chance.random_range(1..=10)),
                longest_hold: Duration::from_hours(1),
                stuck_after_failures: chance.random_range(1..=3),
            },
            fault_rate: chance.random_range(0.02..0.4),
            records: RefCell::default(),
            tally: RefCell::default(),
            skews: RefCell::default(),
            waiting_buyers: Cell::default(),
            chance: chance.into(),
            is_narrated,
        }
    }

    pub fn now(&self, clock: Clock) -> Timestamp {
        let skew = self.skews.borrow().get(&clock).copied().unwrap_or(0);
        Timestamp::from_millis(EPOCH.millis() + skew) + self.scheduler.elapsed()
    }

    pub fn is_stormy(&self) -> bool {
        self.scheduler.elapsed() < STORM
    }

    /// Whether the tasks that poll have anything left to wait for.
    pub fn is_running(&self) -> bool {
        let has_work = || self.waiting_buyers.get() > 0 || self.records.borrow().admission.has_open_work();
        self.is_stormy() || (self.scheduler.elapsed() < STORM + RECOVERY && has_work())
    }

    pub async fn pause(&self, millis: RangeInclusive<u32>) {
        self.scheduler.sleep(Duration::from_millis(self.roll(millis).into())).await;
    }

    pub fn roll(&self, range: RangeInclusive<u32>) -> u32 {
        self.chance.borrow_mut().random_range(range)
    }

    pub fn happens(&self, probability: f64) -> bool {
        self.chance.borrow_mut().random_bool(probability)
    }

    pub fn pick<T>(&self, choices: impl IntoIterator<Item = T>) -> T {
        let mut choices = Vec::from_iter(choices);
        let index = self.chance.borrow_mut().random_range(0..choices.len());
        choices.swap_remove(index)
    }

    pub fn narrate(&self, line: fmt::Arguments) {
        if self.is_narrated {
            println!("{:>8.3} s  {line}", self.scheduler.elapsed().as_secs_f64());
        }
    }
}

/// Names the seed behind any panic, the product's own included.
struct ReplayHint(u64);

impl Drop for ReplayHint {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("Replay it: SEEDS={} cargo test --test simulation promises_hold", self.0);
        }
    }
}

/// What one or more seeds went through.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub steps: u64,
    pub fenced: u64,
    pub faults: BTreeMap<(Message, Fault), u64>,
    pub endings: BTreeMap<State, u64>,
    pub feats: BTreeMap<Feat, u64>,
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        fn merge<K: Ord>(total: &mut BTreeMap<K, u64>, more: BTreeMap<K, u64>) {
            more.into_iter().for_each(|(key, count)| *total.entry(key).or_default() += count);
        }
        tallies.fold(Self::default(), |mut total, tally| {
            total.steps += tally.steps;
            total.fenced += tally.fenced;
            merge(&mut total.faults, tally.faults);
            merge(&mut total.endings, tally.endings);
            merge(&mut total.feats, tally.feats);
            total
        })
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { steps, fenced, faults, endings, feats } = self;
        let (operations, faults): (u64, u64) = (endings.values().sum(), faults.values().sum());
        write!(f, "{operations} operations, {steps} steps, {faults} faults, {fenced} writes fenced")?;
        endings.iter().try_for_each(|(state, count)| write!(f, "\n{count:>10} {state}"))?;
        feats.iter().try_for_each(|(feat, count)| write!(f, "\n{count:>10} {feat:?}"))
    }
}
