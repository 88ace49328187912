//! The signer's RPCs.

use quittance_formats::{Tenant, grant::Grant, receipt::Receipt};
use quittance_proto::signer::v1::{
    GetKeysRequest, GetKeysResponse, SignItem, SignRequest, SignResponse, SignResult, sign_item::Document,
    sign_result, signer_service_server::SignerService,
};
use quittance_runtime::{
    access::{Caller, Role},
    files::Reloading,
    now,
    problem::Problem,
};
use serde::de::DeserializeOwned;
use tonic::{Code, Request, Response, Status};

use crate::{
    keyring::{Keyring, SigningKey},
    metrics::{TRACER, count_signatures},
};

pub(crate) struct Api {
    pub keyring: Reloading<Keyring>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("the item has no document")]
    NoDocument,
    #[error("the document is not of its type: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("the document names another tenant than its item")]
    WrongTenant,
    #[error("the key that should sign now has no secret")]
    NoActiveKey,
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (code, reason) = match error {
            Error::NoDocument | Error::Malformed(_) => (Code::InvalidArgument, "MALFORMED_DOCUMENT"),
            Error::WrongTenant => (Code::InvalidArgument, "WRONG_TENANT"),
            Error::NoActiveKey => (Code::Unavailable, "NO_ACTIVE_KEY"),
        };
        Self::new(code, reason, error)
    }
}

#[tonic::async_trait]
impl SignerService for Api {
    async fn sign(&self, request: Request<SignRequest>) -> Result<Response<SignResponse>, Status> {
        Caller::of(&request, &[Role::Admission])?;
        let _spans = TRACER.batch("Sign", &request.get_ref().items, |item| &item.traceparent);
        let keyring = self.keyring.current();
        let key = keyring.active(now()).ok_or_else(|| Problem::from(Error::NoActiveKey))?;
        let answer = |item| {
            let result = match sign(item, key) {
                Ok(signed) => sign_result::Result::Signed(signed),
                Err(error) => sign_result::Result::Error(Problem::from(error).into()),
            };
            SignResult { result: Some(result) }
        };
        let results: Vec<_> = request.into_inner().items.into_iter().map(answer).collect();
        count_signatures(&results);
        Ok(SignResponse { results }.into())
    }

    async fn get_keys(&self, _: Request<GetKeysRequest>) -> Result<Response<GetKeysResponse>, Status> {
        Ok(GetKeysResponse::from(&self.keyring.current().published(now())).into())
    }
}

fn sign(item: SignItem, key: &SigningKey) -> Result<String, Error> {
    Ok(match item.document.ok_or(Error::NoDocument)? {
        Document::Receipt(text) => {
            read(&text, &item.tenant, |it: &Receipt| &it.tenant_id)?.sign(key).to_string()
        }
        Document::Grant(text) => read(&text, &item.tenant, |it: &Grant| &it.tenant)?.sign(key),
    })
}

/// What gets signed is the typed document, never the text that it came as.
fn read<D: DeserializeOwned>(text: &str, tenant: &str, tenant_of: fn(&D) -> &Tenant) -> Result<D, Error> {
    let document = serde_json::from_str(text)?;
    if tenant_of(&document).as_str() == tenant { Ok(document) } else { Err(Error::WrongTenant) }
}
