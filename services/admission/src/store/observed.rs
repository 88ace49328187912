//! What only telemetry reads and writes.

use quittance_formats::OperationId;
use quittance_runtime::db::{DbError, Query};

use super::Store;
use crate::domain::{BOUNTY_SELLER, OperationKey};

/// The open operations that are in one state.
pub struct Backlog {
    pub state: i64,
    pub open: i64,
    pub stuck: i64,
    /// Bounties and calls that wait for a delivery are meant to stay open, and are left out.
    pub oldest: Option<OperationId>,
}

impl Store {
    pub async fn backlog(&self) -> Result<Vec<Backlog>, DbError> {
        let query = "SELECT state, COUNT(*), COUNT(NULLIF(stuck, 0)),
                MIN(CASE WHEN seller <> ? AND awaits_delivery = 0 THEN id END)
            FROM operations WHERE due_at >= 0 GROUP BY state";
        let rows = self.database.fetch(Query::new(query).bind(BOUNTY_SELLER)).await?;
        Ok(rows
            .into_iter()
            .map(|(state, open, stuck, oldest)| Backlog { state, open, stuck, oldest })
            .collect())
    }

    pub async fn keep_trace(&self, (tenant, id): &OperationKey, traceparent: &str) -> Result<(), DbError> {
        let query = Query::new("UPDATE operations SET traceparent = ? WHERE tenant = ? AND id = ?");
        self.database.execute(query.bind(traceparent).bind(tenant).bind(id)).await
    }

    pub async fn kept_trace(&self, (tenant, id): &OperationKey) -> Result<Option<String>, DbError> {
        let query = Query::new("SELECT traceparent FROM operations WHERE tenant = ? AND id = ?");
        let row = self.database.fetch_optional(query.bind(tenant).bind(id)).await?;
        Ok(row.and_then(|(traceparent,)| traceparent))
    }
}
