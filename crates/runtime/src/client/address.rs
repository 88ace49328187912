//! One URL of a service: the replicas behind it, the way to each, and how each stands.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, bail};
use futures::future::join_all;
use tokio::time::timeout;
use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use url::Url;

use crate::{
    server::{MAX_FRAME_BYTES, VERSION_HEADER},
    tls::{Connector, TlsFiles},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Address {
    url: Url,
    tls: Option<Connector>,
}

#[derive(Clone)]
pub struct Replica {
    pub address: String,
    /// Or why it gave no answer.
    pub standing: Result<Standing, String>,
}

#[derive(Clone)]
pub struct Standing {
    pub is_serving: bool,
    pub version: String,
}

impl Replica {
    pub fn is_serving(&self) -> bool {
        self.standing.as_ref().is_ok_and(|standing| standing.is_serving)
    }
}

impl Standing {
    /// Of the replica that gave `answer` to a call that needs no credential.
    pub fn of<T>(answer: &tonic::Response<T>, is_serving: bool) -> Self {
        let version = answer.metadata().get(VERSION_HEADER).and_then(|version| version.to_str().ok());
        Self { is_serving, version: version.unwrap_or_default().into() }
    }
}

impl Address {
    pub fn new(url: &Url, tls: Option<&Connector>) -> anyhow::Result<Self> {
        let tls = match (url.scheme(), tls) {
            ("http", None) => None,
            ("http", Some(_)) => bail!("`[tls]` is set, so `{url}` must start with https://"),
            ("https", Some(tls)) => Some(tls.clone()),
            ("https", None) => Some(Connector::open(&TlsFiles::default())?),
            _ => bail!("`{url}` is not an address like https://HOST:PORT"),
        };
        Ok(Self { url: url.clone(), tls })
    }

    /// Whether it is a name, which may stand for any number of replicas.
    pub fn is_name(&self) -> bool {
        self.url.domain().is_some()
    }

    pub fn host_and_port(&self) -> String {
        let (host, port) = (self.url.host_str(), self.url.port_or_known_default());
        format!("{}:{}", host.unwrap_or_default(), port.unwrap_or_default())
    }

    pub async fn resolve(&self) -> Vec<SocketAddr> {
        let found = timeout(CONNECT_TIMEOUT, tokio::net::lookup_host(self.host_and_port())).await;
        found.into_iter().flatten().flatten().collect()
    }

    /// A lazy channel to the replica at `place`.
    pub fn channel(&self, place: impl std::fmt::Display) -> anyhow::Result<Channel> {
        let unusable = || format!("`{}` is not a usable address", self.url);
        let endpoint = Endpoint::from_shared(format!("http://{place}"))
            .with_context(unusable)?
            .connect_timeout(CONNECT_TIMEOUT)
            .max_frame_size(MAX_FRAME_BYTES)
            .http2_keep_alive_interval(Duration::from_secs(10))
            .keep_alive_timeout(Duration::from_secs(10));
        match &self.tls {
            Some(tls) => tls.channel(endpoint, &self.url).with_context(unusable),
            None => Ok(endpoint.connect_lazy()),
        }
    }

    pub async fn roll_call(&self) -> Vec<Replica> {
        let mut places = self.resolve().await;
        if places.is_empty() {
            let standing = Err("the name has no address".into());
            return vec![Replica { address: self.host_and_port(), standing }];
        }
        places.sort();
        join_all(places.into_iter().map(|place| async move {
            let standing = match self.channel(place) {
                Ok(channel) => ask(channel, CONNECT_TIMEOUT).await,
                Err(error) => Err(error.to_string()),
            };
            Replica { address: place.to_string(), standing }
        }))
        .await
    }
}

pub(super) async fn ask(channel: Channel, patience: Duration) -> Result<Standing, String> {
    let answer = timeout(patience, HealthClient::new(channel).check(HealthCheckRequest::default())).await;
    let answer = answer.or(Err("no answer in time"))?;
    let answer = answer.map_err(|status| anyhow::Error::from(status).root_cause().to_string())?;
    Ok(Standing::of(&answer, answer.get_ref().status() == ServingStatus::Serving))
}
