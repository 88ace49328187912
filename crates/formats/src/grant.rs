//! Grants: signed permission to buy one seller's tool at one price, within caps.
//!
//! A token is `qg1.` and the base64url of the canonical JSON `{"grant", "issuer_key", "signature"}`.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use crate::{
    AccountId, Amount, Currency, Digest, Rail, RequestId, SellerId, Tenant, Timestamp, ToolName,
    constraint::Constraint,
    json::Canonical,
    keys::{KeySet, PublicKey, Sign, Signature, SignatureError},
};

const TOKEN_PREFIX: &str = "qg1.";

/// A receipt's signed bytes start with `{`, so no signature serves as both.
const SIGNING_CONTEXT: &[u8] = b"quittance.grant.v1\0";

pub const MAX_TOKEN_BYTES: usize = 16 * 1024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub tenant: Tenant,
    /// Tells apart grants that are otherwise the same.
    pub request_id: RequestId,
    pub payer: AccountId,
    pub seller: SellerId,
    pub tool: ToolName,
    pub rail: Rail,
    pub currency: Currency,
    /// What each call holds.
    pub price: Amount,
    pub max_total: Amount,
    pub max_invocations: u32,
    /// Unix seconds.
    pub expires_at: i64,
    pub constraints: Vec<Constraint>,
}

impl Grant {
    /// The hash that spending is counted by. It leaves out the key, so a grant signed again after a
    /// rotation draws on the same budget.
    pub fn id(&self) -> Digest {
        Canonical::of(self).digest()
    }

    pub fn expiry(&self) -> Timestamp {
        Timestamp::from_seconds(self.expires_at)
    }

    /// The token that carries this grant.
    pub fn sign(self, key: &impl Sign) -> String {
        let signature = key.sign(&self.signed_bytes());
        let signed = SignedGrant { grant: self, issuer_key: key.public_key(), signature };
        format!("{TOKEN_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(Canonical::of(&signed).as_bytes()))
    }

    fn signed_bytes(&self) -> Vec<u8> {
        [SIGNING_CONTEXT, Canonical::of(self).as_bytes()].concat()
    }
}

/// What a token holds. Trust it only once [`SignedGrant::verify`] has passed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignedGrant {
    pub grant: Grant,
    pub issuer_key: PublicKey,
    signature: Signature,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("it is longer than the limit of {MAX_TOKEN_BYTES} bytes")]
    TooLong,
    #[error("it is not `{TOKEN_PREFIX}` followed by base64url")]
    NotAToken,
    #[error("its content is not a grant: {0}")]
    Malformed(String),
    #[error("its content is not canonical JSON")]
    NotCanonical,
    #[error(transparent)]
    Signature(#[from] SignatureError),
}

impl SignedGrant {
    pub fn decode(token: &str) -> Result<Self, TokenError> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(TokenError::TooLong);
        }
        let encoded = token.trim().strip_prefix(TOKEN_PREFIX).ok_or(TokenError::NotAToken)?;
        let text = BASE64_URL_SAFE_NO_PAD.decode(encoded).map_err(|_| TokenError::NotAToken)?;
        let signed: Self =
            serde_json::from_slice(&text).map_err(|error| TokenError::Malformed(error.to_string()))?;
        if Canonical::of(&signed).as_bytes() == text { Ok(signed) } else { Err(TokenError::NotCanonical) }
    }

    pub fn verify(&self, keys: &KeySet) -> Result<(), SignatureError> {
        keys.verify(self.issuer_key, &self.grant.signed_bytes(), self.signature)
    }
}
