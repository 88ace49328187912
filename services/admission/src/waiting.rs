//! Lets callers wait for an operation that they are not driving.

use std::{
    collections::{HashMap, hash_map::Entry},
    time::Duration,
};

use parking_lot::Mutex;
use quittance_formats::OperationId;
use quittance_runtime::db::DbError;
use tokio::{
    sync::{Semaphore, watch},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use crate::store::{Store, Stored};

/// Beyond this, a caller gets the operation as it stands, at once.
const MAX_WAITERS: usize = 8192;
/// An ending on another replica is found by looking.
const FIRST_POLL: Duration = Duration::from_millis(10);
const LONGEST_POLL: Duration = Duration::from_millis(500);

pub struct Room {
    seats: Semaphore,
    closed: CancellationToken,
    /// The operations that this process is driving. A sender is dropped when its driver stops.
    driven: Mutex<HashMap<OperationId, watch::Sender<()>>>,
}

/// Marks an operation as driven by this process, until it is dropped.
pub struct Driving<'a> {
    room: &'a Room,
    id: OperationId,
}

impl Default for Room {
    fn default() -> Self {
        Self {
            seats: Semaphore::new(MAX_WAITERS),
            closed: CancellationToken::new(),
            driven: Mutex::default(),
        }
    }
}

impl Room {
    /// Refuses if this process is driving the operation already.
    pub fn drive(&self, id: OperationId) -> Option<Driving<'_>> {
        let mut driven = self.driven.lock();
        let Entry::Vacant(entry) = driven.entry(id) else { return None };
        entry.insert(watch::Sender::new(()));
        Some(Driving { room: self, id })
    }

    pub fn is_driven(&self, id: OperationId) -> bool {
        self.driven.lock().contains_key(&id)
    }

    /// Sends every waiter away with the operation as it stands.
    pub fn close(&self) {
        self.closed.cancel();
    }

    /// The operation once it `is_done`, or as it stands at `deadline`.
    pub async fn wait(
        &self,
        store: &Store,
        mut stored: Stored,
        deadline: Instant,
        is_done: impl Fn(&Stored) -> bool,
    ) -> Result<Stored, DbError> {
        let Ok(_seat) = self.seats.try_acquire() else { return Ok(stored) };
        let mut poll = FIRST_POLL;
        while !is_done(&stored) && Instant::now() < deadline && !self.closed.is_cancelled() {
            let driver = self.driven.lock().get(&stored.operation.id).map(watch::Sender::subscribe);
            let pause = async {
                match driver {
                    // A driver may be stale, so look now and then all the same.
                    Some(mut driver) => drop(tokio::time::timeout(LONGEST_POLL, driver.changed()).await),
                    None => tokio::time::sleep(poll).await,
                }
            };
            let _ = tokio::time::timeout_at(deadline, self.closed.run_until_cancelled(pause)).await;
            poll = LONGEST_POLL.min(2 * poll);
            stored = store.operation(&stored.operation.key()).await?.unwrap_or(stored);
        }
        Ok(stored)
    }
}

impl Drop for Driving<'_> {
    fn drop(&mut self) {
        self.room.driven.lock().remove(&self.id);
    }
}
