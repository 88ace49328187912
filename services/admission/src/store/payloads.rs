//! Arguments and outputs, and their deletion.

use std::{sync::atomic::Ordering::SeqCst, time::Duration};

use quittance_formats::{AccountId, OperationId, Tenant, json::Canonical};
use quittance_runtime::{
    db::{DbError, Query, Table},
    page::Page,
};

use super::Store;
use crate::domain::PayloadKind;

pub(super) const PAYLOADS: Table =
    Table { name: "payloads", key: &["operation_id", "kind"], fixed: &["tenant", "content"], mutable: &[] };

/// A deletion goes in transactions of about this much, so that calls are committed in between.
const BYTES_PER_DELETION: i64 = 8 << 20;
const ROWS_PER_ROUND: i64 = 1024;

/// An operation, and how many bytes of payload it has.
type Weight = (OperationId, i64);

pub struct Erasure {
    /// How many operations had a payload.
    pub erased: usize,
    pub open: usize,
    pub next_page_token: String,
}

impl Store {
    /// Absent once it has been deleted. The caller has checked who may read it.
    pub async fn payload(&self, id: OperationId, kind: PayloadKind) -> Result<Option<Canonical>, DbError> {
        let query = Query::new("SELECT content FROM payloads WHERE operation_id = ? AND kind = ?");
        Ok(self.database.fetch_optional(query.bind(id).bind(kind as i64)).await?.map(|(content,)| content))
    }

    /// Deletes the payloads of operations that ended more than `retention` ago. Returns whether there may have been any.
    pub async fn delete_expired(&self, retention: Duration) -> Result<bool, DbError> {
        let cutoff = quittance_runtime::now() - retention;
        loop {
            // An operation begins before it ends, so the bound on its id keeps the scan to old rows.
            let query = Query::new(
                "SELECT operation_id, CAST(LENGTH(content) AS BIGINT) FROM payloads
                 WHERE operation_id < ?
                   AND (SELECT ended_at FROM operations WHERE tenant = payloads.tenant AND id = operation_id) <= ?
                 ORDER BY operation_id LIMIT ?",
            );
            let query = query.bind(OperationId::first_at(cutoff)).bind(cutoff).bind(ROWS_PER_ROUND);
            let expired: Vec<Weight> = self.database.fetch(query.scan()).await?;
            if expired.is_empty() {
                return self.scrub().await;
            }
            self.delete_payloads(&expired).await?;
        }
    }

    /// Deletes the payloads of those that have ended, in one page of a payer's operations.
    pub async fn erase(
        &self,
        tenant: &Tenant,
        payer: &AccountId,
        page: &Page<OperationId>,
    ) -> Result<Erasure, DbError> {
        let query = Query::new(
            "SELECT id, ended_at,
                    (SELECT CAST(SUM(LENGTH(content)) AS BIGINT) FROM payloads WHERE operation_id = id)
             FROM operations WHERE tenant = ? AND payer = ?",
        );
        let query = query.bind(tenant).bind(payer).and("id > ?", page.after).then("ORDER BY id LIMIT ?");
        let mut rows: Vec<(OperationId, Option<i64>, Option<i64>)> =
            self.database.fetch(query.bind(page.limit())).await?;
        let next_page_token = page.finish(&mut rows, |(id, ..)| *id);

        let ended = rows.iter().filter_map(|(id, ended_at, bytes)| Some((*id, ended_at.and(*bytes)?)));
        let ended: Vec<Weight> = ended.collect();
        self.delete_payloads(&ended).await?;
        if next_page_token.is_empty() {
            self.scrub().await?;
        }
        let open = rows.iter().filter(|(_, ended_at, _)| ended_at.is_none()).count();
        Ok(Erasure { erased: ended.len(), open, next_page_token })
    }

    async fn delete_payloads(&self, operations: &[Weight]) -> Result<(), DbError> {
        let mut bytes = 0;
        let groups = operations.split_inclusive(|(_, size)| {
            bytes = if bytes >= BYTES_PER_DELETION { *size } else { bytes + size };
            bytes >= BYTES_PER_DELETION
        });
        for group in groups.collect::<Vec<_>>() {
            let mut transaction = self.database.begin().await?;
            let ids = group.iter().map(|(id, _)| (*id,)).collect();
            transaction.delete((PAYLOADS.name, &["operation_id"]), ids).await?;
            // Counted while the transaction has the writer's turn, so a scrub that sees it comes after it.
            self.deletions.fetch_add(1, SeqCst);
            transaction.commit().await?;
        }
        Ok(())
    }

    /// Returns whether there were deletions to scrub.
    async fn scrub(&self) -> Result<bool, DbError> {
        let mut scrubbed = self.scrubbed.lock().await;
        let deletions = Some(self.deletions.load(SeqCst));
        let is_due = *scrubbed != deletions;
        if is_due {
            self.database.scrub_if_cheap(PAYLOADS.name).await?;
            *scrubbed = deletions;
        }
        Ok(is_due)
    }
}
