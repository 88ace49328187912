//! Makes a large output wait for room in memory before the rest of it is read.

use std::{
    pin::pin,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use futures::future::poll_immediate;
use parking_lot::Mutex;

use crate::gate::{FREE_OUTPUT_BYTES, Reservation, Share};

/// Counts one output's bytes, and holds their room until it is dropped.
pub struct Meter {
    share: Share,
    received: AtomicUsize,
    room: Mutex<Option<Reservation>>,
    has_waited: AtomicBool,
}

impl Meter {
    pub fn new(share: Share) -> Self {
        Self {
            share,
            received: AtomicUsize::new(0),
            room: Mutex::new(None),
            has_waited: AtomicBool::new(false),
        }
    }

    /// Counts `bytes` more of an output that will have `at_most` in all.
    pub async fn count(&self, bytes: usize, at_most: usize) {
        let before = self.received.fetch_add(bytes, Relaxed);
        if before <= FREE_OUTPUT_BYTES && before + bytes > FREE_OUTPUT_BYTES {
            let mut reserving = pin!(self.share.reserve(at_most));
            let room = match poll_immediate(&mut reserving).await {
                Some(room) => room,
                None => {
                    self.has_waited.store(true, Relaxed);
                    reserving.await
                }
            };
            *self.room.lock() = room;
        }
    }

    /// Whether the output was kept waiting, so that a timeout may not be its seller's doing.
    pub fn has_waited(&self) -> bool {
        self.has_waited.load(Relaxed)
    }

    /// Gives back the room that the output turned out not to need.
    pub fn finish(&self) {
        if let Some(room) = self.room.lock().as_mut() {
            room.shrink_to(self.received.load(Relaxed));
        }
    }
}
