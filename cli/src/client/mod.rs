//! Connections to the services.

mod config;

use std::time::Duration;

pub use config::{Addresses, ClientConfig};
use futures::future::join_all;
use quittance_formats::keys::KeySet;
use quittance_proto::{
    admission::v1::admission_service_client::AdmissionServiceClient,
    payments::v1::payments_service_client::PaymentsServiceClient,
    signer::v1::{GetKeysRequest, signer_service_client::SignerServiceClient},
    verification::v1::verification_service_client::VerificationServiceClient,
};
use quittance_runtime::{
    MAX_INTERNAL_MESSAGE_BYTES,
    client::{Connection, Replica, Standing},
};

use crate::{failure, server::Service};

const RELAY_TIMEOUT: Duration = Duration::from_secs(5);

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
