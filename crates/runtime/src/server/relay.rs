//! The public keys by way of admission, for those whom the network keeps from the signer.

use std::time::Duration;

use quittance_proto::signer::v1::{
    GetKeysRequest, GetKeysResponse, SignRequest, SignResponse,
    signer_service_client::SignerServiceClient,
    signer_service_server::{SignerService, SignerServiceServer},
};
use tonic::{Code, Request, Response, Status};

use crate::{client::Connection, problem::Problem};

const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_REQUEST_BYTES: usize = 1024;

pub(super) struct Relay(Connection);

pub(super) fn to(signer: Connection) -> SignerServiceServer<Relay> {
    SignerServiceServer::new(Relay(signer)).max_decoding_message_size(MAX_REQUEST_BYTES)
}

#[tonic::async_trait]
impl SignerService for Relay {
    async fn sign(&self, _: Request<SignRequest>) -> Result<Response<SignResponse>, Status> {
        Err(Problem::new(Code::Unimplemented, "NOT_THE_SIGNER", "only the signer itself signs").into())
    }

    async fn get_keys(&self, _: Request<GetKeysRequest>) -> Result<Response<GetKeysResponse>, Status> {
        let mut signer = SignerServiceClient::new(self.0.clone());
        let answer = tokio::time::timeout(TIMEOUT, signer.get_keys(GetKeysRequest {})).await;
        answer.ok().and_then(Result::ok).ok_or_else(|| {
            Problem::new(Code::Unavailable, "SIGNER_UNAVAILABLE", "admission cannot reach the signer").into()
        })
    }
}
