//! Records what workers, reviewers and attesters report.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use quittance_formats::{RunId, Tenant, UserId};
use quittance_runtime::db::{Body, DbError, Table, Transaction};
use quittance_runtime::writer;

use super::Implementations;
use crate::domain::Refusal;
use crate::domain::execution::Report;
use crate::domain::ids::Key;
use crate::domain::problem::Revision;
use crate::domain::review::Opinion;
use crate::domain::run::Run;
use crate::domain::step::{Attestation, Lease};
use crate::store::catalog::insert_blob;
use crate::store::rows::{RUNS, RunRow, update};

const LOGS: Table =
    Table { name: "logs", key: &["tenant", "run_id", "stage_key"], fixed: &["content"], mutable: &[] };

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

    const NAME: &'static str = "verification.changes";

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
        update(transaction, rows.collect()).await?;
        transaction.insert(&LOGS, logs).await?;
        Ok(outcomes)
    }
}
