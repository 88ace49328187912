//! News of revocations, kept until admission has flagged the operations that they concern.

use quittance_formats::{OperationId, RunId, Tenant};
use quittance_runtime::db::{DbError, Query, Table};

use super::Store;

pub(super) const NOTICES: Table =
    Table { name: "notices", key: &["tenant", "run_id"], fixed: &["operation_id"], mutable: &["due_at"] };

const DUE: &str =
    "SELECT tenant, run_id, operation_id FROM notices WHERE due_at <= NOW_MS ORDER BY due_at LIMIT 256";
const REPEAT_AFTER: std::time::Duration = std::time::Duration::from_secs(5);

pub type Notice = (Tenant, RunId, OperationId);

impl Store {
    /// Forgets the notices that are `done`, and puts off those that it returns.
    pub async fn take_notices(&self, done: Vec<(Tenant, RunId)>) -> Result<Vec<Notice>, DbError> {
        // There is nearly never any news, and finding that out needs no write lock.
        if done.is_empty() && self.database.fetch::<Notice>(DUE.into()).await?.is_empty() {
            return Ok(Vec::new());
        }
        let mut transaction = self.database.begin().await?;
        transaction.delete(NOTICES.by_key(), done).await?;
        let due: Vec<Notice> = transaction.fetch(Query::new(DUE).then("FOR UPDATE SKIP LOCKED")).await?;
        let again_at = transaction.now() + REPEAT_AFTER;
        let rows = due.iter().map(|(tenant, run, operation)| (tenant, run, operation, again_at)).collect();
        transaction.upsert(&NOTICES, rows).await?;
        transaction.commit().await.map(|()| due)
    }
}
