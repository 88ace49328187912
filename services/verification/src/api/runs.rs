//! Reading runs and their logs, and changing them.

use std::time::Duration;

use quittance_formats::RunId;
use quittance_proto::verification::v1 as api;
use quittance_runtime::access::{Caller, Role};
use quittance_runtime::now;
use quittance_runtime::page::Page;
use quittance_runtime::problem::{Problem, checked, optional, required};

use super::{Call, convert};
use crate::domain::Refusal;
use crate::domain::ids::Key;
use crate::domain::run::{MAX_REVOCATION_CHARS, Redaction, RedactionReason, Revocation, Status, Trigger};
use crate::error::{Error, Result};
use crate::store::{Change, Event, Filter, Source};
use crate::view::View;

impl Call<'_> {
    pub(super) async fn get_run(&self, request: api::GetRunRequest) -> Result<api::GetRunResponse> {
        Ok(api::GetRunResponse {
            run: self.run_json(required("run_id", &request.run_id)?, convert::wait(request.wait)?).await?,
        })
    }

    /// The run once it has finished, or as it stands after `wait`.
    pub(super) async fn run_json(&self, id: RunId, wait: Duration) -> Result<String> {
        let watch = self.service.watchers.watch(id);
        let view = self.service.view(&self.viewer, id).await?;
        Ok(self.service.document(&self.service.finished(&self.viewer, watch, view, wait).await?).to_json())
    }

    pub(super) async fn stage_of(&self, run_id: &str, stage_key: &str) -> Result<(View, Key)> {
        let stage = required("stage_key", stage_key)?;
        Ok((self.service.view(&self.viewer, required("run_id", run_id)?).await?, stage))
    }

    pub(super) async fn apply(&self, view: &mut View, event: Event) -> Result<()> {
        let (tenant, revision) =
            (self.viewer.tenant().clone(), view.revision.clone().ok_or(Refusal::NotAssigned)?);
        view.record.run =
            self.service.change(Change { tenant, run_id: view.record.run.id, revision, event }).await?;
        Ok(())
    }

    pub(super) async fn list_runs(&self, request: api::ListRunsRequest) -> Result<api::ListRunsResponse> {
        let (store, sight) = (&self.service.store, &self.viewer.sight);
        let filter = filter(&request, &self.caller)?;
        let page = Page::read(request.page_size, &request.page_token, &filter)?;
        let mut runs = Vec::new();
        for record in store.list_runs(sight, &filter, page.after, page.limit()).await? {
            let document = self.service.document(&self.service.view_of(&self.viewer, record).await?);
            runs.push((document.id, document.to_json()));
        }
        let next_page_token = page.fitting(&runs, |(_, run)| run.len()).finish(&mut runs, |(id, _)| *id);
        let total_size = if request.count { Some(store.count_runs(sight, &filter).await?) } else { None };
        Ok(api::ListRunsResponse {
            runs: runs.into_iter().map(|(_, run)| run).collect(),
            next_page_token,
            total_size,
        })
    }

    pub(super) async fn get_log(&self, request: api::GetLogRequest) -> Result<api::GetLogResponse> {
        let (run, stage) = (required("run_id", &request.run_id)?, required("stage_key", &request.stage_key)?);
        let (content, truncated) = self.service.log(&self.viewer, run, &stage).await?;
        Ok(api::GetLogResponse { content, truncated })
    }

    pub(super) async fn rerun(&self, request: api::RerunRequest) -> Result<api::RerunResponse> {
        let (tenant, store) = (self.viewer.tenant(), &self.service.store);
        let (request_id, wait) = (required("request_id", &request.request_id)?, convert::wait(request.wait)?);
        let submission = store.submission(tenant, required("submission_id", &request.submission_id)?).await?;
        let revision = self.service.revision(&self.viewer, submission.attempt.revision_id).await?;
        self.require_author_or_operator(Some(&revision))?;
        // With a new verifier each time, the results would spell out an entry that was not paid for.
        let user = self.caller.user();
        if submission.attempt.user != user && submission.has_buyer(&user) {
            return Err(Error::Forbidden("an author or operator who is not buying this work"));
        }
        let trigger = if self.is_author_of(&revision) && !request.manual {
            Trigger::Rerun
        } else {
            self.caller.require(&[Role::Operator])?;
            Trigger::Manual
        };
        let id = store.rerun(tenant, &revision, submission.id, &request_id, trigger).await?;
        self.service.ready.notify_one();
        Ok(api::RerunResponse { run: self.run_json(id, wait).await? })
    }

    pub(super) async fn revoke_run(&self, request: api::RevokeRunRequest) -> Result<api::RevokeRunResponse> {
        let (id, revocation) = (required("run_id", &request.run_id)?, self.revocation(request.reason_md)?);
        let view = self.service.view(&self.viewer, id).await?;
        self.require_author_or_operator(view.revision.as_deref())?;
        view.record.run.settled().ok_or(Error::Unfinished)?;
        self.service.store.revoke_run(self.viewer.tenant(), &view.record.run, &revocation).await?;
        Ok(api::RevokeRunResponse { run: self.run_json(id, Duration::ZERO).await? })
    }

    pub(super) fn revocation(&self, reason_md: String) -> Result<Revocation> {
        convert::check_text("reason_md", &reason_md, MAX_REVOCATION_CHARS)?;
        Ok(Revocation { at: now(), by: self.caller.user(), reason_md })
    }

    pub(super) async fn redact_log(&self, request: api::RedactLogRequest) -> Result<api::RedactLogResponse> {
        let (id, stage_key): (_, Key) =
            (required("run_id", &request.run_id)?, required("stage_key", &request.stage_key)?);
        let reason = match checked("reason", request.reason)? {
            api::RedactionReason::Unspecified => return Err(Problem::missing("reason").into()),
            api::RedactionReason::SecretMaterial => RedactionReason::SecretMaterial,
            api::RedactionReason::PersonalData => RedactionReason::PersonalData,
            api::RedactionReason::LegalRequirement => RedactionReason::LegalRequirement,
        };
        let view = self.service.view(&self.viewer, id).await?;
        view.record.run.settled().ok_or(Error::Unfinished)?;
        view.log(&stage_key)?;
        let redaction = Redaction { stage_key, at: now(), by: self.caller.user(), reason };
        self.service.store.redact(self.viewer.tenant(), id, &redaction).await?;
        Ok(api::RedactLogResponse { run: self.run_json(id, Duration::ZERO).await? })
    }
}

fn filter(request: &api::ListRunsRequest, caller: &Caller) -> Result<Filter, Problem> {
    let score = |field, score: Option<f64>| match score {
        Some(score) if score.is_nan() => Err(Problem::invalid(field, "must be a number")),
        _ => Ok(score),
    };
    Ok(Filter {
        source: match checked("source", request.source)? {
            api::RunSource::Unspecified => None,
            api::RunSource::Delivery => Some(Source::Delivery),
            api::RunSource::Submission => Some(Source::Submission),
        },
        status: match checked("status", request.status)? {
            api::RunStatus::Unspecified => None,
            api::RunStatus::Queued => Some(Status::Queued),
            api::RunStatus::Running => Some(Status::Running),
            api::RunStatus::Finished => Some(Status::Finished),
        },
        result: convert::outcome(request.result)?,
        revision: optional("problem_revision_id", &request.problem_revision_id)?,
        submission: optional("submission_id", &request.submission_id)?,
        implementation: optional("implementation_id", &request.implementation_id)?,
        min_score: score("min_score", request.min_score)?,
        max_score: score("max_score", request.max_score)?,
        revoked: request.revoked,
        awaiting: request.awaiting_me.then(|| caller.user()),
    })
}
