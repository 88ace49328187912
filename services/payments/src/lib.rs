//! Payments: accounts, holds and the double-entry ledger.

mod api;
mod audit;
pub mod domain;
mod expiry;
mod metrics;
mod store;
mod stripe;

use std::collections::BTreeMap;

use quittance_formats::Tenant;
use quittance_proto::payments::v1::payments_service_server::PaymentsServiceServer;
use quittance_runtime::{
    db::{Database, Location},
    server::{Host, Serving},
    writer,
};
pub use store::SCHEMA;
pub use stripe::Settings as StripeSettings;

/// Serves until the host shuts down.
pub fn serve(host: Host, location: Location, stripe: BTreeMap<Tenant, StripeSettings>) -> Serving {
    Box::pin(run(host, location, stripe))
}

async fn run(host: Host, location: Location, stripe: BTreeMap<Tenant, StripeSettings>) -> anyhow::Result<()> {
    let database = Database::open(&location, &store::SCHEMA).await?;
    let writer = writer::spawn(database.clone(), store::LedgerStore);
    let health = database.health();
    let mut card_workers = stripe::start(&stripe, &database, &writer)?;
    let card_tenants = stripe.into_keys().collect();
    let api = api::Api { database: database.clone(), writer: writer.clone(), card_tenants };
    let service = PaymentsServiceServer::new(api);
    tokio::select! {
        served = host.serve(service, health, async {}) => served,
        never = expiry::run(&database, &writer) => match never {},
        Some(panicked) = card_workers.join_next() => match panicked? {},
    }
}
