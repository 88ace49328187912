//! The data folder: the keys and credentials that are made on first use, and who may use it at once.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use quittance_formats::{Digest, Tenant};
use quittance_runtime::{
    access::{Principal, PrincipalsFile, Role, generate_token},
    files, now,
};
use secrecy::{ExposeSecret, SecretString};

use super::{Service, Settings};
use crate::{client::ClientConfig, input};

impl Settings {
    pub fn principals_file(&self) -> PathBuf {
        self.principals.clone().unwrap_or_else(|| self.data.join("principals.toml"))
    }

    pub fn key_file(&self) -> PathBuf {
        self.signing_keys.clone().unwrap_or_else(|| self.data.join("signing-keys.toml"))
    }

    pub(super) fn admission_token_file(&self) -> PathBuf {
        self.admission_token_file.clone().unwrap_or_else(|| self.data.join("admission.token"))
    }

    pub(super) fn client_token_file(&self) -> PathBuf {
        self.data.join("client.token")
    }
}

/// Claims a SQLite folder until the file is dropped: all of it for `up`, a share of it for one service.
///
/// Each database also has a lock of its own. This one refuses before any port is taken or any work begins.
pub(super) fn claim(folder: &Path, services: &[Service]) -> anyhow::Result<File> {
    files::create_private_dir(folder)?;
    let claim = File::open(folder).with_context(|| format!("cannot open {}", folder.display()))?;
    match if services.len() > 1 { claim.try_lock() } else { claim.try_lock_shared() } {
        Err(TryLockError::WouldBlock) => bail!(
            "another process is using {}; SQLite allows one, so stop that process, or use PostgreSQL for replicas",
            folder.display()
        ),
        locked => locked?,
    }
    Ok(claim)
}

/// Makes the folder's keys and credentials on its first use. Files that the settings name are never made.
pub(super) fn prepare(settings: &Settings) -> anyhow::Result<()> {
    // The credentials are made after the key. Once they exist, a missing key was lost, and a new one
    // would silently disown every receipt.
    let needs_key = || {
        settings.signing_keys.is_none()
            && !settings.key_file().exists()
            && !settings.client_token_file().exists()
            && !ClientConfig::path_in(&settings.data).exists()
    };
    let needs_principals = || !settings.principals_file().exists();
    if settings.principals.is_some() || !(needs_key() || needs_principals()) {
        return Ok(());
    }

    files::create_private_dir(&settings.data)?;
    let _lock = files::lock_beside(&settings.data.join("setup"))?;
    if needs_key() {
        quittance_signer::keyring::add_key(&settings.key_file(), now(), now())?;
    }
    if needs_principals() {
        if settings.admission_token_file.is_none() {
            ensure_token(&settings.admission_token_file())?;
        }
        ensure_token(&settings.client_token_file())?;
        let hash_in = |path: PathBuf| anyhow::Ok(Digest::of(read_token(&path)?.expose_secret()));
        let admission =
            Principal { token_sha256: vec![hash_in(settings.admission_token_file())?], ..admission() };
        let principals = vec![admission, owner("default".parse()?, hash_in(settings.client_token_file())?)];
        files::write_private(&settings.principals_file(), &toml::to_string(&PrincipalsFile { principals })?)?;
    }
    Ok(())
}

/// The principal of the admission service, as yet with no credential.
pub fn admission() -> Principal {
    Principal { name: "admission".into(), roles: vec![Role::Admission], ..Principal::default() }
}

/// A tenant's first principal.
pub fn owner(tenant: Tenant, token: Digest) -> Principal {
    Principal {
        name: "owner".into(),
        tenant: Some(tenant),
        roles: vec![Role::Backend, Role::Operator, Role::Approver, Role::Author, Role::Participant],
        token_sha256: vec![token],
        ..Principal::default()
    }
}

fn ensure_token(path: &Path) -> anyhow::Result<()> {
    if path.exists() { Ok(()) } else { files::write_private(path, generate_token().expose_secret()) }
}

pub(super) fn read_token(path: &Path) -> anyhow::Result<SecretString> {
    Ok(input::read_text(path)?.trim().into())
}
