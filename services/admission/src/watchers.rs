//! Keeps the feeds up to date, and wakes the streams that follow them.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use quittance_formats::{Tenant, UserId};
use quittance_runtime::{
    access::{Caller, Principals},
    files::Reloading,
    server::Host,
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use crate::store::Store;

pub const MAX_WATCHERS: usize = 256;
pub const MAX_WATCHERS_EACH: usize = 32;
const WATCHED_INTERVAL: Duration = Duration::from_millis(100);
const UNWATCHED_INTERVAL: Duration = Duration::from_secs(1);

type Lengths = BTreeMap<Tenant, i64>;
/// A whole tenant, or one of its users or sellers.
type Party = (Tenant, Option<UserId>);

pub struct Watchers {
    lengths: watch::Sender<Lengths>,
    /// Those who read a whole tenant have seats of their own, so that users and sellers cannot shut them out.
    seats: [Arc<Semaphore>; 2],
    allowances: Mutex<HashMap<Party, Weak<Semaphore>>>,
    principals: Reloading<Principals>,
    pub shutdown: CancellationToken,
}

/// One stream's place, given up when it is dropped.
pub struct Seat {
    lengths: watch::Receiver<Lengths>,
    _permits: [OwnedSemaphorePermit; 2],
}

impl Watchers {
    pub fn new(host: &Host) -> Self {
        Self {
            lengths: watch::Sender::default(),
            seats: [(); 2].map(|()| Arc::new(Semaphore::new(MAX_WATCHERS))),
            allowances: Mutex::default(),
            principals: host.principals.clone(),
            shutdown: host.shutdown.clone(),
        }
    }

    pub fn seat(&self, tenant: &Tenant, caller: &Caller) -> Option<Seat> {
        let user = caller.limited_to();
        let seat = self.seats[usize::from(user.is_some())].clone().try_acquire_owned().ok()?;
        let own = self.allowance((tenant.clone(), user)).try_acquire_owned().ok()?;
        Some(Seat { _permits: [seat, own], lengths: self.lengths.subscribe() })
    }

    /// Keeps a party that leaks streams from taking every seat. It lasts as long as those streams do.
    fn allowance(&self, party: Party) -> Arc<Semaphore> {
        let mut allowances = self.allowances.lock();
        allowances.retain(|_, allowance| allowance.strong_count() > 0);
        allowances.get(&party).and_then(Weak::upgrade).unwrap_or_else(|| {
            let allowance = Arc::new(Semaphore::new(MAX_WATCHERS_EACH));
            allowances.insert(party, Arc::downgrade(&allowance));
            allowance
        })
    }

    /// A stream outlasts the moment of its authentication, and must not outlast its principal.
    pub fn still_admits(&self, caller: &Caller) -> bool {
        self.principals.current().has_unchanged(caller)
    }

    pub async fn publish(&self, store: &Store) {
        let mut published = Instant::now();
        loop {
            sleep(WATCHED_INTERVAL).await;
            if self.lengths.receiver_count() == 0 && published.elapsed() < UNWATCHED_INTERVAL {
                continue;
            }
            match store.update_feeds().await {
                Ok(now) if now != *self.lengths.borrow() => drop(self.lengths.send_replace(now)),
                Ok(_) => {}
                // The store reports a database that is away, and the changes wait in it.
                Err(error) => tracing::debug!(%error, "could not bring the feeds up to date"),
            }
            published = Instant::now();
        }
    }
}

impl Seat {
    /// Waits until the tenant's feed has grown past `position`.
    pub async fn news(&mut self, tenant: &Tenant, position: i64) {
        while self.lengths.changed().await.is_ok() && self.lengths.borrow().get(tenant) <= Some(&position) {}
    }
}
