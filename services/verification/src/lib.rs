//! Verification: checks deliveries and submissions, and keeps their VerificationRuns. It moves no money.

#![expect(dead_code, reason = "submissions are not served yet")]

mod api;
pub mod domain;
mod error;
mod judge;
pub mod rehearsal;
pub mod sandbox;
mod service;
mod store;

use std::sync::Arc;

use quittance_proto::verification::v1::verification_service_server::VerificationServiceServer;
use quittance_runtime::MAX_INTERNAL_MESSAGE_BYTES;
use quittance_runtime::db::{Database, Location};
use quittance_runtime::server::Host;
use serde::{Deserialize, Serialize};

use crate::service::Service;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The address at which the public reaches this service. If it is set, runs link to their logs.
    pub public_url: Option<String>,
}

/// Serves until the host shuts down.
pub async fn serve(host: Host, location: &Location, settings: Settings) -> anyhow::Result<()> {
    let database = Database::open(location, &store::SCHEMA).await?;
    let health = database.health();
    let service = Arc::new(Service::start(database, settings).await?);
    let api = VerificationServiceServer::new(api::Api(service))
        .max_decoding_message_size(MAX_INTERNAL_MESSAGE_BYTES);
    host.serve(api, health, async {}).await
}
