//! The two things that can happen to a finished run: revocation, and the redaction of a log.

use quittance_formats::{RunId, Tenant};
use quittance_runtime::db::{Body, DbError, Query};

use super::Store;
use super::notices::NOTICES;
use super::rows::{containing, record, select_records};
use crate::domain::ids::ImplementationId;
use crate::domain::problem::Implementation;
use crate::domain::run::{Redaction, Revocation, Run};

impl Store {
    /// Leaves a run that is already revoked as it is.
    pub async fn revoke_run(
        &self,
        tenant: &Tenant,
        run: &Run,
        revocation: &Revocation,
    ) -> Result<(), DbError> {
        let mut transaction = self.database.begin().await?;
        let revoke = |table| {
            let update = Query::new(table)
                .then("SET revocation = ? WHERE tenant = ? AND id = ? AND revocation IS NULL");
            update.bind(Body(revocation)).bind(tenant).bind(run.id).then("RETURNING id")
        };
        let operation = if transaction.fetch::<(RunId,)>(revoke("UPDATE deliveries")).await?.is_empty() {
            let revoked = transaction.fetch::<(RunId,)>(revoke("UPDATE runs")).await?;
            revoked.first().and(run.sale.as_ref()).map(|sale| sale.operation)
        } else {
            Some(run.id.derive())
        };
        let notice = operation.map(|operation| (tenant, run.id, operation, transaction.now()));
        transaction.upsert(&NOTICES, Vec::from_iter(notice)).await?;
        transaction.commit().await
    }

    /// Returns the implementation's first revocation, and how many runs this call revoked.
    pub async fn revoke_implementation(
        &self,
        tenant: &Tenant,
        id: ImplementationId,
        revocation: Revocation,
    ) -> Result<(Revocation, i64), DbError> {
        let mut transaction = self.database.begin().await?;
        let lock = Query::new("SELECT body FROM implementations WHERE tenant = ? AND id = ? FOR UPDATE");
        let locked: Option<(Body<Implementation>,)> =
            transaction.fetch(lock.bind(tenant).bind(id)).await?.pop();
        let (Body(mut implementation),) =
            locked.ok_or_else(|| DbError::rejected(format_args!("{id} is gone")))?;
        if let Some(first) = implementation.revocation {
            transaction.roll_back().await?;
            return Ok((first, 0));
        }
        implementation.revocation = Some(revocation.clone());
        let update = Query::new("UPDATE implementations SET body = ? WHERE tenant = ? AND id = ?");
        transaction.execute(update.bind(Body(&implementation)).bind(tenant).bind(id)).await?;

        let its_runs = |query: Query| {
            query
                .then("WHERE tenant = ? AND status = 2 AND revocation IS NULL AND implementations LIKE ?")
                .bind(tenant)
                .bind(containing(id))
                .then("AND revision_id IN (SELECT id FROM revisions WHERE tenant = ? AND contract_id = ?)")
                .bind(tenant)
                .bind(implementation.contract_id)
        };
        let count = transaction.fetch(its_runs("SELECT COUNT(*) FROM runs".into())).await?.pop();
        let notify = its_runs("INSERT INTO notices SELECT tenant, id, operation_id, NOW_MS FROM runs".into());
        transaction.execute(notify.then("AND operation_id IS NOT NULL ON CONFLICT DO NOTHING")).await?;
        transaction
            .execute(its_runs(Query::new("UPDATE runs SET revocation = ?").bind(Body(&revocation))))
            .await?;
        transaction.commit().await?;
        Ok((revocation, count.map_or(0, |(count,)| count)))
    }

    /// Returns only once the bytes are gone from the database's files. A repeat erases again.
    pub async fn redact(&self, tenant: &Tenant, id: RunId, redaction: &Redaction) -> Result<(), DbError> {
        let mut transaction = self.database.begin().await?;
        let lock = select_records().then("WHERE tenant = ? AND id = ? FOR UPDATE").bind(tenant).bind(id);
        let locked = transaction.fetch(lock).await?.pop().map(record).transpose()?;
        if locked.is_some_and(|record| record.redaction(&redaction.stage_key).is_none()) {
            let line = serde_json::to_string(redaction).map_err(DbError::rejected)? + "\n";
            let append =
                Query::new("UPDATE runs SET redactions = redactions || ? WHERE tenant = ? AND id = ?");
            transaction.execute(append.bind(line).bind(tenant).bind(id)).await?;
            let delete = Query::new("DELETE FROM logs WHERE tenant = ? AND run_id = ? AND stage_key = ?");
            transaction.execute(delete.bind(tenant).bind(id).bind(&redaction.stage_key)).await?;
        }
        transaction.commit().await?;
        self.database.scrub("logs").await
    }
}
