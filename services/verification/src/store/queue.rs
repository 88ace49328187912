//! The durable queue of open runs: claiming those that are due, and recording what happens to them.
//!
//! Both lock their runs and then their contracts' implementations. Revocation takes the same lock, so
//! a run either finishes first and is revoked with the rest, or finishes later and sees the revocation.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use quittance_formats::{RunId, Tenant, UserId};
use quittance_runtime::db::{Body, DbError, Query, Table, Transaction};
use quittance_runtime::writer;

use super::Store;
use super::catalog::{Catalog, insert_blob};
use super::rows::{RUNS, RunRow};
use super::submissions::SUBMISSIONS;
use crate::domain::Refusal;
use crate::domain::execution::Report;
use crate::domain::ids::{ContractId, Key};
use crate::domain::problem::{Implementation, Revision};
use crate::domain::review::Opinion;
use crate::domain::run::Run;
use crate::domain::step::{Attestation, Context, Host, Lease};
use crate::domain::submission::Submission;

const LOGS: Table =
    Table { name: "logs", key: &["tenant", "run_id", "stage_key"], fixed: &["content"], mutable: &[] };

/// A run that a claim has just moved. If it has a lease, its last stage is the claimant's to execute.
pub struct Job {
    pub tenant: Tenant,
    pub revision: Arc<Revision>,
    pub run: Run,
    pub summary_md: String,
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
        let due = Query::new(
            "SELECT tenant, body FROM runs WHERE due_at <= ? ORDER BY due_at LIMIT ? FOR UPDATE SKIP LOCKED",
        );
        let due: Vec<(Tenant, Body<Run>)> =
            transaction.fetch(due.bind(now).bind(i64::try_from(limit).unwrap_or(1))).await?;
        let keys = due.iter().map(|(tenant, Body(run))| (tenant, run.submission_id)).collect();
        let submissions: Vec<(Body<Submission>,)> =
            transaction.look_up(SUBMISSIONS.by_key(), "body", keys).await?;
        let submissions: HashMap<_, _> =
            submissions.into_iter().map(|(Body(each),)| (each.id, each)).collect();
        let contracts = due.iter().map(|(tenant, Body(run))| (tenant, run.contract_id)).collect();
        let implementations = Implementations::lock(transaction, contracts).await?;

        let mut jobs = Vec::with_capacity(due.len());
        for (tenant, Body(mut run)) in due {
            let revision = self.catalog.revision(&tenant, run.attempt.revision_id).await?;
            let (Some(revision), Some(submission)) = (revision, submissions.get(&run.submission_id)) else {
                return Err(DbError::rejected(format_args!(
                    "{} has lost its revision or submission",
                    run.id
                )));
            };
            run.advance(
                implementations.context(&revision, transaction),
                self.host,
                submission.withdrawn_at.is_some(),
            );
            jobs.push(Job { tenant, revision, run, summary_md: submission.summary_md.clone() });
        }
        let rows = jobs.iter().map(|job| RunRow::new(&job.tenant, &job.revision, &job.run, now, self.lease));
        transaction.upsert(&RUNS, rows.collect()).await?;
        Ok(jobs)
    }
}

impl Store {
    /// Asks without taking the write lock, since the answer is nearly always no.
    pub async fn has_due_runs(&self) -> Result<bool, DbError> {
        let query = Query::new("SELECT due_at FROM runs WHERE due_at <= NOW_MS ORDER BY due_at LIMIT 1");
        Ok(self.database.fetch_optional::<(i64,)>(query).await?.is_some())
    }
}

pub struct Change {
    pub tenant: Tenant,
    pub run_id: RunId,
    pub revision: Arc<Revision>,
    pub event: Event,
}

pub enum Event {
    Renewed(Lease),
    Executed(Lease, Report),
    Responded(Key, UserId, Opinion),
    /// With the attested document, if there is one.
    Attested(Key, Attestation, Option<Bytes>),
}

pub struct Changes {
    pub lease: Duration,
}

impl writer::Store for Changes {
    type Command = Change;
    /// The run as the event left it.
    type Outcome = Result<Run, Refusal>;

    fn bytes(change: &Change) -> usize {
        match &change.event {
            Event::Executed(_, report) => report.log.bytes.len(),
            Event::Attested(_, _, Some(document)) => document.len(),
            _ => 0,
        }
    }

    async fn apply(
        &self,
        transaction: &mut Transaction,
        changes: &[Change],
    ) -> Result<Vec<Self::Outcome>, DbError> {
        let keys = changes.iter().map(|change| (&change.tenant, change.run_id)).collect();
        let runs: Vec<(Body<Run>,)> = transaction.lock(RUNS.by_key(), "body", keys).await?;
        let mut runs: HashMap<_, _> = runs.into_iter().map(|(Body(run),)| (run.id, run)).collect();
        let contracts = changes.iter().map(|change| (&change.tenant, change.revision.contract.id)).collect();
        let implementations = Implementations::lock(transaction, contracts).await?;

        let (mut changed, mut logs, mut outcomes) = (BTreeMap::new(), Vec::new(), Vec::new());
        for change @ Change { tenant, run_id, revision, event } in changes {
            let run =
                runs.get_mut(run_id).ok_or_else(|| DbError::rejected(format_args!("{run_id} is gone")))?;
            let context = implementations.context(revision, transaction);
            let is_new = match event {
                Event::Renewed(lease) => Ok(run.lease() == Some(*lease)),
                Event::Executed(lease, _) if run.lease() != Some(*lease) => Ok(false),
                Event::Executed(_, report) => {
                    run.executed(context, report);
                    let stage = &context.terms.stages[run.reached - 1].key;
                    logs.extend((!report.log.is_silent()).then_some((
                        tenant,
                        run_id,
                        stage.clone(),
                        &report.log.bytes,
                    )));
                    Ok(true)
                }
                Event::Responded(stage, reviewer, opinion) => {
                    run.respond(context, stage, reviewer.clone(), opinion.clone())
                }
                Event::Attested(stage, attestation, document) => {
                    let is_new = run.attest(context, stage, attestation.clone());
                    if let (Ok(true), Some(hash), Some(document)) =
                        (is_new, attestation.attested.document, document)
                    {
                        insert_blob(transaction, tenant, hash, document).await?;
                    }
                    is_new
                }
            };
            if is_new == Ok(true) {
                changed.insert(run_id, change);
            }
            outcomes.push(is_new.map(|_| run.clone()));
        }
        let now = transaction.now();
        let rows = changed
            .iter()
            .map(|(id, change)| RunRow::new(&change.tenant, &change.revision, &runs[id], now, self.lease));
        transaction.upsert(&RUNS, rows.collect()).await?;
        transaction.insert(&LOGS, logs).await?;
        Ok(outcomes)
    }
}

struct Implementations(HashMap<ContractId, Vec<Implementation>>);

impl Implementations {
    async fn lock(
        transaction: &mut Transaction,
        contracts: Vec<(&Tenant, ContractId)>,
    ) -> Result<Self, DbError> {
        let by_contract = ("implementations", &["tenant", "contract_id"][..]);
        let mut grouped = HashMap::<_, Vec<_>>::new();
        for (Body(each),) in
            transaction.lock::<(Body<Implementation>,)>(by_contract, "body", contracts).await?
        {
            grouped.entry(each.contract_id).or_default().push(each);
        }
        Ok(Self(grouped))
    }

    fn context<'a>(&'a self, revision: &'a Revision, transaction: &Transaction) -> Context<'a> {
        let implementations = self.0.get(&revision.contract.id).map_or(&[][..], Vec::as_slice);
        Context { terms: &revision.contract.terms, implementations, now: transaction.now() }
    }
}
