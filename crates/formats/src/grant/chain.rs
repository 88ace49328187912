//! Tokens: a grant as its issuer signed it, and each grant that was then delegated from it.
//!
//! A link is `qg1.` and the base64url of the canonical JSON `{"grant", "issuer_key", "signature"}`.
//! A token is its links, root first, with `~` between them.

use std::{fmt, iter};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use super::{Grant, Widening};
use crate::{
    json::Canonical,
    keys::{self, KeySet, PublicKey, Sign, Signature, SignatureError},
};

pub const LINK_PREFIX: &str = "qg1.";
const LINK_SEPARATOR: char = '~';
const SIGNING_CONTEXT: &[u8] = b"quittance.grant.v1\0";

pub const MAX_TOKEN_BYTES: usize = 16 * 1024;

/// What a token holds. Trust it only once [`Chain::verify`] has passed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chain {
    pub root: SignedGrant,
    pub delegations: Vec<SignedGrant>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignedGrant {
    pub grant: Grant,
    /// One of the signer's keys or, in a delegation, that of the parent's holder.
    pub issuer_key: PublicKey,
    signature: Signature,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("it is longer than the limit of {MAX_TOKEN_BYTES} bytes")]
    TooLong,
    #[error("it is not `{LINK_PREFIX}` followed by base64url")]
    NotAToken,
    #[error("its content is not a grant: {0}")]
    Malformed(String),
    #[error("its content is not canonical JSON")]
    NotCanonical,
    #[error(transparent)]
    Signature(#[from] SignatureError),
    #[error("the delegation at depth {depth} is invalid: {cause}")]
    Delegation { depth: usize, cause: Widening },
}

impl Chain {
    pub fn decode(token: &str) -> Result<Self, TokenError> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(TokenError::TooLong);
        }
        let mut links = token.trim().split(LINK_SEPARATOR).map(SignedGrant::decode);
        let root = links.next().ok_or(TokenError::NotAToken)??;
        Ok(Self { root, delegations: links.collect::<Result<_, _>>()? })
    }

    /// Checks that one of `keys` issued the root, and that each holder in turn only narrowed it.
    pub fn verify(&self, keys: &KeySet) -> Result<(), TokenError> {
        keys.verify(self.root.issuer_key, &self.root.grant.signed_bytes(), self.root.signature)?;
        for (depth, (parent, link)) in (1..).zip(self.grants().zip(&self.delegations)) {
            let narrows = link.grant.check_delegation(parent, link.issuer_key);
            narrows.map_err(|cause| TokenError::Delegation { depth, cause })?;
            keys::verify(link.issuer_key, &link.grant.signed_bytes(), link.signature)?;
        }
        Ok(())
    }

    /// The token for `child`, which the holder of this chain signs with `key`. It needs no server.
    pub fn delegate(&self, child: Grant, key: &impl Sign) -> Result<String, TokenError> {
        let (child, depth) = (Grant { parent: Some(self.leaf().id()), ..child }, self.delegations.len() + 1);
        let narrows = child.check_delegation(self.leaf(), key.public_key());
        narrows.map_err(|cause| TokenError::Delegation { depth, cause })?;
        let token = format!("{self}{LINK_SEPARATOR}{}", child.sign(key));
        if token.len() > MAX_TOKEN_BYTES { Err(TokenError::TooLong) } else { Ok(token) }
    }

    /// Root first.
    pub fn grants(&self) -> impl Iterator<Item = &Grant> {
        iter::once(&self.root).chain(&self.delegations).map(|link| &link.grant)
    }

    /// The grant that the token's holder has. In a verified chain, all that it allows the others allow too.
    pub fn leaf(&self) -> &Grant {
        &self.delegations.last().unwrap_or(&self.root).grant
    }
}

/// The token.
impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.root.fmt(f)?;
        self.delegations.iter().try_for_each(|link| write!(f, "{LINK_SEPARATOR}{link}"))
    }
}

impl SignedGrant {
    fn decode(link: &str) -> Result<Self, TokenError> {
        let encoded = link.strip_prefix(LINK_PREFIX).ok_or(TokenError::NotAToken)?;
        let text = BASE64_URL_SAFE_NO_PAD.decode(encoded).map_err(|_| TokenError::NotAToken)?;
        let signed: Self =
            serde_json::from_slice(&text).map_err(|error| TokenError::Malformed(error.to_string()))?;
        if Canonical::of(&signed).as_bytes() == text { Ok(signed) } else { Err(TokenError::NotCanonical) }
    }
}

impl fmt::Display for SignedGrant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{LINK_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(Canonical::of(self).as_bytes()))
    }
}

impl Grant {
    /// The link that carries this grant. A root's link is a whole token.
    pub fn sign(self, key: &impl Sign) -> String {
        let signature = key.sign(&self.signed_bytes());
        SignedGrant { grant: self, issuer_key: key.public_key(), signature }.to_string()
    }

    fn signed_bytes(&self) -> Vec<u8> {
        keys::signed_bytes(SIGNING_CONTEXT, self)
    }
}
