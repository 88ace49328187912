//! Reading runs.

use quittance_proto::verification::v1 as api;
use quittance_runtime::access::{Caller, Role};
use quittance_runtime::page::Page;
use quittance_runtime::problem::{Problem, checked, optional, required};

use super::convert;
use crate::domain::project;
use crate::domain::run::Status;
use crate::error::{Error, Result};
use crate::service::Service;
use crate::store::{Filter, Sight, Source};

pub async fn get(
    service: &Service,
    caller: Caller,
    request: api::GetRunRequest,
) -> Result<api::GetRunResponse> {
    let id = required("run_id", &request.run_id)?;
    let only = caller.limited_to().filter(|_| !caller.has(Role::Admission));
    let record = service.store.delivery(&caller.tenant()?, id).await?;
    let record = record.filter(|record| only.is_none_or(|user| user == record.run.attempt.user));
    Ok(api::GetRunResponse {
        run: project(&record.ok_or_else(|| Error::not_found("run", id))?, None).to_json(),
    })
}

pub async fn list(
    service: &Service,
    caller: Caller,
    request: api::ListRunsRequest,
) -> Result<api::ListRunsResponse> {
    let filter = filter(&request, &caller)?;
    let page = Page::read(request.page_size, &request.page_token, &filter)?;
    let (tenant, only) = (caller.tenant()?, caller.limited_to().filter(|_| !caller.has(Role::Admission)));
    let sight = Sight { tenant: &tenant, deliveries_of: only.as_ref(), released_by: None };
    let mut records = service.store.list_runs(&sight, &filter, page.after, page.limit()).await?;
    let next_page_token = page.finish(&mut records, |record| record.run.id);
    let total_size =
        if request.count { Some(service.store.count_runs(&sight, &filter).await?) } else { None };
    let runs = records.iter().map(|record| project(record, None).to_json()).collect();
    Ok(api::ListRunsResponse { runs, next_page_token, total_size })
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
