//! Submissions and their artifacts. One transaction stores a submission and queues its run.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use quittance_formats::{RequestId, RunId, Tenant, UserId};
use quittance_runtime::db::{Body, DbError, Query, Table, Transaction};
use quittance_runtime::writer;

use super::Store;
use super::rows::{RUNS, RunRow};
use crate::domain::ids::{AttemptId, Key, RevisionId, SubmissionId};
use crate::domain::problem::Revision;
use crate::domain::run::{Run, Trigger};
use crate::domain::submission::{Attempt, Submission};
use crate::error::{Error, Result};

pub(super) const SUBMISSIONS: Table = Table {
    name: "submissions",
    key: &["tenant", "id"],
    fixed: &["user_id", "request_id", "revision_id", "attempt_id", "ordinal"],
    mutable: &["body"],
};
const ARTIFACTS: Table =
    Table { name: "artifacts", key: &["tenant", "submission_id", "role"], fixed: &["content"], mutable: &[] };
const RERUNS: Table = Table {
    name: "reruns",
    key: &["tenant", "submission_id", "request_id"],
    fixed: &["run_id"],
    mutable: &[],
};

pub struct Submissions;

pub struct NewSubmission {
    pub tenant: Tenant,
    pub request_id: RequestId,
    pub revision: Arc<Revision>,
    pub submission: Submission,
    pub artifacts: BTreeMap<Key, Bytes>,
}

pub enum Submitted {
    New(Run),
    /// The submission that was first made with this request id.
    Repeat(Submission),
}

impl writer::Store for Submissions {
    type Command = NewSubmission;
    type Outcome = Result<Submitted>;

    const NAME: &'static str = "verification.submissions";

    fn bytes(new: &NewSubmission) -> usize {
        new.artifacts.values().map(Bytes::len).sum::<usize>() + new.submission.summary_md.len()
    }

    async fn apply(
        &self,
        transaction: &mut Transaction,
        batch: &[NewSubmission],
    ) -> Result<Vec<Self::Outcome>, DbError> {
        let requests = batch.iter().map(|new| (&new.tenant, &new.submission.attempt.user, &new.request_id));
        let by_request = (SUBMISSIONS.name, &["tenant", "user_id", "request_id"][..]);
        // Counted first: a repeat that another replica commits in between is then found, not refused.
        let mut counts = count_limited(transaction, batch).await?;
        let stored: Vec<(Tenant, RequestId, Body<Submission>)> =
            transaction.look_up(by_request, "tenant, request_id, body", requests.collect()).await?;
        let mut firsts: HashMap<_, _> = stored
            .iter()
            .map(|(tenant, request, Body(first))| ((tenant, &first.attempt.user, request), first))
            .collect();

        let now = transaction.now();
        let (mut submissions, mut artifacts, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
        for NewSubmission { tenant, request_id, revision, submission, artifacts: files } in batch {
            let Submission { id, attempt, .. } = submission;
            if let Some(first) = firsts.get(&(tenant, &attempt.user, request_id)) {
                let changed = first.differs_from(submission).map(Error::ChangedRequest);
                outcomes.push(changed.map_or_else(|| Ok(Submitted::Repeat((*first).clone())), Err));
                continue;
            }
            let ordinal =
                match (revision.edition.max_submissions, counts.get_mut(&(revision.id, &attempt.user))) {
                    (Some(limit), Some(count)) if *count >= limit.into() => {
                        outcomes.push(Err(Error::TooManySubmissions(limit)));
                        continue;
                    }
                    (_, count) => count.map(|count| std::mem::replace(count, *count + 1)),
                };
            firsts.insert((tenant, &attempt.user, request_id), submission);
            submissions.push((
                tenant,
                id,
                &attempt.user,
                request_id,
                revision.id,
                attempt.id(),
                ordinal,
                Body(submission),
            ));
            artifacts.extend(files.iter().map(|(role, content)| (tenant, id, role, &content[..])));
            let run =
                Run::new(submission.first_run(), Trigger::Submission, submission, &revision.contract, now);
            outcomes.push(Ok(Submitted::New(run)));
        }
        let runs = batch.iter().zip(&outcomes).filter_map(|(new, outcome)| match outcome {
            Ok(Submitted::New(run)) => {
                Some(RunRow::new(&new.tenant, &new.revision, run, now, Duration::ZERO))
            }
            _ => None,
        });
        let runs = runs.collect();
        transaction.insert(&SUBMISSIONS, submissions).await?;
        transaction.insert(&ARTIFACTS, artifacts).await?;
        transaction.insert(&RUNS, runs).await?;
        Ok(outcomes)
    }
}

/// How many submissions each user has made to each revision that limits them.
async fn count_limited<'a>(
    transaction: &mut Transaction,
    batch: &'a [NewSubmission],
) -> Result<HashMap<(RevisionId, &'a UserId), i64>, DbError> {
    let mut counts = HashMap::new();
    for NewSubmission { tenant, revision, submission, .. } in batch {
        let Attempt { revision_id, user, .. } = &submission.attempt;
        if let (Some(_), Entry::Vacant(count)) =
            (revision.edition.max_submissions, counts.entry((*revision_id, user)))
        {
            let query =
                Query::new("SELECT COUNT(*) FROM submissions WHERE ordinal IS NOT NULL AND tenant = ?");
            let query =
                query.bind(tenant).and("revision_id = ?", Some(revision_id)).and("user_id = ?", Some(user));
            count.insert(transaction.fetch(query).await?.pop().map_or(0, |(count,)| count));
        }
    }
    Ok(counts)
}

#[derive(serde::Serialize)]
pub struct SubmissionFilter {
    pub revision: Option<RevisionId>,
    pub user: Option<UserId>,
    pub attempt: Option<AttemptId>,
}

impl Store {
    pub async fn submission(&self, tenant: &Tenant, id: SubmissionId) -> Result<Submission> {
        let submission = self.database.records(select(tenant, id)).await?.pop();
        submission.ok_or_else(|| Error::not_found("submission", id))
    }

    /// Up to `limit` submissions with ids below `before`, newest first.
    pub async fn list_submissions(
        &self,
        tenant: &Tenant,
        filter: &SubmissionFilter,
        before: Option<SubmissionId>,
        limit: i64,
    ) -> Result<Vec<Submission>, DbError> {
        let query = Query::new("SELECT body FROM submissions WHERE tenant = ?")
            .bind(tenant)
            .and("revision_id = ?", filter.revision)
            .and("user_id = ?", filter.user.as_ref())
            .and("attempt_id = ?", filter.attempt)
            .and("id < ?", before);
        self.database.records(query.then("ORDER BY id DESC LIMIT ?").bind(limit)).await
    }

    /// All of a submission's artifacts, or one. There are none after a withdrawal.
    pub async fn artifacts(
        &self,
        tenant: &Tenant,
        id: SubmissionId,
        role: Option<&Key>,
    ) -> Result<BTreeMap<Key, Bytes>, DbError> {
        let query = Query::new("SELECT role, content FROM artifacts WHERE tenant = ? AND submission_id = ?");
        let rows: Vec<(Key, Vec<u8>)> =
            self.database.fetch(query.bind(tenant).bind(id).and("role = ?", role)).await?;
        Ok(rows.into_iter().map(|(role, content)| (role, content.into())).collect())
    }

    pub async fn withdraw(&self, tenant: &Tenant, id: SubmissionId) -> Result<Submission> {
        let mut transaction = self.database.begin().await?;
        let mut submission = lock(&mut transaction, tenant, id).await?;
        submission.withdrawn_at.get_or_insert(transaction.now());
        let update = Query::new("UPDATE submissions SET body = ? WHERE tenant = ? AND id = ?");
        transaction.execute(update.bind(Body(&submission)).bind(tenant).bind(id)).await?;
        let delete = Query::new("DELETE FROM artifacts WHERE tenant = ? AND submission_id = ?");
        transaction.execute(delete.bind(tenant).bind(id)).await?;
        transaction.commit().await?;
        Ok(submission)
    }

    /// Queues another run of a submission, unless `request_id` already has.
    pub async fn rerun(
        &self,
        tenant: &Tenant,
        revision: &Revision,
        id: SubmissionId,
        request_id: &RequestId,
        trigger: Trigger,
    ) -> Result<RunId> {
        let mut transaction = self.database.begin().await?;
        let submission = lock(&mut transaction, tenant, id).await?;
        let first =
            transaction.look_up(RERUNS.by_key(), "run_id", vec![(tenant, id, request_id)]).await?.pop();
        let rerun = match (first, submission.withdrawn_at) {
            (Some((first,)), _) => Ok(first),
            (None, Some(_)) => Err(Error::Withdrawn),
            (None, None) => {
                let now = transaction.now();
                let run = Run::new(RunId::generate(), trigger, &submission, &revision.contract, now);
                transaction
                    .insert(&RUNS, vec![RunRow::new(tenant, revision, &run, now, Duration::ZERO)])
                    .await?;
                transaction.insert(&RERUNS, vec![(tenant, id, request_id, run.id)]).await?;
                Ok(run.id)
            }
        };
        transaction.commit().await?;
        rerun
    }
}

fn select(tenant: &Tenant, id: SubmissionId) -> Query {
    Query::new("SELECT body FROM submissions WHERE tenant = ? AND id = ?").bind(tenant).bind(id)
}

async fn lock(transaction: &mut Transaction, tenant: &Tenant, id: SubmissionId) -> Result<Submission> {
    let locked = transaction.fetch(select(tenant, id).then("FOR UPDATE")).await?.pop();
    locked.map(|(Body(submission),)| submission).ok_or_else(|| Error::not_found("submission", id))
}
