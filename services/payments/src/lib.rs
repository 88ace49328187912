//! Payments: accounts, holds and the double-entry ledger.

mod api;
mod audit;
pub mod domain;
mod expiry;
mod metrics;
mod store;

use quittance_proto::payments::v1::payments_service_server::PaymentsServiceServer;
use quittance_runtime::{
    db::{Database, Location},
    server::{Host, Serving},
    writer,
};
pub use store::SCHEMA;

/// Serves until the host shuts down.
pub fn serve(host: Host, location: Location) -> Serving {
    Box::pin(run(host, location))
}

async fn run(host: Host, location: Location) -> anyhow::Result<()> {
    let database = Database::open(&location, &store::SCHEMA).await?;
    let writer = writer::spawn(database.clone(), store::LedgerStore);
    let health = database.health();
    let service = PaymentsServiceServer::new(api::Api { database: database.clone(), writer: writer.clone() });
    tokio::select! {
        served = host.serve(service, health, async {}) => served,
        never = expiry::run(&database, &writer) => match never {},
    }
}
