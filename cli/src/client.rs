//! `client.toml`, and the connections that it describes.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::ensure;
use futures::future::join_all;
use quittance_formats::{UserId, keys::KeySet};
use quittance_proto::{
    admission::v1::admission_service_client::AdmissionServiceClient,
    payments::v1::payments_service_client::PaymentsServiceClient,
    signer::v1::{GetKeysRequest, signer_service_client::SignerServiceClient},
    verification::v1::verification_service_client::VerificationServiceClient,
};
use quittance_runtime::{
    MAX_INTERNAL_MESSAGE_BYTES,
    access::USER_HEADER,
    client::{Connection, Replica, Standing},
    files,
    tls::{Connector, TlsFiles},
};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use url::Url;

use crate::{failure, server::Service};

const RELAY_TIMEOUT: Duration = Duration::from_secs(5);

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
            "there is no {}; start `quittance up --data DIR`, and set QUITTANCE_CONFIG to DIR/client.toml",
            path.display()
        );
        let config: Self = files::read_toml(&path)?;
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

/// Connections to the four services. Clones share them.
#[derive(Clone)]
pub struct Client {
    admission: Connection,
    payments: Connection,
    verification: Connection,
    signer: Option<Connection>,
}

impl Client {
    pub fn connection(&self, service: Service) -> Connection {
        match service {
            Service::Admission => self.admission.clone(),
            Service::Payments => self.payments.clone(),
            Service::Verification => self.verification.clone(),
            Service::Signer => self.signer.as_ref().unwrap_or(&self.admission).clone(),
        }
    }

    /// How each replica of each service stands.
    pub async fn roll_call(&self) -> Vec<(Service, Vec<Replica>)> {
        join_all(Service::ALL.map(async |service| match (service, &self.signer) {
            (Service::Signer, None) => (service, vec![self.signer_behind_admission().await]),
            _ => (service, self.connection(service).roll_call().await),
        }))
        .await
    }

    async fn signer_behind_admission(&self) -> Replica {
        let answer = tokio::time::timeout(RELAY_TIMEOUT, self.signer().get_keys(GetKeysRequest {})).await;
        let standing = match answer {
            Ok(Ok(keys)) => Ok(Standing::of(&keys, true)),
            Ok(Err(status)) => Err(failure::describe(&status)),
            Err(_) => Err("no answer in time".into()),
        };
        Replica { address: "behind admission".into(), standing }
    }

    /// What is wrong with the first service that has no serving replica.
    pub async fn trouble(&self) -> Option<String> {
        let roll = self.roll_call().await;
        let (service, replicas) =
            roll.iter().find(|(_, replicas)| !replicas.iter().any(Replica::is_serving))?;
        let Replica { address, standing } = replicas.first()?;
        Some(format!(
            "{service} at {address}: {}",
            standing.as_ref().err().map_or("not serving", String::as_str)
        ))
    }

    fn signer(&self) -> SignerServiceClient<Connection> {
        SignerServiceClient::new(self.connection(Service::Signer))
    }

    pub fn admission(&self) -> AdmissionServiceClient<Connection> {
        AdmissionServiceClient::new(self.admission.clone())
            .max_decoding_message_size(MAX_INTERNAL_MESSAGE_BYTES)
    }

    pub fn payments(&self) -> PaymentsServiceClient<Connection> {
        PaymentsServiceClient::new(self.payments.clone())
    }

    pub fn verification(&self) -> VerificationServiceClient<Connection> {
        VerificationServiceClient::new(self.verification.clone())
            .max_decoding_message_size(MAX_INTERNAL_MESSAGE_BYTES)
    }

    /// The keys that the signer publishes.
    pub async fn keys(&self) -> anyhow::Result<KeySet> {
        let published = self.signer().get_keys(GetKeysRequest {}).await?;
        Ok(published.into_inner().try_into()?)
    }
}
