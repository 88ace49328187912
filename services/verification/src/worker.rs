//! Takes due runs from the queue in the database, and executes their sandbox stages under a lease.

use std::sync::Arc;
use std::time::Duration;

use quittance_formats::Digest;
use quittance_runtime::db::DbError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::domain::contract::{Method, Verifier};
use crate::domain::execution::Report;
use crate::domain::run::StageResult;
use crate::domain::step::withdrawn;
use crate::domain::submission::Answer;
use crate::judge::{Blobs, Judge};
use crate::service::Service;
use crate::store::{Change, Event, Job};

/// A thread has this many stages claimed for it, so that it does not idle while a claim commits.
/// With many more, one replica would hoard what others could run.
const CLAIMS_PER_THREAD: usize = 16;
/// How soon a replica notices a deadline, a lost lease, or a run that another one queued.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Works until `shutdown`, and then finishes the stages that it has claimed.
pub async fn run(service: Arc<Service>, shutdown: CancellationToken) {
    let slots = Arc::new(Semaphore::new(service.pool.threads * CLAIMS_PER_THREAD));
    let mut stages = JoinSet::new();
    while let Some(Ok(mut free)) = shutdown.run_until_cancelled(slots.clone().acquire_owned()).await {
        free.merge(take_all(&slots));
        let limit = free.num_permits();
        let claimed = match service.store.claims.submit(limit).await {
            Ok(claimed) => claimed,
            Err(error) => {
                tracing::warn!(%error, "cannot claim runs");
                shutdown.run_until_cancelled(tokio::time::sleep(RETRY_DELAY)).await;
                continue;
            }
        };
        let is_drained = claimed.len() < limit;
        for job in claimed {
            service.announce(&job.run);
            if let (Some(_), Some(slot)) = (job.run.lease(), free.split(1)) {
                stages.spawn(work(service.clone(), job, slot));
            }
        }
        drop(free);
        while stages.try_join_next().is_some() {}
        if is_drained {
            shutdown.run_until_cancelled(until_due(&service)).await;
        }
    }
    while stages.join_next().await.is_some() {}
}

fn take_all(slots: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    let available = u32::try_from(slots.available_permits()).unwrap_or(0);
    slots.clone().try_acquire_many_owned(available).expect("only the dispatcher takes slots")
}

async fn until_due(service: &Service) {
    while tokio::time::timeout(POLL_INTERVAL, service.ready.notified()).await.is_err()
        && !service.store.has_due_runs().await.unwrap_or(false)
    {}
}

/// If the database fails meanwhile, the lease runs out and the stage is executed again.
async fn work(service: Arc<Service>, job: Job, slot: OwnedSemaphorePermit) {
    let Some(lease) = job.run.lease() else { return };
    let change = |event| Change {
        tenant: job.tenant.clone(),
        run_id: job.run.id,
        revision: job.revision.clone(),
        event,
    };
    let until_lease_is_lost = async {
        loop {
            tokio::time::sleep(service.settings.lease / 4).await;
            if service.change(change(Event::Renewed(lease))).await.is_ok_and(|run| run.lease() != Some(lease))
            {
                return;
            }
        }
    };
    let executed = tokio::select! {
        executed = execute(&service, &job) => executed,
        () = until_lease_is_lost => return,
    };
    drop(slot);
    let report = match executed {
        Ok(report) => Report { evidence: Default::default(), ..report },
        Err(error @ DbError::Rejected(_)) => {
            tracing::error!(run = %job.run.id, %error, "cannot read a stage's input");
            Report::failure("a stored input is damaged")
        }
        Err(error) => return tracing::warn!(run = %job.run.id, %error, "cannot read a stage's input"),
    };
    crate::metrics::record_stage(&report);
    if let Err(error) = service.change(change(Event::Executed(lease, report))).await {
        tracing::warn!(run = %job.run.id, %error, "cannot record a stage");
    }
}

async fn execute(service: &Service, job: &Job) -> Result<Report, DbError> {
    let Job { tenant, revision, run, summary_md, artifacts } = job;
    let stage = run.reached - 1;
    let (Method::Sandbox(verifier), Some(sandboxed)) =
        (&revision.contract.terms.stages[stage].method, run.stages.last().and_then(StageResult::sandboxed))
    else {
        return Err(DbError::rejected("the leased stage is not a sandbox stage"));
    };
    let (artifacts, _loaded) = match artifacts {
        Some(artifacts) => (artifacts.clone(), None),
        None => {
            let loaded = service.loaded_submissions.acquire().await.ok();
            (service.store.artifacts(tenant, run.submission_id, None).await?, loaded)
        }
    };
    if artifacts.is_empty() && !run.artifacts.is_empty() {
        return Ok(Report::new(withdrawn(), None));
    }
    let answer = Answer { summary_md: summary_md.clone(), artifacts };
    let problem_files = service.store.catalog.input_files(tenant, revision, stage).await?;

    let content_hash = sandboxed.content_hash;
    let (judge, source) = match (verifier, service.compiler.compiled(tenant.as_str(), content_hash)) {
        (Verifier::Module(limits), Some(program)) => (Some(Judge::Module(program, *limits)), Blobs::new()),
        (Verifier::Module(_), None) => (None, service.store.catalog.blobs(tenant, [content_hash]).await?),
        (Verifier::Builtin(_), _) => (None, Blobs::new()),
    };
    let (compiler, verifier) = (service.compiler.clone(), verifier.clone());
    let (tenant, revision, recorded) = (tenant.clone(), revision.clone(), run.artifacts.clone());
    let executed = service.pool.run(move || {
        let hash = |role| answer.artifacts.get(role).map(Digest::of);
        if recorded.iter().any(|artifact| hash(&artifact.role) != Some(artifact.content_hash)) {
            return Err(DbError::rejected("an artifact does not have its recorded hash"));
        }
        let prepare = || compiler.prepare(tenant.as_str(), &verifier, content_hash, &source);
        let judge = judge.map_or_else(prepare, Ok).map_err(DbError::rejected)?;
        let terms = &revision.contract.terms;
        let mut input = answer.files(&terms.requirements);
        input.extend(problem_files.iter().map(|(path, bytes)| (path.clone(), bytes.clone())));
        Ok(judge.run(&input, terms.scale_of(&terms.stages[stage].key)))
    });
    executed.await.unwrap_or_else(|_| Ok(Report::failure("the sandbox panicked")))
}
