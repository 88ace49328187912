//! External stages, which an attester settles.

use bytes::Bytes;
use quittance_formats::Digest;
use quittance_formats::json::Canonical;
use quittance_proto::verification::v1 as api;
use quittance_runtime::off_thread_if_large;
use quittance_runtime::problem::Problem;

use super::{Call, convert};
use crate::domain::contract::{Method, Source};
use crate::domain::execution::MAX_FILE_BYTES;
use crate::domain::finding::Finding;
use crate::domain::run::{Attested, Mechanism};
use crate::domain::step::Attestation;
use crate::domain::{Outcome, Refusal};
use crate::error::{Error, Result};
use crate::store::Event;

const MAX_REFERENCE_CHARS: usize = 500;

impl Call<'_> {
    pub(super) async fn attest(&self, request: api::AttestRequest) -> Result<api::AttestResponse> {
        let (mut view, stage) = self.stage_of(&request.run_id, &request.stage_key).await?;
        let by = self.caller.user();
        let method = view.revision.as_ref().and_then(|revision| revision.contract.terms.method(&stage));
        let Some(Method::External(source)) = method else {
            return Err(Error::not_found("external stage", stage));
        };
        // Before anything that depends on the run, which may be sealed from this caller.
        if !source.attesters.contains(&by) || view.record.run.involves(&by) {
            return Err(Refusal::NotAssigned.into());
        }
        convert::check_text("reference", &request.reference, MAX_REFERENCE_CHARS)?;
        Error::check_size("`document`", request.document.len(), MAX_FILE_BYTES)?;
        let document = Some(request.document).filter(|document| !document.is_empty());
        let finding = self.judge(source, convert::outcome(request.result)?, document.clone()).await?;
        let hashed = document.clone();
        let attested = Attested {
            system: source.system.clone(),
            rule_owner: source.rule_owner(),
            reference: request.reference,
            document: off_thread_if_large(document.as_ref().map_or(0, Bytes::len), || hashed.map(Digest::of))
                .await,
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
}
