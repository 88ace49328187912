//! Keeps the feeds up to date, and wakes the streams that follow them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use quittance_formats::Tenant;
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
const WATCHED_INTERVAL: Duration = Duration::from_millis(100);
const UNWATCHED_INTERVAL: Duration = Duration::from_secs(1);

type Lengths = BTreeMap<Tenant, i64>;

pub struct Watchers {
    lengths: watch::Sender<Lengths>,
    /// Those who read a whole tenant have seats of their own, so that users and sellers cannot shut them out.
    seats: [Arc<Semaphore>; 2],
    principals: Reloading<Principals>,
    pub shutdown: CancellationToken,
}

/// One stream's place, given up when it is dropped.
pub struct Seat {
    lengths: watch::Receiver<Lengths>,
    _permit: OwnedSemaphorePermit,
}

impl Watchers {
    pub fn new(host: &Host) -> Self {
        Self {
            lengths: watch::Sender::default(),
            seats: [(); 2].map(|()| Arc::new(Semaphore::new(MAX_WATCHERS))),
            principals: host.principals.clone(),
            shutdown: host.shutdown.clone(),
        }
    }

    pub fn seat(&self, caller: &Caller) -> Option<Seat> {
        let seats = self.seats[usize::from(caller.limited_to().is_some())].clone();
        Some(Seat { _permit: seats.try_acquire_owned().ok()?, lengths: self.lengths.subscribe() })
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
