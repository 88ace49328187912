//! The data folder: the keys and credentials that are made on first use, and who may use it at once.

use std::{
    fs::{File, TryLockError},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use quittance_formats::Digest;
use quittance_runtime::{
    access::{Principal, PrincipalsFile, Role, generate_token},
    files, now,
};
use secrecy::{ExposeSecret, SecretString};

use super::{Service, Settings};
use crate::input;

impl Settings {
    pub(super) fn principals_file(&self) -> PathBuf {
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
    // The client's token is made after the key. Once it exists, a missing key was lost, and a new one
    // would silently disown every receipt.
    let needs_key = || {
        settings.signing_keys.is_none()
            && !settings.key_file().exists()
            && !settings.client_token_file().exists()
    };
    let needs_principals = || !settings.principals_file().exists();
    if settings.principals.is_some() || !(needs_key() || needs_principals()) {
        return Ok(());
    }

    files::create_private_dir(&settings.data)?;
    let lock = File::options().create(true).append(true).mode(0o600).open(settings.data.join("setup.lock"));
    let lock = lock.with_context(|| format!("cannot write in {}", settings.data.display()))?;
    lock.lock()?;
    if needs_key() {
        quittance_signer::keyring::add_key(&settings.key_file(), now(), now())?;
    }
    if needs_principals() {
        if settings.admission_token_file.is_none() {
            ensure_token(&settings.admission_token_file())?;
        }
        ensure_token(&settings.client_token_file())?;
        files::write_private(&settings.principals_file(), &toml::to_string(&first_principals(settings)?)?)?;
    }
    Ok(())
}

fn first_principals(settings: &Settings) -> anyhow::Result<PrincipalsFile> {
    let hash_in = |path: PathBuf| anyhow::Ok(vec![Digest::of(read_token(&path)?.expose_secret())]);
    let admission = Principal {
        name: "admission".into(),
        tenant: None,
        roles: vec![Role::Admission],
        token_sha256: hash_in(settings.admission_token_file())?,
    };
    let owner = Principal {
        name: "owner".into(),
        tenant: Some("default".parse()?),
        roles: vec![Role::Backend, Role::Operator, Role::Approver, Role::Author, Role::Participant],
        token_sha256: hash_in(settings.client_token_file())?,
    };
    Ok(PrincipalsFile { principals: vec![admission, owner] })
}

fn ensure_token(path: &Path) -> anyhow::Result<()> {
    if path.exists() { Ok(()) } else { files::write_private(path, generate_token().expose_secret()) }
}

pub(super) fn read_token(path: &Path) -> anyhow::Result<SecretString> {
    Ok(input::read_text(path)?.trim().into())
}
