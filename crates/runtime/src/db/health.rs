//! Notices when the database fails, and when it is back.

use std::{sync::Weak, time::Duration};

use super::{Database, DbError, Query, Shared, driver::Driver};
use crate::server::Health;

const INTERVAL: Duration = Duration::from_millis(500);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// A disk with less room than this still counts as full.
const PROBE_BYTES: usize = 1 << 20;

impl Database {
    pub fn health(&self) -> Health {
        self.0.healthy.subscribe()
    }

    pub(crate) fn note_failure(&self, error: &DbError) {
        if matches!(error, DbError::Unavailable(_) | DbError::Full(_)) && self.0.healthy.send_replace(false) {
            tracing::error!(%error, "not serving until the database takes writes again");
        }
    }

    /// A read shows that a healthy database is still there. Only a write shows that a failed one is back.
    async fn probe(&self, is_healthy: bool) -> Result<(), DbError> {
        if is_healthy {
            return self.fetch::<(i64,)>(Query::new("SELECT COUNT(*) FROM write_probe")).await.map(drop);
        }
        let filler: Vec<u8> = rand::random_iter().take(PROBE_BYTES).collect();
        self.execute(Query::new("INSERT INTO write_probe VALUES (?)").bind(filler)).await?;
        self.execute("DELETE FROM write_probe".into()).await
    }
}

pub(super) async fn monitor(shared: Weak<Shared>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Some(database) = shared.upgrade().map(Database) else { return };
        if let Driver::Postgres(postgres) = &database.0.driver {
            postgres.follow_certificates();
        }
        let was_healthy = *database.0.healthy.borrow();
        match tokio::time::timeout(PROBE_TIMEOUT, database.probe(was_healthy)).await {
            Ok(Ok(())) if was_healthy => {}
            Ok(Ok(())) => {
                database.0.healthy.send_replace(true);
                tracing::info!("the database is back");
            }
            Ok(Err(error)) => database.note_failure(&error),
            Err(_) => database.note_failure(&DbError::Unavailable("it did not answer in time".into())),
        }
    }
}
