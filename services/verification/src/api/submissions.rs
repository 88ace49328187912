//! Submitting work, reading it, and taking it back.

use prost::Message;
use quittance_proto::verification::v1 as api;
use quittance_runtime::now;
use quittance_runtime::off_thread_if_large;
use quittance_runtime::page::Page;
use quittance_runtime::problem::{Problem, optional, required};
use tonic::Streaming;

use super::upload::{self, Upload};
use super::{Call, convert};
use crate::domain::Outcome;
use crate::domain::contract::MAX_ROLES;
use crate::domain::execution::MAX_FILE_BYTES;
use crate::domain::ids::{Key, SubmissionId};
use crate::domain::run::Record;
use crate::domain::sale::{Goods, Sale};
use crate::domain::submission::{Answer, Attempt, MAX_SUMMARY_BYTES, Submission};
use crate::domain::verdict::{Verdict, current_verdict};
use crate::error::{Error, Result};
use crate::store::{NewSubmission, SubmissionFilter, Submitted};
use crate::view::View;

impl Call<'_> {
    pub(super) async fn submit(
        &self,
        mut stream: Streaming<api::SubmitRequest>,
    ) -> Result<api::SubmitResponse> {
        let Self { service, viewer, .. } = self;
        let first = upload::next(&mut stream).await?.ok_or_else(|| Problem::missing("request_id"))?;
        let (request_id, wait) = (required("request_id", &first.request_id)?, convert::wait(first.wait)?);
        let attempt = Attempt {
            revision_id: required("problem_revision_id", &first.problem_revision_id)?,
            user: self.caller.user(),
            on_behalf_of: optional("on_behalf_of", &first.on_behalf_of)?,
        };
        Error::check_size("`summary_md`", first.summary_md.len(), MAX_SUMMARY_BYTES)?;
        let revision = service.revision(viewer, attempt.revision_id).await?;
        let sale = self.entry(&first).await?;

        let mut upload = Upload::<Key>::new(&service.upload_bytes, MAX_ROLES, MAX_ROLES * MAX_FILE_BYTES)?;
        let mut chunks = Some(first.artifacts);
        while let Some(some) = chunks {
            for chunk in some {
                upload.append(required("artifacts.role", &chunk.role)?, &chunk.content)?;
            }
            chunks = upload::next(&mut stream).await?.map(|message| message.artifacts);
        }
        let (artifacts, held) = upload.finish();
        let answer = Answer { summary_md: first.summary_md, artifacts };
        let hash =
            move || (Submission::new(SubmissionId::generate(), attempt, &answer, now()), answer.artifacts);
        let (submission, artifacts) = off_thread_if_large(held.num_permits(), hash).await;
        let submission = Submission { sale, ..submission };

        let watch = service.watchers.watch(submission.first_run());
        let tenant = viewer.tenant().clone();
        let new = NewSubmission { tenant, request_id, revision: revision.clone(), submission, artifacts };
        let submitted = service.store.submissions.submit(new).await??;
        drop(held);
        let (submission, run) = match submitted {
            Submitted::New(submission, run) => {
                service.announce(&run);
                let view = service
                    .finished(viewer, watch, View::new(viewer, (*run).into(), Some(revision)), wait)
                    .await?;
                (submission, service.document(&view).to_json())
            }
            Submitted::Repeat(first) => {
                let run = self.run_json(first.first_run(), wait).await?;
                (first, run)
            }
        };
        Ok(api::SubmitResponse { submission: Some(convert::submission(submission, true)), run })
    }

    async fn entry(&self, request: &api::SubmitRequest) -> Result<Option<Sale>> {
        if request.bounty_id.is_empty() && request.payee.is_empty() {
            return Ok(None);
        }
        let (id, payee) = (required("bounty_id", &request.bounty_id)?, required("payee", &request.payee)?);
        let bounty = self.service.store.bounty(self.viewer.tenant(), id).await?;
        let buyers = vec![bounty.ok_or_else(|| Error::not_found("open bounty", id))?.sponsor];
        Ok(Some(Sale { operation: id.derive(), buyers, goods: Goods::Entry { payee } }))
    }

    pub(super) async fn get_submission(
        &self,
        request: api::GetSubmissionRequest,
    ) -> Result<api::GetSubmissionResponse> {
        let (submission, records) = self.submission_with_runs(&request.submission_id).await?;
        let may_read = self.may_read(&submission, &records);
        let mut runs = Vec::new();
        for record in records {
            runs.push(self.service.document(&self.service.view_of(&self.viewer, record).await?));
        }
        let (verdict, run) = match current_verdict(&runs) {
            Verdict::None => (api::CurrentVerdict::None, None),
            Verdict::Pending => (api::CurrentVerdict::Pending, None),
            Verdict::Sealed => (api::CurrentVerdict::Sealed, None),
            Verdict::Of(Outcome::Verified, run) => (api::CurrentVerdict::Verified, Some(run)),
            Verdict::Of(Outcome::Refuted, run) => (api::CurrentVerdict::Refuted, Some(run)),
            Verdict::Of(Outcome::Inconclusive, run) => (api::CurrentVerdict::Inconclusive, Some(run)),
            Verdict::Of(Outcome::Error, run) => (api::CurrentVerdict::Error, Some(run)),
        };
        Ok(api::GetSubmissionResponse {
            submission: Some(convert::submission(submission, may_read)),
            verdict: verdict.into(),
            run_id: run.map_or_default(|run| run.id.to_string()),
            score: run.and_then(|run| run.score),
        })
    }

    pub(super) async fn list_submissions(
        &self,
        request: api::ListSubmissionsRequest,
    ) -> Result<api::ListSubmissionsResponse> {
        let filter = SubmissionFilter {
            revision: optional("problem_revision_id", &request.problem_revision_id)?,
            user: optional("user_id", &request.user_id)?,
            attempt: optional("attempt_id", &request.attempt_id)?,
        };
        let page = Page::read(request.page_size, &request.page_token, &filter)?;
        let stored = self
            .service
            .store
            .list_submissions(self.viewer.tenant(), &filter, page.after, page.limit())
            .await?;
        let row = |submission: Submission| {
            let may_read = self.may_read(&submission, &[]);
            (submission.id, convert::submission(submission, may_read))
        };
        let mut rows: Vec<_> = stored.into_iter().map(row).collect();
        let next_page_token =
            page.fitting(&rows, |(_, row)| row.encoded_len()).finish(&mut rows, |(id, _)| *id);
        Ok(api::ListSubmissionsResponse {
            submissions: rows.into_iter().map(|(_, row)| row).collect(),
            next_page_token,
        })
    }

    pub(super) async fn get_artifact(
        &self,
        request: api::GetArtifactRequest,
    ) -> Result<api::GetArtifactResponse> {
        let role = required("role", &request.role)?;
        let (submission, records) = self.submission_with_runs(&request.submission_id).await?;
        if !self.may_read(&submission, &records) {
            return Err(Error::Forbidden(
                "the submitter, its reviewers, an operator, or a sponsor who has paid for it",
            ));
        }
        submission.artifact(&role).ok_or_else(|| Error::not_found("artifact in the role", &role))?;
        let mut artifacts =
            self.service.store.artifacts(self.viewer.tenant(), submission.id, Some(&role)).await?;
        let gone = if submission.is_delivery() { Error::Delivered } else { Error::Withdrawn };
        Ok(api::GetArtifactResponse { content: artifacts.remove(&role).ok_or(gone)? })
    }

    pub(super) async fn withdraw_submission(
        &self,
        request: api::WithdrawSubmissionRequest,
    ) -> Result<api::WithdrawSubmissionResponse> {
        let (tenant, store) = (self.viewer.tenant(), &self.service.store);
        let submission = store.submission(tenant, required("submission_id", &request.submission_id)?).await?;
        if submission.is_delivery() {
            return Err(Error::Delivered);
        }
        if !self.may_read(&submission, &[]) {
            return Err(Error::Forbidden("the submitter or an operator"));
        }
        let withdrawn = store.withdraw(tenant, submission.id, self.viewer.is_operator()).await?;
        Ok(api::WithdrawSubmissionResponse { submission: Some(convert::submission(withdrawn, true)) })
    }

    async fn submission_with_runs(&self, id: &str) -> Result<(Submission, Vec<Record>)> {
        let (tenant, store, id) = (self.viewer.tenant(), &self.service.store, required("submission_id", id)?);
        let submission = store.submission(tenant, id).await?;
        if submission.is_delivery()
            && store.find_run(&self.viewer.sight, submission.first_run()).await?.is_none()
        {
            return Err(Error::not_found("submission", id));
        }
        Ok((submission, store.runs_of(tenant, id).await?))
    }

    /// The work itself is for its submitter, operators, the reviewers of `runs`, and a buyer who has paid.
    fn may_read(&self, submission: &Submission, runs: &[Record]) -> bool {
        let user = self.caller.user();
        let is_buyer = submission.has_buyer(&user);
        let is_keeper = submission.attempt.user == user || self.viewer.is_operator() && !is_buyer;
        is_keeper && !submission.is_delivery()
            || runs.iter().any(|record| record.run.has_reviewer(&user) || is_buyer && record.is_paid)
    }
}
