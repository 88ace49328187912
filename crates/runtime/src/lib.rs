//! What every Quittance service shares: the server stack, access, the database, batching and telemetry.

pub mod access;
pub mod batch;
pub mod client;
pub mod db;
pub mod files;
mod offload;
pub mod page;
pub mod problem;
pub mod server;
pub mod telemetry;
pub mod tls;
pub mod working_set;
pub mod writer;

pub use offload::{off_thread, off_thread_if_large};
use quittance_formats::Timestamp;

/// The largest message that one service accepts from another. An operator's limits lie below it.
pub const MAX_INTERNAL_MESSAGE_BYTES: usize = 256 << 20;

/// The time by this machine's clock. Leases and expiry go by the database's instead.
pub fn now() -> Timestamp {
    std::time::SystemTime::now().into()
}
