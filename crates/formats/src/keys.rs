//! Ed25519 public keys and signatures, and the set of keys that a reader trusts.

use serde::{Deserialize, Serialize};

use crate::{Hex, json::Canonical};

pub type PublicKey = Hex<32>;
pub type Signature = Hex<64>;

/// Whatever holds a private key. The formats decide which bytes it signs.
pub trait Sign {
    fn public_key(&self) -> PublicKey;
    fn sign(&self, message: &[u8]) -> Signature;
}

/// The keys that the signer publishes, as `quittance keys --json` writes them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeySet {
    pub keys: Vec<PublishedKey>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublishedKey {
    pub public_key: PublicKey,
    pub status: KeyStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum KeyStatus {
    /// Published ahead of its first use.
    Upcoming,
    Active,
    /// Signs no more. What it signed stays good.
    Retired,
    /// Someone else may have its secret, so its signature proves nothing.
    Compromised,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SignatureError {
    #[error("it is signed by the key {0}, which is not among the trusted keys")]
    UntrustedKey(PublicKey),
    #[error("its signature does not match its content")]
    Mismatch,
    #[error("it is signed by the key {0}, which is marked compromised, so it may be forged")]
    CompromisedKey(PublicKey),
}

impl KeySet {
    pub fn contains(&self, key: PublicKey) -> bool {
        self.keys.iter().any(|published| published.public_key == key)
    }

    /// Checks that `key` is one of ours and that it signed `message`.
    pub fn verify(&self, key: PublicKey, message: &[u8], signature: Signature) -> Result<(), SignatureError> {
        if !self.contains(key) {
            return Err(SignatureError::UntrustedKey(key));
        }
        verify(key, message, signature)?;
        self.check_uncompromised(key)
    }

    pub fn check_uncompromised(&self, key: PublicKey) -> Result<(), SignatureError> {
        let marked = PublishedKey { public_key: key, status: KeyStatus::Compromised };
        if self.keys.contains(&marked) { Err(SignatureError::CompromisedKey(key)) } else { Ok(()) }
    }

    /// For documents from our own store, which a thief of a key had no way to put there.
    pub fn trusting_compromised(mut self) -> Self {
        for key in self.keys.iter_mut().filter(|key| key.status == KeyStatus::Compromised) {
            key.status = KeyStatus::Retired;
        }
        self
    }
}

/// Checks that `key` signed `message`. Whether to trust the key is the caller's concern.
pub(crate) fn verify(key: PublicKey, message: &[u8], signature: Signature) -> Result<(), SignatureError> {
    ed25519_dalek::VerifyingKey::from_bytes(&key.0)
        .and_then(|key| key.verify_strict(message, &ed25519_dalek::Signature::from_bytes(&signature.0)))
        .map_err(|_| SignatureError::Mismatch)
}

/// Each kind of document has its own `context`, and a receipt's signed bytes start with `{`. So no
/// signature serves for two kinds.
pub(crate) fn signed_bytes(context: &[u8], document: &impl Serialize) -> Vec<u8> {
    [context, Canonical::of(document).as_bytes()].concat()
}
