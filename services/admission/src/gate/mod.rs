//! Refuses new work early, before anything is stored, so that admitted work can finish.

mod memory;

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::FutureExt;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};
pub use memory::{Reservation, Share};
use parking_lot::{Mutex, RwLock};
use quittance_formats::{SellerId, Tenant};
use quittance_runtime::working_set::Keyed;
use tokio_util::sync::CancellationToken;

use crate::{
    Settings,
    domain::{Seller, SellerKey},
};

/// What a call costs in memory besides its arguments: its task, its record and its connections' buffers.
const CALL_OVERHEAD_BYTES: usize = 8 << 10;
/// An output of this size, and so much of any larger one, needs no room reserved.
pub const FREE_OUTPUT_BYTES: usize = 128 << 10;
const QUEUE_POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Shed {
    #[error("this replica is shutting down")]
    Draining,
    #[error("the tenant is over its limit of {limit} calls a second")]
    RateLimited { limit: NonZeroU32, wait: Duration },
    #[error("too many calls are under way (`max_busy_calls`)")]
    Busy,
    #[error("the seller is running as many calls as its `max_concurrency` allows")]
    SellerBusy,
    #[error("too many bytes are in flight (`max_bytes_in_flight`)")]
    OutOfMemory,
}

pub struct Gate {
    settings: Settings,
    shutdown: CancellationToken,
    /// Calls that want our time. Those that wait for a seller do not count, so a slow seller fills only its own lane.
    busy: Arc<AtomicUsize>,
    arguments: memory::Pool,
    outputs: memory::Pool,
    lanes: RwLock<HashMap<SellerKey, Arc<Lane>>>,
    /// For operations that call no seller, and for outputs on their way to buyers.
    side_lane: Arc<Lane>,
    /// For outputs that come through `Deliver`: a share for each seller, and one for a tenant's backends.
    intakes: Mutex<HashMap<(Tenant, Option<SellerId>), Share>>,
    rates: Mutex<HashMap<Tenant, DefaultDirectRateLimiter>>,
}

/// One seller's part of this replica.
pub struct Lane {
    running: Arc<AtomicUsize>,
    /// Calls that were admitted before and wait for a place. They go ahead of new ones.
    queued: Arc<AtomicUsize>,
    /// Calls on cards that are queued or running.
    on_cards: Arc<AtomicUsize>,
    limit: AtomicUsize,
    arguments: Share,
    pub outputs: Share,
}

/// A call's place inside the gate, given up when it is dropped.
pub struct Ticket {
    pub lane: Arc<Lane>,
    busy: Option<Counted>,
    _running: Counted,
    _on_card: Option<Counted>,
    arguments: Option<Reservation>,
}

impl Gate {
    pub fn new(settings: &Settings, shutdown: CancellationToken) -> Self {
        let [arguments, outputs] = [(); 2].map(|()| memory::Pool::new(settings.max_bytes_in_flight / 2));
        Self {
            side_lane: Lane::open(usize::MAX, &arguments, &outputs),
            settings: settings.clone(),
            shutdown,
            busy: Arc::default(),
            arguments,
            outputs,
            lanes: RwLock::default(),
            intakes: Mutex::default(),
            rates: Mutex::default(),
        }
    }

    /// The checks that cost next to nothing, for before a request is even read.
    pub fn check(&self, tenant: &Tenant) -> Result<(), Shed> {
        if self.shutdown.is_cancelled() {
            Err(Shed::Draining)
        } else if self.spare() == 0 {
            Err(Shed::Busy)
        } else {
            self.check_rate(tenant)
        }
    }

    fn check_rate(&self, tenant: &Tenant) -> Result<(), Shed> {
        let own_limit = self.settings.tenant_calls_per_second.get(tenant).copied();
        let Some(limit) = own_limit.or(self.settings.calls_per_second) else { return Ok(()) };
        let mut rates = self.rates.lock();
        let rate =
            rates.entry(tenant.clone()).or_insert_with(|| RateLimiter::direct(Quota::per_second(limit)));
        rate.check()
            .map_err(|until| Shed::RateLimited { limit, wait: until.wait_time_from(rate.clock().now()) })
    }

    /// How many more calls could be busy.
    pub fn spare(&self) -> usize {
        self.settings.max_busy_calls.saturating_sub(self.busy.load(Relaxed))
    }

    pub fn known_lane(&self, seller: &SellerKey) -> Option<Arc<Lane>> {
        self.lanes.read().get(seller).cloned()
    }

    pub fn lane(&self, seller: &Seller) -> Arc<Lane> {
        let open = || Lane::open(seller.max_concurrency as usize, &self.arguments, &self.outputs);
        self.lanes.write().entry(seller.key()).or_insert_with(open).clone()
    }

    /// Lets a new call in, if there is room for it.
    pub fn enter(&self, lane: Arc<Lane>, argument_bytes: usize) -> Result<Ticket, Shed> {
        let busy = Counted::below(self.settings.max_busy_calls, &self.busy).ok_or(Shed::Busy)?;
        if lane.queued.load(Relaxed) > 0 {
            return Err(Shed::SellerBusy);
        }
        Ok(Ticket { busy: Some(busy), ..lane.place(argument_bytes)? })
    }

    /// Waits for a place for a call that was admitted before, and gives up when the replica shuts down.
    pub async fn queue(&self, seller: &Seller) -> Option<Ticket> {
        let lane = self.lane(seller);
        let mut queued = None;
        while !self.shutdown.is_cancelled() {
            // The size of its arguments is not known until they are loaded.
            if let Ok(ticket) = lane.clone().place(self.settings.max_arguments_bytes) {
                return Some(Ticket { busy: Some(Counted::new(&self.busy)), ..ticket });
            }
            queued.get_or_insert_with(|| Counted::new(&lane.queued));
            tokio::time::sleep(QUEUE_POLL_INTERVAL).await;
        }
        None
    }

    /// The same for a call on a card. An outage of cards leaves any number of them, so they may not fill the lane.
    pub async fn queue_card(&self, seller: &Seller) -> Option<Ticket> {
        let lane = self.lane(seller);
        while !self.shutdown.is_cancelled() {
            let limit = lane.limit.load(Relaxed);
            if let on_card @ Some(_) = Counted::below((limit - limit.div_ceil(8)).max(1), &lane.on_cards) {
                return Some(Ticket { _on_card: on_card, ..self.queue(seller).await? });
            }
            tokio::time::sleep(QUEUE_POLL_INTERVAL).await;
        }
        None
    }

    /// Lets an operation that was admitted before back in, whether or not there is room.
    pub fn reenter(&self, seller: Option<&Arc<Seller>>) -> Ticket {
        let lane = seller.map_or_else(|| self.side_lane.clone(), |seller| self.lane(seller));
        let (busy, running) = (Counted::new(&self.busy), Counted::new(&lane.running));
        Ticket { lane, busy: Some(busy), _running: running, _on_card: None, arguments: None }
    }

    /// Lets in an operation that asks after its card. However many do, they take no room from other calls.
    pub fn stand_aside(&self) -> Ticket {
        Ticket { busy: None, ..self.reenter(None) }
    }

    /// Counts a call that failed at a step as busy until its next try, so an outage builds a bounded backlog.
    pub fn count_backlog(&self, delay: Duration) {
        let busy = Counted::new(&self.busy);
        tokio::spawn(tokio::time::sleep(delay).map(|()| drop(busy)));
    }

    /// Where outputs on their way to buyers find room.
    pub fn answers(&self) -> &Share {
        &self.side_lane.outputs
    }

    /// Room for a delivery of `bytes`. It never waits, which would stall the other deliveries on its connection.
    pub fn take_in(&self, sender: (Tenant, Option<SellerId>), bytes: usize) -> Result<Reservation, Shed> {
        let mut intakes = self.intakes.lock();
        let share = intakes.entry(sender).or_insert_with(|| self.outputs.share());
        share.reserve_now(bytes).ok_or(Shed::OutOfMemory)
    }

    /// Waits for a seller, and does not count as busy meanwhile.
    pub async fn idle<T>(&self, ticket: &mut Ticket, waiting: impl Future<Output = T>) -> T {
        ticket.busy = None;
        let result = waiting.await;
        ticket.busy = Some(Counted::new(&self.busy));
        result
    }
}

impl Lane {
    fn open(limit: usize, arguments: &memory::Pool, outputs: &memory::Pool) -> Arc<Self> {
        let (arguments, outputs) = (arguments.share(), outputs.share());
        Arc::new(Self {
            running: Arc::default(),
            queued: Arc::default(),
            on_cards: Arc::default(),
            limit: limit.into(),
            arguments,
            outputs,
        })
    }

    fn place(self: Arc<Self>, argument_bytes: usize) -> Result<Ticket, Shed> {
        let running = Counted::below(self.limit.load(Relaxed), &self.running).ok_or(Shed::SellerBusy)?;
        let memory =
            self.arguments.try_reserve(argument_bytes + CALL_OVERHEAD_BYTES).ok_or(Shed::OutOfMemory)?;
        Ok(Ticket { lane: self, busy: None, _running: running, _on_card: None, arguments: Some(memory) })
    }

    /// Takes up the limit of the seller as it is registered now.
    pub fn follow(&self, seller: &Seller) {
        self.limit.store(seller.max_concurrency as usize, Relaxed);
    }
}

impl Ticket {
    /// Gives back the room that the call's arguments turned out not to need.
    pub fn fit(&mut self, argument_bytes: usize) {
        self.arguments.iter_mut().for_each(|room| room.shrink_to(argument_bytes + CALL_OVERHEAD_BYTES));
    }
}

/// Adds one to a counter for as long as it lives.
struct Counted(Arc<AtomicUsize>);

impl Counted {
    fn new(counter: &Arc<AtomicUsize>) -> Self {
        counter.fetch_add(1, Relaxed);
        Self(counter.clone())
    }

    fn below(limit: usize, counter: &Arc<AtomicUsize>) -> Option<Self> {
        counter.try_update(Relaxed, Relaxed, |count| (count < limit).then_some(count + 1)).ok()?;
        Some(Self(counter.clone()))
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
