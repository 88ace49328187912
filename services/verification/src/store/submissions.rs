//! Submissions and their artifacts. One transaction stores a submission and queues its run.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use quittance_formats::{RequestId, RunId, Tenant, UserId};
use quittance_runtime::db::{Body, Columns, DbError, Query, Table, ToColumn, Transaction};
use quittance_runtime::writer;

use super::Store;
use super::bounties::{self, ENTRIES};
use super::rows::{RUNS, RunRow};
use crate::domain::bounty::Bounty;
use crate::domain::ids::{AttemptId, Key, RevisionId, SubmissionId};
use crate::domain::problem::Revision;
use crate::domain::run::{Run, Trigger};
use crate::domain::submission::{Attempt, Submission};
use crate::error::{Error, Result};

pub(super) const SUBMISSIONS: Table = Table {
    name: "submissions",
    key: &["tenant", "id"],
    fixed: &["user_id", "request_id", "revision_id", "attempt_id", "ordinal", "is_delivery"],
    mutable: &["body"],
};
pub(super) const ARTIFACTS: Table =
    Table { name: "artifacts", key: &["tenant", "submission_id", "role"], fixed: &["content"], mutable: &[] };
pub(super) const ARTIFACTS_OF_SUBMISSION: (&str, &[&str]) = (ARTIFACTS.name, &["tenant", "submission_id"]);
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
    New(Submission, Box<Run>),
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
        // These come first: a repeat that another replica commits in between is then found, not refused.
        let competing = batch.iter().filter_map(|new| Some((new.tenant.clone(), new.submission.entry()?.0)));
        let mut bounties = transaction.load::<Bounty>(competing.collect()).await?;
        let mut counts = count_limited(transaction, batch).await?;
        let stored: Vec<(Tenant, RequestId, Body<Submission>)> =
            transaction.look_up(by_request, "tenant, request_id, body", requests.collect()).await?;
        let mut firsts: HashMap<_, _> = stored
            .into_iter()
            .map(|(tenant, request, Body(first))| ((tenant, first.attempt.user.clone(), request), first))
            .collect();

        let now = transaction.now();
        let take = |NewSubmission { tenant, request_id, revision, submission, .. }: &NewSubmission| {
            let key = (tenant.clone(), submission.attempt.user.clone(), request_id.clone());
            if let Some(first) = firsts.get(&key) {
                let changed = first.differs_from(submission).map(Error::ChangedRequest);
                return changed.map_or_else(|| Ok((Submitted::Repeat(first.clone()), None)), Err);
            }
            let count = counts.get_mut(&(revision.id, key.1.clone()));
            if let Some((limit, count)) = revision.edition.max_submissions.zip(count.as_deref())
                && *count >= limit.into()
            {
                return Err(Error::TooManySubmissions(limit));
            }
            let created_at = match submission.entry() {
                Some((id, _)) => {
                    let bounty = bounties.get_mut(&(tenant.clone(), id));
                    bounty.ok_or_else(|| Error::not_found("bounty", id))?.enter(revision.id, now)?
                }
                None => now,
            };
            let submission = Submission { created_at, ..submission.clone() };
            let contract = &revision.contract;
            let run =
                Run::new(submission.first_run(), Trigger::Submission, &submission, contract, created_at);
            firsts.insert(key, submission.clone());
            Ok((
                Submitted::New(submission, run.into()),
                count.map(|count| std::mem::replace(count, *count + 1)),
            ))
        };
        let taken: Vec<Result<_>> = batch.iter().map(take).collect();

        let (mut submissions, mut artifacts, mut runs, mut entries) = (vec![], vec![], vec![], vec![]);
        for (new @ NewSubmission { tenant, request_id, revision, .. }, taken) in batch.iter().zip(&taken) {
            let Ok((Submitted::New(submission, run), ordinal)) = taken else { continue };
            submissions.push(row(tenant, request_id.as_str(), *ordinal, submission));
            artifacts
                .extend(new.artifacts.iter().map(|(role, bytes)| (tenant, submission.id, role, &bytes[..])));
            runs.push(RunRow::new(tenant, revision, run, now, Duration::ZERO));
            let entry = |(bounty, payee)| (tenant, bounty, submission.id, payee, submission.created_at);
            entries.extend(submission.entry().map(entry));
        }
        transaction.insert(&SUBMISSIONS, submissions).await?;
        transaction.insert(&ARTIFACTS, artifacts).await?;
        transaction.insert(&RUNS, runs).await?;
        transaction.insert(&ENTRIES, entries).await?;
        transaction.save(&bounties).await?;
        Ok(taken.into_iter().map(|taken| taken.map(|(submitted, _)| submitted)).collect())
    }
}

pub(super) fn row<'a>(
    tenant: &'a Tenant,
    request_id: impl ToColumn + Send + 'a,
    ordinal: Option<i64>,
    submission: &'a Submission,
) -> impl Columns + Send + 'a {
    let Submission { id, attempt, .. } = submission;
    let (user, revision, is_delivery) = (&attempt.user, attempt.revision_id, submission.is_delivery());
    (tenant, id, user, request_id, revision, attempt.id(), ordinal, is_delivery, Body(submission))
}

/// How many submissions each user has made to each revision that limits them.
async fn count_limited(
    transaction: &mut Transaction,
    batch: &[NewSubmission],
) -> Result<HashMap<(RevisionId, UserId), i64>, DbError> {
    let mut counts = HashMap::new();
    for NewSubmission { tenant, revision, submission, .. } in batch {
        let Attempt { revision_id, user, .. } = &submission.attempt;
        if let (Some(_), Entry::Vacant(count)) =
            (revision.edition.max_submissions, counts.entry((*revision_id, user.clone())))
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
        let query = Query::new("SELECT body FROM submissions WHERE is_delivery = 0 AND tenant = ?")
            .bind(tenant)
            .and("revision_id = ?", filter.revision)
            .and("user_id = ?", filter.user.as_ref())
            .and("attempt_id = ?", filter.attempt)
            .and("id < ?", before);
        self.database.records(query.then("ORDER BY id DESC LIMIT ?").bind(limit).scan()).await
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

    /// An entry that has won belongs to its sponsor, and goes only if `even_if_sold`.
    pub async fn withdraw(
        &self,
        tenant: &Tenant,
        id: SubmissionId,
        even_if_sold: bool,
    ) -> Result<Submission> {
        let mut transaction = self.database.begin().await?;
        let mut submission = lock(&mut transaction, tenant, id).await?;
        if let Some((bounty, _)) = submission.entry()
            && bounties::leave(&mut transaction, tenant, bounty, id).await?
            && !even_if_sold
        {
            transaction.roll_back().await?;
            return Err(Error::Sold);
        }
        submission.withdrawn_at.get_or_insert(transaction.now());
        let update = Query::new("UPDATE submissions SET body = ? WHERE tenant = ? AND id = ?");
        transaction.execute(update.bind(Body(&submission)).bind(tenant).bind(id)).await?;
        let delete = Query::new("DELETE FROM artifacts WHERE tenant = ? AND submission_id = ?");
        transaction.execute(delete.bind(tenant).bind(id)).await?;
        transaction.commit().await?;
        Ok(submission)
    }

    /// Removes what is left on disk of deleted artifacts, such as the outputs of paid calls.
    pub async fn scrub_artifacts(&self) -> Result<(), DbError> {
        self.database.scrub_if_cheap(ARTIFACTS.name).await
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
            (None, None) if submission.is_delivery() => Err(Error::Delivered),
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
