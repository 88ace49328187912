//! Review stages, which a panel settles.

use quittance_formats::json::Canonical;
use quittance_proto::convert::timestamp;
use quittance_proto::verification::v1 as api;
use quittance_runtime::problem::{Problem, checked};

use super::{Call, convert};
use crate::domain::finding::MAX_EVIDENCE_CHARS;
use crate::domain::ids::Key;
use crate::domain::review::{Decision, Opinion, Response, Step};
use crate::error::{Error, Result};
use crate::store::Event;
use crate::view::View;

const MAX_CITATIONS: usize = 20;
const MAX_CITATION_CHARS: usize = 500;

impl Call<'_> {
    pub(super) async fn get_review_process(
        &self,
        request: api::GetReviewProcessRequest,
    ) -> Result<api::GetReviewProcessResponse> {
        let (view, stage) = self.stage_of(&request.run_id, &request.stage_key).await?;
        Ok(api::GetReviewProcessResponse { process: Some(self.process(&view, &stage)?) })
    }

    pub(super) async fn respond_to_review(
        &self,
        request: api::RespondToReviewRequest,
    ) -> Result<api::RespondToReviewResponse> {
        let (mut view, stage) = self.stage_of(&request.run_id, &request.stage_key).await?;
        self.apply(&mut view, Event::Responded(stage.clone(), self.caller.user(), opinion(request)?)).await?;
        Ok(api::RespondToReviewResponse { process: Some(self.process(&view, &stage)?) })
    }

    /// Until a process ends, nobody who could still be swayed sees the responses of others.
    fn process(&self, view: &View, key: &Key) -> Result<api::ReviewProcess> {
        let user = self.caller.user();
        let found =
            view.record.run.stage(key).and_then(|stage| Some((stage.review()?, stage.settled.is_some())));
        let is_reviewer = found.is_some_and(|(process, _)| process.assigned.contains(&user));
        if !is_reviewer {
            view.require_open(key)?;
        }
        let (process, has_ended) = found.ok_or_else(|| Error::not_found("review process of stage", key))?;
        let sees_all =
            view.require_open(key).is_ok() && (has_ended || self.viewer.is_operator() && !is_reviewer);
        let responses = process.responses.iter().filter(|response| sees_all || response.reviewer == user);
        Ok(api::ReviewProcess {
            review_process_id: process.id.to_string(),
            review_protocol_id: process.protocol.id().to_string(),
            protocol: process.protocol.snapshot().to_string(),
            assigned_user_ids: process.assigned.iter().map(Into::into).collect(),
            responses: responses.map(response).collect(),
            steps: process.steps.iter().filter(|_| sees_all).map(step).collect(),
        })
    }
}

fn opinion(request: api::RespondToReviewRequest) -> Result<Opinion, Problem> {
    let api::RespondToReviewRequest { decision, rationale_md, citations, agent_configuration, .. } = request;
    let decision = match checked("decision", decision)? {
        api::ReviewDecision::Unspecified => return Err(Problem::missing("decision")),
        api::ReviewDecision::Accept => Decision::Accept,
        api::ReviewDecision::Reject => Decision::Reject,
        api::ReviewDecision::Abstain => Decision::Abstain,
    };
    convert::check_text("rationale_md", &rationale_md, MAX_EVIDENCE_CHARS)?;
    if citations.len() > MAX_CITATIONS {
        return Err(Problem::invalid("citations", format_args!("may list at most {MAX_CITATIONS}")));
    }
    citations
        .iter()
        .try_for_each(|citation| convert::check_text("citations", citation, MAX_CITATION_CHARS))?;
    let agent_configuration = (!agent_configuration.is_empty()).then(|| {
        convert::check_text("agent_configuration", &agent_configuration, MAX_EVIDENCE_CHARS)?;
        let json = Canonical::parse(&agent_configuration).map(|json| json.to_string());
        json.map_err(|error| Problem::invalid("agent_configuration", format_args!("is not JSON: {error}")))
    });
    Ok(Opinion { decision, rationale_md, citations, agent_configuration: agent_configuration.transpose()? })
}

fn response(Response { reviewer, opinion, at }: &Response) -> api::ReviewResponse {
    let decision = match opinion.decision {
        Decision::Accept => api::ReviewDecision::Accept,
        Decision::Reject => api::ReviewDecision::Reject,
        Decision::Abstain => api::ReviewDecision::Abstain,
    };
    api::ReviewResponse {
        reviewer_user_id: reviewer.into(),
        decision: decision.into(),
        rationale_md: opinion.rationale_md.clone(),
        citations: opinion.citations.clone(),
        agent_configuration: opinion.agent_configuration.clone().unwrap_or_default(),
        responded_at: Some(timestamp(*at)),
    }
}

fn step(Step { at, tally, outcome }: &Step) -> api::ReducerStep {
    api::ReducerStep {
        at: Some(timestamp(*at)),
        accepts: tally.accepts as u64,
        rejects: tally.rejects as u64,
        outstanding: tally.outstanding as u64,
        result: outcome.map_or(api::RunResult::Unspecified, Into::into).into(),
    }
}
