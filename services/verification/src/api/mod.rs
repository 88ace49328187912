//! The gRPC API: who may call what.

mod attestations;
mod checks;
mod convert;
mod problems;
mod publishing;
mod reviews;
mod runs;
mod sales;
mod submissions;
mod upload;

use std::sync::Arc;

use quittance_proto::verification::v1 as api;
use quittance_proto::verification::v1::verification_service_server::VerificationService;
use quittance_runtime::access::Caller;
use quittance_runtime::access::Role::{self, Admission, Author, Backend, Operator, Participant};
use strum::VariantArray;
use tonic::{Request, Response, Status, Streaming};

use crate::service::Service;
use crate::view::{MEMBERS, Viewer};

pub struct Api(pub Arc<Service>);

/// One authenticated request.
struct Call<'a> {
    service: &'a Service,
    caller: Caller,
    viewer: Viewer,
}

macro_rules! rpcs {
    ($($rpc:ident($request:ty) -> $response:ident for $roles:expr;)*) => {
        #[tonic::async_trait]
        impl VerificationService for Api {
            /// Its items name their own tenants.
            async fn check(&self, request: Request<api::CheckRequest>) -> Result<Response<api::CheckResponse>, Status> {
                Caller::of(&request, &[Admission])?;
                Ok(checks::check(&self.0, request.into_inner()).await?.into())
            }

            async fn take_revocations(
                &self,
                request: Request<api::TakeRevocationsRequest>,
            ) -> Result<Response<api::TakeRevocationsResponse>, Status> {
                Caller::of(&request, &[Admission])?;
                Ok(sales::take_revocations(&self.0, request.into_inner()).await?.into())
            }

            async fn scrub(&self, request: Request<api::ScrubRequest>) -> Result<Response<api::ScrubResponse>, Status> {
                Caller::of(&request, &[Admission])?;
                self.0.store.scrub_artifacts().await?;
                Ok(api::ScrubResponse {}.into())
            }

            $(async fn $rpc(&self, request: Request<$request>) -> Result<Response<api::$response>, Status> {
                let caller = Caller::of(&request, $roles)?;
                let call = Call { service: &self.0, viewer: Viewer::of(&caller)?, caller };
                Ok(call.$rpc(request.into_inner()).await?.into())
            })*
        }
    };
}

rpcs! {
    outline_problem(api::OutlineProblemRequest) -> OutlineProblemResponse for &[Admission];
    report_paid(api::ReportPaidRequest) -> ReportPaidResponse for &[Admission];
    judge_bounty(api::JudgeBountyRequest) -> JudgeBountyResponse for &[Admission];
    close_bounty(api::CloseBountyRequest) -> CloseBountyResponse for &[Admission];

    publish_schema(api::PublishSchemaRequest) -> PublishSchemaResponse for &[Backend, Author];
    publish_problem(Streaming<api::PublishProblemRequest>) -> PublishProblemResponse for &[Author];
    get_problem_revision(api::GetProblemRevisionRequest) -> GetProblemRevisionResponse for MEMBERS;
    list_problem_revisions(api::ListProblemRevisionsRequest) -> ListProblemRevisionsResponse for MEMBERS;
    get_problem_file(api::GetProblemFileRequest) -> GetProblemFileResponse for MEMBERS;
    revoke_implementation(api::RevokeImplementationRequest) -> RevokeImplementationResponse for &[Author, Operator];

    submit(Streaming<api::SubmitRequest>) -> SubmitResponse for &[Participant];
    get_submission(api::GetSubmissionRequest) -> GetSubmissionResponse for MEMBERS;
    list_submissions(api::ListSubmissionsRequest) -> ListSubmissionsResponse for MEMBERS;
    get_artifact(api::GetArtifactRequest) -> GetArtifactResponse for MEMBERS;
    withdraw_submission(api::WithdrawSubmissionRequest) -> WithdrawSubmissionResponse for &[Participant, Operator];

    get_run(api::GetRunRequest) -> GetRunResponse for Role::VARIANTS;
    list_runs(api::ListRunsRequest) -> ListRunsResponse for Role::VARIANTS;
    rerun(api::RerunRequest) -> RerunResponse for &[Author, Operator];
    revoke_run(api::RevokeRunRequest) -> RevokeRunResponse for &[Author, Operator];
    get_log(api::GetLogRequest) -> GetLogResponse for MEMBERS;
    redact_log(api::RedactLogRequest) -> RedactLogResponse for &[Operator];

    get_review_process(api::GetReviewProcessRequest) -> GetReviewProcessResponse for MEMBERS;
    respond_to_review(api::RespondToReviewRequest) -> RespondToReviewResponse for &[Participant];
    attest(api::AttestRequest) -> AttestResponse for &[Participant];
    get_attested_document(api::GetAttestedDocumentRequest) -> GetAttestedDocumentResponse for MEMBERS;
}
