//! Makes a large output wait for room in memory before the rest of it is read.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::gate::{Reservation, Share};

/// So much of each output is read without asking.
const FREE_BYTES: usize = 128 << 10;

/// Counts one output's bytes, and holds their room until it is dropped.
pub struct Meter {
    share: Share,
    received: AtomicUsize,
    room: Mutex<Option<Reservation>>,
}

impl Meter {
    pub fn new(share: Share) -> Self {
        Self { share, received: AtomicUsize::new(0), room: Mutex::new(None) }
    }

    /// Counts `bytes` more of an output that will have `at_most` in all.
    pub async fn count(&self, bytes: usize, at_most: usize) {
        let before = self.received.fetch_add(bytes, Relaxed);
        if before <= FREE_BYTES && before + bytes > FREE_BYTES {
            let room = self.share.reserve(at_most).await;
            *self.room.lock() = room;
        }
    }

    /// Gives back the room that the output turned out not to need.
    pub fn finish(&self) {
        if let Some(room) = self.room.lock().as_mut() {
            room.shrink_to(self.received.load(Relaxed));
        }
    }
}
