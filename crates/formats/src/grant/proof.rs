//! A holder's signature on one request.
//!
//! It needs no time or challenge: it covers the request id, so sending it again can only be a replay.

use serde::Serialize;

use crate::{
    Amount, Digest, RequestId, ToolName,
    keys::{self, PublicKey, Sign, Signature, SignatureError},
};

const SIGNING_CONTEXT: &[u8] = b"quittance.proof.v1\0";

/// What the holder asks for. The grant's id stands for its tenant, payer, seller and terms.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent<'a> {
    Invoke(Call<'a>),
    Preflight(Call<'a>),
    Revoke { grant_id: Digest },
}

#[derive(Serialize)]
pub struct Call<'a> {
    pub arguments_sha256: Digest,
    pub grant_id: Digest,
    pub max_price: Option<Amount>,
    pub must_prepay: bool,
    pub request_id: &'a RequestId,
    pub tool: &'a ToolName,
}

impl Intent<'_> {
    pub fn sign(&self, key: &impl Sign) -> Signature {
        key.sign(&keys::signed_bytes(SIGNING_CONTEXT, self))
    }

    pub fn verify(&self, holder: PublicKey, proof: Signature) -> Result<(), SignatureError> {
        keys::verify(holder, &keys::signed_bytes(SIGNING_CONTEXT, self), proof)
    }
}
