//! What the tests stand on. Most start from [`Market::open`], and those about faults from [`Plan`].

mod client;
mod command;
mod deployment;
mod ending;
#[path = "../../stripe/fake.rs"]
pub mod fake_stripe;
mod market;
mod node;
mod order;
mod port;
mod postgres;
mod process;
mod proxy;
mod reply;
mod seller;
mod sql;
mod stripe;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

pub use client::{Client, Refusal, refusal};
pub use command::{Ran, quittance, run, run_with_input};
pub use deployment::{Deployment, Plan};
pub use ending::Money;
pub use market::{Market, REPORT};
pub use node::{Node, Service};
pub use order::{Order, Purchase, digest_of};
pub use port::Ports;
pub use postgres::{Cluster, ScratchDatabase};
pub use process::Process;
pub use proxy::{Link, Proxy};
pub use reply::Reply;
pub use seller::{Call, Seller};
pub use sql::Sql;
pub use stripe::{Handling, Office, STRIPE_KEY, StripeServer};

/// How long a test waits for something that should happen. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_mins(1);

/// Asks `probe` until it has an answer.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            match probe().await {
                Some(answer) => return answer,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"))
}

/// Waits until `condition` holds.
pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    eventually(what, async || condition().await.then_some(())).await;
}

/// A path in the checkout.
pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A file of the specifications and vectors that lie beside the checkout.
pub fn shared_file(path: &str) -> String {
    let path = in_checkout("../shared").join(path);
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
}
