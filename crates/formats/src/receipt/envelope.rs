//! A receipt's `id` and `signature`, which cover every other member, known or not.

use serde::Deserialize;

use crate::{
    Digest,
    json::{Canonical, JsonError},
    keys::{KeySet, PublicKey, Sign, Signature, SignatureError},
};

/// The members that vouch for the rest of a receipt.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Seal {
    pub id: Digest,
    pub kernel_key: PublicKey,
    pub signature: Signature,
}

impl Seal {
    /// Reads a receipt's seal, and checks nothing.
    pub fn of(receipt: &Canonical) -> Result<Self, serde_json::Error> {
        serde_json::from_slice(receipt.as_bytes())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReceiptError {
    #[error("it is not JSON: {0}")]
    Json(#[from] JsonError),
    #[error("it is not a receipt: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("its id does not match its content, so it was changed after it was signed")]
    WrongId,
    #[error(transparent)]
    Signature(#[from] SignatureError),
    #[error("its `parameter_hash` does not match its `parameters`")]
    ParameterHash,
}

/// Adds `id` and `signature` to a receipt's body.
pub(super) fn seal(body: &Canonical, key: &impl Sign) -> Canonical {
    let id = body.digest();
    let signature = key.sign(&signed_bytes(body, id));
    let members = body.as_bytes().strip_prefix(b"{").expect("a receipt is an object");
    let sealed = [format!(r#"{{"id":"{id}","signature":"{signature}","#).as_bytes(), members].concat();
    Canonical::parse(sealed).expect("a receipt's body has members, and neither of these")
}

/// Checks the seal of any receipt in Chio's format, and returns the body that it covers.
pub fn open(text: impl AsRef<[u8]>, keys: &KeySet) -> Result<(Seal, Canonical), ReceiptError> {
    let receipt = Canonical::parse(text)?;
    let seal = Seal::of(&receipt)?;
    let pointers = ["/id", "/signature"].into_iter().flat_map(str::parse);
    let body = pointers.fold(receipt, |rest, pointer| rest.remove(&pointer));
    if body.digest() != seal.id {
        return Err(ReceiptError::WrongId);
    }
    keys.verify(seal.kernel_key, &signed_bytes(&body, seal.id), seal.signature)?;
    Ok((seal, body))
}

fn signed_bytes(body: &Canonical, id: Digest) -> Vec<u8> {
    [br#"{"body":"#, body.as_bytes(), format!(r#","id":"{id}"}}"#).as_bytes()].concat()
}
