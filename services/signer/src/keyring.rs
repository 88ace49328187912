//! The key file: every key there has ever been, oldest first.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use quittance_formats::{
    Hex, Timestamp,
    keys::{KeySet, KeyStatus, PublicKey, PublishedKey, Sign, Signature},
};
use quittance_runtime::files::{self, Reloading};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyFile {
    #[serde(rename = "key")]
    keys: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    public_key: PublicKey,
    /// The seed. It is dropped at the first rotation after the key has retired.
    secret_key: Option<Hex<32>>,
    /// Unix seconds.
    signs_from: i64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    compromised: bool,
}

impl Entry {
    fn can_sign(&self) -> bool {
        self.secret_key.is_some() && !self.compromised
    }
}

/// Of the keys that can sign, the last whose time has come, or else the first.
fn active_index(entries: &[Entry], now: Timestamp) -> usize {
    let due = entries.iter().rposition(|entry| entry.can_sign() && entry.signs_from <= now.seconds());
    due.or_else(|| entries.iter().position(Entry::can_sign)).unwrap_or(0)
}

impl KeyFile {
    fn add(&mut self, signs_from: Timestamp) -> anyhow::Result<PublicKey> {
        let seed = Hex(rand::random());
        let (public_key, signs_from) = (SigningKey::from_seed(seed)?.public_key(), signs_from.seconds());
        self.keys.push(Entry { public_key, secret_key: Some(seed), signs_from, compromised: false });
        Ok(public_key)
    }
}

/// Applies `change` to the file, and drops the secrets of the keys that had retired before it.
fn change<T>(
    path: &Path,
    now: Timestamp,
    change: impl FnOnce(&mut KeyFile) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    // Two changes at once would otherwise lose a key that may already have signed.
    let _lock = files::lock_beside(path)?;
    let mut file = if path.exists() { files::read_toml(path)? } else { KeyFile::default() };
    let retired = active_index(&file.keys, now);
    file.keys[..retired].iter_mut().for_each(|entry| entry.secret_key = None);
    let outcome = change(&mut file)?;
    files::write_private(path, &toml::to_string(&file)?)?;
    Ok(outcome)
}

/// Adds a key that signs from `signs_from` on, and makes the file if this is its first.
pub fn add_key(path: &Path, now: Timestamp, signs_from: Timestamp) -> anyhow::Result<PublicKey> {
    change(path, now, |file| file.add(signs_from))
}

/// Marks `key` compromised. If it is the one that signs, this returns the new key that signs in its place.
pub fn mark_compromised(path: &Path, key: PublicKey, now: Timestamp) -> anyhow::Result<Option<PublicKey>> {
    change(path, now, |file| {
        let index = file.keys.iter().position(|entry| entry.public_key == key);
        let index = index.with_context(|| format!("{} has no key {key}", path.display()))?;
        let was_active = index == active_index(&file.keys, now);
        (file.keys[index].compromised, file.keys[index].secret_key) = (true, None);
        was_active.then(|| file.add(now)).transpose()
    })
}

pub(crate) fn open(path: PathBuf) -> anyhow::Result<Reloading<Keyring>> {
    let shown = path.display();
    let mode = fs::metadata(&path).with_context(|| format!("cannot read {shown}"))?.permissions().mode();
    // The group may read it, since that is how Kubernetes hands a secret to a pod that is not root.
    ensure!(mode & 0o007 == 0, "other users can read the signing keys; run `chmod 600 {shown}`");
    Reloading::open::<KeyFile>(path)
}

pub(crate) struct Keyring {
    entries: Vec<Entry>,
    /// One for each entry that still has its secret.
    keys: Vec<Option<SigningKey>>,
}

impl TryFrom<KeyFile> for Keyring {
    type Error = anyhow::Error;

    fn try_from(file: KeyFile) -> anyhow::Result<Self> {
        let load = |entry: &Entry| {
            let key = entry.secret_key.map(SigningKey::from_seed).transpose()?;
            let is_a_pair = key.as_ref().is_none_or(|key| key.public_key == entry.public_key);
            ensure!(is_a_pair, "the `secret_key` of {} belongs to another key", entry.public_key);
            Ok(key)
        };
        let keys = file.keys.iter().map(load).collect::<anyhow::Result<Vec<_>>>()?;
        let newest = file.keys.iter().rfind(|entry| !entry.compromised);
        ensure!(
            newest.is_some_and(Entry::can_sign),
            "the last key needs its `secret_key`, and must not be compromised"
        );
        Ok(Self { entries: file.keys, keys })
    }
}

impl Keyring {
    pub fn active(&self, now: Timestamp) -> Option<&SigningKey> {
        self.keys.get(active_index(&self.entries, now))?.as_ref()
    }

    pub fn published(&self, now: Timestamp) -> KeySet {
        let active = active_index(&self.entries, now);
        let publish = |(index, entry): (usize, &Entry)| {
            let status = match index.cmp(&active) {
                _ if entry.compromised => KeyStatus::Compromised,
                std::cmp::Ordering::Less => KeyStatus::Retired,
                std::cmp::Ordering::Equal => KeyStatus::Active,
                std::cmp::Ordering::Greater => KeyStatus::Upcoming,
            };
            PublishedKey { public_key: entry.public_key, status }
        };
        KeySet { keys: self.entries.iter().enumerate().map(publish).collect() }
    }
}

/// Signs with AWS-LC, whose assembly is faster than the library that verifies.
pub struct SigningKey {
    pair: Ed25519KeyPair,
    public_key: PublicKey,
}

impl SigningKey {
    pub fn from_seed(seed: Hex<32>) -> anyhow::Result<Self> {
        let pair =
            Ed25519KeyPair::from_seed_unchecked(&seed.0).map_err(|cause| anyhow!("not a key: {cause}"))?;
        Ok(Self { public_key: Hex(pair.public_key().as_ref().try_into()?), pair })
    }
}

impl Sign for SigningKey {
    fn public_key(&self) -> PublicKey {
        self.public_key
    }

    fn sign(&self, message: &[u8]) -> Signature {
        Hex(self.pair.sign(message).as_ref().try_into().expect("an Ed25519 signature has 64 bytes"))
    }
}
