//! The gRPC API: who may call what.

mod checks;
mod convert;
mod runs;

use std::sync::Arc;

use quittance_proto::verification::v1 as api;
use quittance_proto::verification::v1::verification_service_server::VerificationService;
use quittance_runtime::access::{Caller, Role};
use strum::VariantArray;
use tonic::{Request, Response, Status};

use crate::service::Service;

pub struct Api(pub Arc<Service>);

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl VerificationService for Api {
    async fn check(&self, request: Request<api::CheckRequest>) -> Reply<api::CheckResponse> {
        Caller::of(&request, &[Role::Admission])?;
        Ok(checks::check(&self.0, request.into_inner()).await?.into())
    }

    async fn get_run(&self, request: Request<api::GetRunRequest>) -> Reply<api::GetRunResponse> {
        Ok(runs::get(&self.0, Caller::of(&request, Role::VARIANTS)?, request.into_inner()).await?.into())
    }

    async fn list_runs(&self, request: Request<api::ListRunsRequest>) -> Reply<api::ListRunsResponse> {
        Ok(runs::list(&self.0, Caller::of(&request, Role::VARIANTS)?, request.into_inner()).await?.into())
    }
}
