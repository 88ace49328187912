//! Verification: checks deliveries and submissions, and keeps their VerificationRuns. It moves no money.

mod api;
pub mod domain;
mod error;
mod judge;
mod metrics;
mod pool;
pub mod rehearsal;
pub mod sandbox;
mod service;
mod store;
mod view;
mod watchers;
mod web;
mod worker;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use quittance_proto::verification::v1::verification_service_server::VerificationServiceServer;
use quittance_runtime::MAX_INTERNAL_MESSAGE_BYTES;
use quittance_runtime::db::{Database, Location};
use quittance_runtime::server::{Host, Serving};
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::service::Service;
pub use crate::store::SCHEMA;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The address at which the public reaches this service. If it is set, runs link to their logs.
    pub public_url: Option<Url>,
    /// How many sandbox stages execute at once. By default, one for each core.
    pub workers: Option<NonZeroUsize>,
    /// How long after its worker falls silent a stage is executed again.
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { public_url: None, workers: None, lease: Duration::from_secs(5) }
    }
}

/// Serves until the host shuts down.
pub fn serve(host: Host, location: Location, settings: Settings) -> Serving {
    Box::pin(run(host, location, settings))
}

async fn run(host: Host, location: Location, settings: Settings) -> anyhow::Result<()> {
    anyhow::ensure!(
        settings.lease >= Duration::from_millis(100),
        "the verification `lease` must be at least 100ms"
    );
    let database = Database::open(&location, &store::SCHEMA).await?;
    let health = database.health();
    let _gauges = AbortOnDropHandle::new(tokio::spawn(metrics::watch_runs(database.clone())));
    let service = Arc::new(Service::open(database, settings).await?);
    let workers = AbortOnDropHandle::new(tokio::spawn(worker::run(service.clone(), host.shutdown.clone())));
    let pages = web::pages(service.clone(), host.principals.clone());
    let api = VerificationServiceServer::new(api::Api(service))
        .max_decoding_message_size(MAX_INTERNAL_MESSAGE_BYTES);
    host.serve_with_pages(api, Some(pages), health, async { drop(workers.await) }).await
}
