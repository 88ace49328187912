//! `client.toml`, and the connections that it describes.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::ensure;
use quittance_formats::{UserId, keys::KeySet};
use quittance_proto::{
    admission::v1::admission_service_client::AdmissionServiceClient,
    payments::v1::payments_service_client::PaymentsServiceClient,
    signer::v1::{GetKeysRequest, signer_service_client::SignerServiceClient},
    verification::v1::verification_service_client::VerificationServiceClient,
};
use quittance_runtime::{MAX_INTERNAL_MESSAGE_BYTES, access::USER_HEADER, client::Connection, files};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use url::Url;

use crate::server::Service;

const HEALTH_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClientConfig {
    #[serde(serialize_with = "expose")]
    pub token: SecretString,
    pub admission: Addresses,
    pub payments: Addresses,
    pub verification: Addresses,
    pub signer: Addresses,
}

fn expose<S: Serializer>(secret: &SecretString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(secret.expose_secret())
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
        files::read_toml(&path)
    }

    /// Connects lazily, so a command needs only the services that it uses to be running.
    pub fn connect(&self, acting_for: Option<&UserId>) -> anyhow::Result<Client> {
        let open = |addresses: &Addresses| {
            let connection = addresses.connect(Some(&self.token))?;
            anyhow::Ok(match acting_for {
                Some(user) => connection.with_header(USER_HEADER, user.as_str().try_into()?),
                None => connection,
            })
        };
        Ok(Client {
            admission: open(&self.admission)?,
            payments: open(&self.payments)?,
            verification: open(&self.verification)?,
            signer: open(&self.signer)?,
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
    pub fn connect(&self, token: Option<&SecretString>) -> anyhow::Result<Connection> {
        match self {
            Self::One(url) => Connection::open(std::slice::from_ref(url), token),
            Self::Several(urls) => Connection::open(urls, token),
        }
    }
}

/// Connections to the four services. Clones share them.
#[derive(Clone)]
pub struct Client {
    admission: Connection,
    payments: Connection,
    verification: Connection,
    signer: Connection,
}

impl Client {
    pub fn connection(&self, service: Service) -> Connection {
        match service {
            Service::Admission => self.admission.clone(),
            Service::Payments => self.payments.clone(),
            Service::Verification => self.verification.clone(),
            Service::Signer => self.signer.clone(),
        }
    }

    /// Whether `service` answers, and says that it can do its work.
    pub async fn is_serving(&self, service: Service) -> bool {
        let mut health = HealthClient::new(self.connection(service));
        let answer = tokio::time::timeout(HEALTH_TIMEOUT, health.check(HealthCheckRequest::default())).await;
        matches!(answer, Ok(Ok(health)) if health.get_ref().status() == ServingStatus::Serving)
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
        let published = SignerServiceClient::new(self.signer.clone()).get_keys(GetKeysRequest {}).await?;
        Ok(published.into_inner().try_into()?)
    }
}
