//! A bound on bytes in flight, of which no seller can take more than half.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) struct Pool {
    all: Arc<Semaphore>,
    half: u32,
}

/// One seller's way into a pool.
#[derive(Clone)]
pub struct Share {
    all: Arc<Semaphore>,
    own: Arc<Semaphore>,
    /// Room for one payload outside the pool, so that sellers who hang can never shut this one out.
    spare: Arc<Semaphore>,
    most: u32,
}

/// Bytes that count against a share and its pool until this is dropped.
pub enum Reservation {
    Pooled([OwnedSemaphorePermit; 2]),
    Spare { _permit: OwnedSemaphorePermit },
}

impl Pool {
    pub fn new(bytes: usize) -> Self {
        Self { all: Arc::new(Semaphore::new(bytes)), half: u32::try_from(bytes / 2).unwrap_or(u32::MAX) }
    }

    pub fn share(&self) -> Share {
        let [own, spare] = [self.half as usize, 1].map(|permits| Arc::new(Semaphore::new(permits)));
        Share { all: self.all.clone(), own, spare, most: self.half }
    }
}

impl Share {
    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        let take = |from: &Arc<Semaphore>| from.clone().try_acquire_many_owned(self.permits(bytes)).ok();
        Some(Reservation::Pooled([take(&self.own)?, take(&self.all)?]))
    }

    /// The room that `reserve` would find without waiting.
    pub fn reserve_now(&self, bytes: usize) -> Option<Reservation> {
        let spare = || Some(Reservation::Spare { _permit: self.spare.clone().try_acquire_owned().ok()? });
        self.try_reserve(bytes).or_else(spare)
    }

    /// Waits for room. Ask once for all that may be needed: holding some while waiting for more can deadlock.
    pub async fn reserve(&self, bytes: usize) -> Option<Reservation> {
        let take = |from: &Arc<Semaphore>| from.clone().acquire_many_owned(self.permits(bytes));
        let pooled = async { Some([take(&self.own).await.ok()?, take(&self.all).await.ok()?]) };
        tokio::select! {
            biased;
            permits = pooled => permits.map(Reservation::Pooled),
            permit = self.spare.clone().acquire_owned() => Some(Reservation::Spare { _permit: permit.ok()? }),
        }
    }

    /// Something larger than the whole share takes all of it, and so runs alone rather than never.
    fn permits(&self, bytes: usize) -> u32 {
        u32::try_from(bytes).unwrap_or(u32::MAX).min(self.most)
    }
}

impl Reservation {
    pub fn shrink_to(&mut self, bytes: usize) {
        let Self::Pooled(permits) = self else { return };
        for permit in permits {
            drop(permit.split(permit.num_permits().saturating_sub(bytes)));
        }
    }
}
