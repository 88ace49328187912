//! `client.toml`: where the services are, and the caller's credential.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use quittance_formats::UserId;
use quittance_runtime::{
    access::USER_HEADER,
    client::Connection,
    files,
    tls::{Connector, TlsFiles},
};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use url::Url;

use super::Client;
use crate::failure::Next;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClientConfig {
    /// A client certificate can take its place.
    #[serde(serialize_with = "expose")]
    pub token: Option<SecretString>,
    pub admission: Addresses,
    pub payments: Addresses,
    pub verification: Addresses,
    /// Without it, the public keys come by way of admission.
    pub signer: Option<Addresses>,
    pub tls: Option<TlsFiles>,
}

fn expose<S: Serializer>(secret: &Option<SecretString>, serializer: S) -> Result<S::Ok, S::Error> {
    secret.as_ref().map(ExposeSecret::expose_secret).serialize(serializer)
}

impl ClientConfig {
    pub fn path_in(folder: &Path) -> PathBuf {
        folder.join("client.toml")
    }

    /// Reads the file at `path`, or the one in the data folder at `path`.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let path = if path.is_dir() { Self::path_in(path) } else { path.into() };
        ensure!(
            path.exists(),
            "there is no {}; start `quittance up`, and name the client.toml that it writes with --config or QUITTANCE_CONFIG",
            path.display()
        );
        let next = Next("--config takes a client.toml, as `quittance up` and `quittance init` write it");
        let config: Self = files::read_toml(&path).context(next)?;
        let folder = path.parent().unwrap_or(Path::new(""));
        Ok(Self { tls: config.tls.map(|files| files.under(folder)), ..config })
    }

    /// Connects lazily, so a command needs only the services that it uses to be running.
    pub fn connect(&self, acting_for: Option<&UserId>) -> anyhow::Result<Client> {
        let tls = self.tls.as_ref().map(Connector::open).transpose()?;
        let open = |addresses: &Addresses| {
            let connection = Connection::open(addresses.urls(), tls.as_ref())?;
            let connection = self.token.iter().try_fold(connection, Connection::with_token)?;
            anyhow::Ok(match acting_for {
                Some(user) => connection.with_header(USER_HEADER, user.as_str().try_into()?),
                None => connection,
            })
        };
        Ok(Client {
            admission: open(&self.admission)?,
            payments: open(&self.payments)?,
            verification: open(&self.verification)?,
            signer: self.signer.as_ref().map(open).transpose()?,
        })
    }
}

/// Where one service's replicas are.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a URL such as \"http://127.0.0.1:7400\", or a list of them")]
pub enum Addresses {
    One(Url),
    Several(Vec<Url>),
}

impl Addresses {
    pub fn urls(&self) -> &[Url] {
        match self {
            Self::One(url) => std::slice::from_ref(url),
            Self::Several(urls) => urls,
        }
    }
}
