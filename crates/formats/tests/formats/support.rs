//! What several modules need.

use ed25519_dalek::Signer;
use proptest::test_runner::{Config, RngSeed};
use quittance_formats::{
    Hex,
    json::Canonical,
    keys::{KeySet, KeyStatus, PublicKey, PublishedKey, Sign, Signature},
};

/// The same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(8785), failure_persistence: None, ..Config::default() }
}

#[track_caller]
pub fn canonical(text: impl AsRef<[u8]>) -> String {
    Canonical::parse(text).unwrap().to_string()
}

/// A signing key whose seed is one byte, repeated.
pub struct Key(pub u8);

impl Key {
    fn pair(&self) -> ed25519_dalek::SigningKey {
        ed25519_dalek::SigningKey::from_bytes(&[self.0; 32])
    }

    pub fn trusted(&self) -> KeySet {
        trusting(self.public_key())
    }
}

impl Sign for Key {
    fn public_key(&self) -> PublicKey {
        Hex(self.pair().verifying_key().to_bytes())
    }

    fn sign(&self, message: &[u8]) -> Signature {
        Hex(self.pair().sign(message).to_bytes())
    }
}

pub fn trusting(public_key: PublicKey) -> KeySet {
    KeySet { keys: vec![PublishedKey { public_key, status: KeyStatus::Active }] }
}

/// The JSON Pointer of everything inside `value`.
pub fn pointers_into(value: &serde_json::Value) -> Vec<String> {
    let children: Vec<_> = match value {
        serde_json::Value::Object(members) => {
            members.iter().map(|(key, child)| (key.replace('~', "~0").replace('/', "~1"), child)).collect()
        }
        serde_json::Value::Array(items) => {
            items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect()
        }
        _ => Vec::new(),
    };
    let with_descendants = |(token, child)| {
        let tails = std::iter::once(String::new()).chain(pointers_into(child));
        tails.map(move |tail| format!("/{token}{tail}"))
    };
    children.into_iter().flat_map(with_descendants).collect()
}

/// Every document that differs from `document` in one place: a value changed or removed, or a member added.
pub fn tamperings(document: &serde_json::Value) -> Vec<serde_json::Value> {
    use serde_json::Value;

    let mut tampered = Vec::new();
    for pointer in std::iter::once(String::new()).chain(pointers_into(document)) {
        let mut changed = document.clone();
        match changed.pointer_mut(&pointer).unwrap() {
            Value::Object(members) => drop(members.insert("note".into(), "unsigned".into())),
            Value::Array(items) => items.push(items[0].clone()),
            // A hex digit, so that a digest, key or signature stays well-formed.
            Value::String(text) => {
                let last = text.pop();
                text.push(if last == Some('0') { '1' } else { '0' });
            }
            other => *other = (other.as_i64().unwrap() + 1).into(),
        }
        tampered.push(changed);
        if let Ok(pointer) = pointer.parse() {
            tampered
                .push(serde_json::from_slice(Canonical::of(document).remove(&pointer).as_bytes()).unwrap());
        }
    }
    tampered
}
