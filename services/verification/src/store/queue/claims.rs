//! Moves the runs that are due, and leases their sandbox stages.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use quittance_formats::{RunId, Tenant};
use quittance_runtime::db::{Body, DbError, Query, Transaction};
use quittance_runtime::writer;

use super::Implementations;
use crate::domain::ids::{Key, SubmissionId};
use crate::domain::problem::Revision;
use crate::domain::run::Run;
use crate::domain::step::Host;
use crate::domain::submission::Submission;
use crate::store::Store;
use crate::store::catalog::Catalog;
use crate::store::rows::{RunRow, update};
use crate::store::submissions::{ARTIFACTS_OF_SUBMISSION, SUBMISSIONS};

const SMALL_SUBMISSION_BYTES: u64 = 64 << 10;

/// A run that a claim has just moved. If it has a lease, its last stage is the claimant's to execute.
pub struct Job {
    pub tenant: Tenant,
    pub revision: Arc<Revision>,
    pub run: Run,
    pub summary_md: String,
    /// Small artifacts come with the claim, in one query for all its runs.
    pub artifacts: Option<BTreeMap<Key, Bytes>>,
}

pub struct Claims {
    pub catalog: Catalog,
    pub host: Host,
    pub lease: Duration,
}

impl writer::Store for Claims {
    /// The most runs to claim.
    type Command = usize;
    type Outcome = Vec<Job>;

    const NAME: &'static str = "verification.claims";

    async fn apply(&self, transaction: &mut Transaction, limits: &[usize]) -> Result<Vec<Vec<Job>>, DbError> {
        let mut claimed = Vec::new();
        for limit in limits {
            claimed.push(self.claim(transaction, *limit).await?);
        }
        Ok(claimed)
    }
}

impl Claims {
    async fn claim(&self, transaction: &mut Transaction, limit: usize) -> Result<Vec<Job>, DbError> {
        let now = transaction.now();
        let query =
            Query::new("SELECT tenant, id, body FROM runs WHERE due_at <= ? ORDER BY due_at").bind(now);
        let query = query.then("LIMIT ? FOR UPDATE SKIP LOCKED").bind(i64::try_from(limit).unwrap_or(1));
        let mut due = Vec::new();
        for (tenant, id, body) in transaction.fetch::<(Tenant, RunId, Vec<u8>)>(query).await? {
            match Body::<Run>::decode(body) {
                Ok(run) => due.push((tenant, run)),
                Err(error) => set_aside(transaction, &tenant, id, &error).await?,
            }
        }
        let keys = due.iter().map(|(tenant, run)| (tenant, run.submission_id)).collect();
        let submissions: Vec<(Vec<u8>,)> = transaction.look_up(SUBMISSIONS.by_key(), "body", keys).await?;
        let submissions = submissions.into_iter().flat_map(|(body,)| Body::<Submission>::decode(body));
        let submissions: HashMap<_, _> = submissions.map(|submission| (submission.id, submission)).collect();
        let contracts = due.iter().map(|(tenant, run)| (tenant, run.contract_id)).collect();
        let implementations = Implementations::lock(transaction, contracts).await?;

        let mut jobs = Vec::with_capacity(due.len());
        for (tenant, mut run) in due {
            let revision = match self.catalog.revision(&tenant, run.attempt.revision_id).await {
                Err(DbError::Rejected(_)) => None,
                found => found?,
            };
            let (Some(revision), Some(submission)) = (revision, submissions.get(&run.submission_id)) else {
                set_aside(
                    transaction,
                    &tenant,
                    run.id,
                    &DbError::rejected("its revision or submission is unreadable"),
                )
                .await?;
                continue;
            };
            run.advance(
                implementations.context(&revision, transaction),
                self.host,
                submission.withdrawn_at.is_some(),
            );
            jobs.push(Job {
                tenant,
                revision,
                run,
                summary_md: submission.summary_md.clone(),
                artifacts: None,
            });
        }
        load_small_artifacts(transaction, &mut jobs).await?;
        let rows = jobs.iter().map(|job| RunRow::new(&job.tenant, &job.revision, &job.run, now, self.lease));
        update(transaction, rows.collect()).await?;
        Ok(jobs)
    }
}

async fn load_small_artifacts(transaction: &mut Transaction, jobs: &mut [Job]) -> Result<(), DbError> {
    let is_small = |Job { run, .. }: &Job| {
        run.lease().is_some()
            && run.artifacts.iter().map(|artifact| artifact.size_bytes).sum::<u64>() <= SMALL_SUBMISSION_BYTES
    };
    let keys =
        jobs.iter().filter(|job| is_small(job)).map(|job| (&job.tenant, job.run.submission_id)).collect();
    let mut found = HashMap::<SubmissionId, BTreeMap<Key, Bytes>>::new();
    let rows: Vec<(_, _, Vec<u8>)> =
        transaction.look_up(ARTIFACTS_OF_SUBMISSION, "submission_id, role, content", keys).await?;
    for (submission, role, content) in rows {
        found.entry(submission).or_default().insert(role, content.into());
    }
    for job in jobs {
        job.artifacts = found.get(&job.run.submission_id).cloned();
    }
    Ok(())
}

/// A damaged row would otherwise stay at the head of the queue, and stop every run behind it.
async fn set_aside(
    transaction: &mut Transaction,
    tenant: &Tenant,
    id: RunId,
    cause: &DbError,
) -> Result<(), DbError> {
    tracing::error!(run = %id, %cause, "cannot advance a run; trying again in a minute");
    let postpone = Query::new("UPDATE runs SET due_at = NOW_MS + 60000 WHERE tenant = ? AND id = ?");
    transaction.execute(postpone.bind(tenant).bind(id)).await
}

impl Store {
    /// Asks without taking the write lock, since the answer is nearly always no.
    pub async fn has_due_runs(&self) -> Result<bool, DbError> {
        let query = Query::new("SELECT due_at FROM runs WHERE due_at <= NOW_MS ORDER BY due_at LIMIT 1");
        Ok(self.database.fetch_optional::<(i64,)>(query).await?.is_some())
    }
}
