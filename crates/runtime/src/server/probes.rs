//! The standard gRPC health service, as clients and orchestrators ask it.

use tokio::sync::watch;
use tonic_health::{ServingStatus, server::HealthReporter};

/// The name that is serving for as long as the process answers, whatever it depends on.
const LIVENESS: &str = "liveness";

/// Whether a service can do its work, as it changes.
pub type Health = watch::Receiver<bool>;

/// The health of a service that depends on nothing.
pub fn always_healthy() -> Health {
    watch::channel(true).1
}

pub(super) struct Reporter {
    pub statuses: HealthReporter,
    pub service: &'static str,
}

impl Reporter {
    pub async fn follow(&self, mut health: Health) {
        self.statuses.set_service_status(LIVENESS, ServingStatus::Serving).await;
        loop {
            let is_healthy = *health.borrow_and_update();
            self.report(is_healthy).await;
            if health.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    pub async fn report(&self, is_serving: bool) {
        let status = if is_serving { ServingStatus::Serving } else { ServingStatus::NotServing };
        for name in ["", self.service] {
            self.statuses.set_service_status(name, status).await;
        }
    }
}
