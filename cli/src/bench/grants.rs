//! `--grants` and `--delegations`: tokens in place of inline terms.

use std::{sync::Arc, time::Duration};

use quittance_formats::{
    Digest, Hex,
    grant::{self, Chain, Grant, Holder, Intent},
    keys::Sign,
};
use quittance_proto::{
    admission::v1::{InvokeRequest, IssueGrantRequest, Terms},
    convert,
};
use quittance_signer::keyring::SigningKey;

use super::seller::TOOL;
use crate::{client::Client, request};

/// The key that tokens are bound to, and how often each is delegated.
pub struct Delegation {
    key: SigningKey,
    depth: u8,
}

impl Delegation {
    pub fn new(depth: u8) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self { key: SigningKey::from_seed(Hex(rand::random()))?, depth }))
    }
}

pub struct Token {
    text: String,
    grant_id: Digest,
    delegation: Option<Arc<Delegation>>,
}

impl Token {
    pub async fn issue(
        client: &Client,
        seller: String,
        terms: Terms,
        delegation: Option<Arc<Delegation>>,
    ) -> anyhow::Result<Self> {
        let request = IssueGrantRequest {
            request_id: request::new_id().to_string(),
            seller,
            tools: vec![TOOL.into()],
            holder_key: delegation.as_ref().map_or_default(|it| it.key.public_key().to_string()),
            max_depth: delegation.as_ref().map_or(0, |it| it.depth.into()),
            terms: Some(terms),
            max_invocations: i32::MAX,
            max_total: None,
            expire_time: Some(convert::timestamp(quittance_runtime::now() + Duration::from_hours(24))),
        };
        let mut chain = Chain::decode(&client.admission().issue_grant(request).await?.into_inner().token)?;
        if let Some(Delegation { key, depth }) = delegation.as_deref() {
            for max_depth in (0..*depth).rev() {
                let holder = Some(Holder { key: key.public_key(), max_depth });
                chain = Chain::decode(&chain.delegate(Grant { holder, ..chain.leaf().clone() }, key)?)?;
            }
        }
        Ok(Self { text: chain.to_string(), grant_id: chain.leaf().id(), delegation })
    }

    /// Puts the token in a request that is otherwise complete.
    pub fn present(&self, request: &mut InvokeRequest) {
        request.grants = vec![self.text.clone()];
        request.holder_proof = self.prove(request).unwrap_or_default();
    }

    fn prove(&self, request: &InvokeRequest) -> Option<String> {
        let key = &self.delegation.as_ref()?.key;
        let call = grant::Call {
            // The arguments are written in canonical form.
            arguments_sha256: Digest::of(&request.arguments),
            grant_id: self.grant_id,
            max_price: None,
            must_prepay: false,
            request_id: &request.request_id.parse().ok()?,
            tool: &request.tool.parse().ok()?,
        };
        Some(Intent::Invoke(call).sign(key).to_string())
    }
}
