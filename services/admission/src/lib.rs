//! Admission: admits paid calls, and drives each to its receipt.

pub mod domain;

mod api;
mod dispatch;
mod driver;
mod gate;
mod grants;
mod metrics;
mod peers;
mod reconciler;
mod revocations;
mod settings;
mod store;
mod timeline;
mod waiting;
mod watchers;

use std::{sync::Arc, time::Duration};

pub use peers::Peers;
use quittance_runtime::{
    db::Location,
    server::{DRAIN_TIMEOUT, Host, Serving},
};
pub use settings::Settings;
pub use store::SCHEMA;
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};
use tonic::service::LayerExt;
use tower::util::MapResponseLayer;

/// The last part of a drain, in which calls that still wait for a seller are left to a reconciler.
const HANDOVER: Duration = Duration::from_secs(2);

/// The parts of a running admission service.
struct Admission {
    settings: Settings,
    store: store::Store,
    peers: peers::Clients,
    dispatcher: dispatch::Dispatcher,
    gate: gate::Gate,
    grants: grants::Verifier,
    waiting: waiting::Room,
    watchers: watchers::Watchers,
    /// One task for each operation that this process is driving.
    drivers: TaskTracker,
    /// Cancelled when a stopping process can wait for sellers no longer.
    out_of_time: CancellationToken,
}

/// Serves until the host shuts down, and then lets the calls under way finish.
pub fn serve(host: Host, location: Location, settings: Settings, peers: Peers) -> Serving {
    Box::pin(run(host, location, settings, peers))
}

async fn run(host: Host, location: Location, settings: Settings, peers: Peers) -> anyhow::Result<()> {
    settings.check()?;
    let admission = Arc::new(Admission {
        store: store::Store::open(&location).await?,
        peers: peers::Clients::new(peers),
        dispatcher: dispatch::Dispatcher::new(&settings)?,
        gate: gate::Gate::new(&settings, host.shutdown.clone()),
        grants: grants::Verifier::default(),
        waiting: waiting::Room::default(),
        watchers: watchers::Watchers::new(&host),
        drivers: TaskTracker::new(),
        out_of_time: CancellationToken::new(),
        settings,
    });
    let upkeep = host.shutdown.clone().run_until_cancelled_owned(reconciler::run(admission.clone()));
    let _upkeep = AbortOnDropHandle::new(tokio::spawn(upkeep));

    let service = api::Door::new(admission.clone());
    let service = MapResponseLayer::new(api::outputs::keep_room_until_sent).named_layer(service);
    let service = api::flood::Floodgate::new(admission.clone(), service);
    let drained = async {
        admission.drivers.close();
        let _ = tokio::time::timeout(DRAIN_TIMEOUT - HANDOVER, admission.drivers.wait()).await;
        admission.out_of_time.cancel();
        admission.drivers.wait().await;
        admission.waiting.close();
    };
    host.serve(service, admission.store.health(), drained).await
}
