//! Signatures and public keys.

use std::time::Duration;

use quittance_formats::{Tenant, grant::Grant, json::Canonical, keys::KeySet, receipt::Receipt};
use quittance_proto::signer::v1::{
    GetKeysRequest, SignItem, SignRequest, SignResult, sign_item::Document, sign_result,
    signer_service_client::SignerServiceClient,
};
use quittance_runtime::{
    batch::Batcher,
    client::{BatchedRpc, Calls, Connection, batched},
};
use tonic::{Request, Status};

use super::{PeerError, Service};

const SIGNER: Service = Service("the signer");
const KEYS_TIMEOUT: Duration = Duration::from_secs(3);

type Client = SignerServiceClient<Connection>;

pub struct Signer {
    client: Client,
    signatures: Batcher<Calls<Sign>>,
}

impl Signer {
    pub(super) fn new(connection: Connection) -> Self {
        let client = Client::new(connection);
        Self { signatures: batched(Sign(client.clone())), client }
    }

    pub async fn sign_receipt(&self, receipt: &Receipt, trace: &str) -> Result<Canonical, PeerError> {
        let text = serde_json::to_string(receipt).map_err(|_| SIGNER.unreadable())?;
        self.sign(&receipt.tenant_id, Document::Receipt(text), trace).await.map(Canonical::from_stored)
    }

    /// Returns the grant's token.
    pub async fn sign_grant(&self, grant: &Grant) -> Result<String, PeerError> {
        self.sign(&grant.tenant, Document::Grant(Canonical::of(grant).to_string()), "").await
    }

    async fn sign(&self, tenant: &Tenant, document: Document, trace: &str) -> Result<String, PeerError> {
        let item = SignItem { tenant: tenant.into(), traceparent: trace.into(), document: Some(document) };
        match self.signatures.submit(item).await.map_err(|status| SIGNER.unanswered(status))?.result {
            Some(sign_result::Result::Signed(signed)) => Ok(signed),
            Some(sign_result::Result::Error(error)) => Err(SIGNER.refused(error)),
            None => Err(SIGNER.unreadable()),
        }
    }

    pub async fn keys(&self) -> Result<KeySet, PeerError> {
        let mut request = Request::new(GetKeysRequest {});
        request.set_timeout(KEYS_TIMEOUT);
        let keys = Box::pin(self.client.clone().get_keys(request))
            .await
            .map_err(|status| SIGNER.unanswered(status))?;
        keys.into_inner().try_into().map_err(|_| SIGNER.unreadable())
    }
}

struct Sign(Client);

impl BatchedRpc for Sign {
    type Item = SignItem;
    type Result = SignResult;

    const NAME: &'static str = "admission.sign";

    async fn call(&self, items: Vec<SignItem>) -> Result<Vec<SignResult>, Status> {
        Ok(self.0.clone().sign(SignRequest { items }).await?.into_inner().results)
    }
}
