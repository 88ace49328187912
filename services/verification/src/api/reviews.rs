//! The stages that people settle: reviews and attestations.

use bytes::Bytes;
use quittance_formats::Digest;
use quittance_formats::json::Canonical;
use quittance_proto::convert::timestamp;
use quittance_proto::verification::v1 as api;
use quittance_runtime::problem::{Problem, checked, required};

use super::upload::digesting;
use super::{Call, convert};
use crate::domain::contract::{Method, Source};
use crate::domain::execution::MAX_FILE_BYTES;
use crate::domain::finding::{Finding, MAX_EVIDENCE_CHARS};
use crate::domain::ids::Key;
use crate::domain::review::{Decision, Opinion, Response, Step};
use crate::domain::run::{Attested, Mechanism};
use crate::domain::step::Attestation;
use crate::domain::{Outcome, Refusal};
use crate::error::{Error, Result};
use crate::store::{Change, Event};
use crate::view::View;

const MAX_CITATIONS: usize = 20;
const MAX_REFERENCE_CHARS: usize = 500;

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

    pub(super) async fn attest(&self, request: api::AttestRequest) -> Result<api::AttestResponse> {
        let (mut view, stage) = self.stage_of(&request.run_id, &request.stage_key).await?;
        let by = self.caller.user();
        let terms = view.revision.as_ref().map(|revision| &revision.contract.terms);
        let source = match terms.and_then(|terms| Some(&terms.stages[terms.position(&stage)?].method)) {
            Some(Method::External(source)) => source,
            _ => return Err(Error::not_found("external stage", stage)),
        };
        // Before anything that depends on the run, which may be sealed from this caller.
        if !source.attesters.contains(&by) || view.record.run.involves(&by) {
            return Err(Refusal::NotAssigned.into());
        }
        convert::check_text("reference", &request.reference, MAX_REFERENCE_CHARS)?;
        if request.document.len() > MAX_FILE_BYTES {
            return Err(Error::TooLarge {
                what: "`document`".into(),
                limit: format!("{} MiB", MAX_FILE_BYTES >> 20),
            });
        }
        let document = Some(request.document).filter(|document| !document.is_empty());
        let finding = self.judge(source, convert::outcome(request.result)?, document.clone()).await?;
        let hashed = document.clone();
        let attested = Attested {
            system: source.system.clone(),
            rule_owner: source.rule_owner(),
            reference: request.reference,
            document: digesting(document.as_ref().map_or(0, Bytes::len), || hashed.map(Digest::of)).await?,
            by,
        };
        self.apply(&mut view, Event::Attested(stage, Attestation { attested, finding }, document)).await?;
        Ok(api::AttestResponse { run: self.service.document(&view).to_json() })
    }

    /// Applies the stage's rule, or takes the partner's word.
    async fn judge(
        &self,
        source: &Source,
        result: Option<Outcome>,
        document: Option<Bytes>,
    ) -> Result<Finding> {
        let refuse = |field, rule| Err(Problem::invalid(field, rule).into());
        match (source.rule.clone(), result, document) {
            (None, None | Some(Outcome::Error), _) => refuse(
                "result",
                "must be verified, refuted or inconclusive: the partner owns this stage's rule",
            ),
            (None, Some(result), _) => Ok(Finding::new(
                result,
                format!("The attester reports the partner's own judgment: {result}."),
            )),
            (Some(_), Some(_), _) => {
                refuse("result", "must be left out: the contract's rule decides this stage")
            }
            (Some(_), None, None) => refuse("document", "is required: the contract's rule is applied to it"),
            (Some(rule), None, Some(document)) => {
                let (compiler, tenant) = (self.service.compiler.clone(), self.viewer.tenant().clone());
                let apply_rule = move || {
                    // An attester's slip is no finding against the work.
                    Canonical::parse(&document).map_err(|error| {
                        Problem::invalid("document", format_args!("is not JSON: {error}"))
                    })?;
                    let schema = compiler.schema(tenant.as_str(), &rule);
                    Ok(schema.map_or_else(
                        |cause| Finding::new(Outcome::Error, cause),
                        |schema| schema.check(&document),
                    ))
                };
                self.service.pool.run(apply_rule).await?
            }
        }
    }

    pub(super) async fn get_attested_document(
        &self,
        request: api::GetAttestedDocumentRequest,
    ) -> Result<api::GetAttestedDocumentResponse> {
        let (view, stage) = self.stage_of(&request.run_id, &request.stage_key).await?;
        let Some(Mechanism::External(Attested { document: Some(hash), .. })) =
            view.unsealed(&stage)?.map(|stage| &stage.mechanism)
        else {
            return Err(Error::not_found("attested document of stage", stage));
        };
        Ok(api::GetAttestedDocumentResponse {
            content: self.service.store.catalog.blob(self.viewer.tenant(), *hash).await?,
        })
    }

    async fn stage_of(&self, run_id: &str, stage_key: &str) -> Result<(View, Key)> {
        let stage = required("stage_key", stage_key)?;
        Ok((self.service.view(&self.viewer, required("run_id", run_id)?).await?, stage))
    }

    async fn apply(&self, view: &mut View, event: Event) -> Result<()> {
        let (tenant, revision) =
            (self.viewer.tenant().clone(), view.revision.clone().ok_or(Refusal::NotAssigned)?);
        view.record.run =
            self.service.change(Change { tenant, run_id: view.record.run.id, revision, event }).await?;
        Ok(())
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
        .try_for_each(|citation| convert::check_text("citations", citation, MAX_REFERENCE_CHARS))?;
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
