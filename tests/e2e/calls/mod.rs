//! Paid calls while nothing is broken.

mod access;
mod api;
mod concurrency;
mod endings;
mod grants;
mod limits;
mod references;
mod refusals;
mod replays;
mod secrecy;
mod seller_reads;
mod sellers;
mod signer;
mod transforms;

use crate::harness::{Market, Plan, Seller};

/// A market with an HTTP seller, and one with a gRPC seller.
pub async fn both_protocols() -> [Market; 2] {
    futures::join!(Market::open(), Market::new(Plan::default(), Seller::grpc())).into()
}
