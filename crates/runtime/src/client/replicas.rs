//! Finds a service's replicas, and keeps track of which ones answer.

use std::{
    collections::{HashMap, hash_map::Entry},
    net::SocketAddr,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use futures::future::join_all;
use tokio::time::timeout;
use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use url::Url;

const SURVEY_INTERVAL: Duration = Duration::from_millis(500);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Replicas {
    /// Never empty.
    usable: ArcSwap<Vec<Channel>>,
    turn: AtomicUsize,
}

impl Replicas {
    pub(super) fn follow(addresses: &[Url]) -> anyhow::Result<Arc<Self>> {
        ensure!(!addresses.is_empty(), "a service needs at least one address");
        let as_given = addresses.iter().map(|url| {
            ensure!(
                url.scheme() == "http" && url.has_host(),
                "`{url}` is not an address like http://HOST:PORT"
            );
            channel(url.to_string()).with_context(|| format!("`{url}` is not a usable address"))
        });
        let usable = ArcSwap::from_pointee(as_given.collect::<anyhow::Result<_>>()?);
        let replicas = Arc::new(Self { usable, turn: AtomicUsize::new(0) });
        let is_one_fixed_replica = matches!(addresses, [only] if only.domain().is_none());
        if !is_one_fixed_replica {
            tokio::spawn(survey(Arc::downgrade(&replicas), addresses.to_vec()));
        }
        Ok(replicas)
    }

    pub(super) fn next(&self) -> Channel {
        let usable = self.usable.load();
        usable[self.turn.fetch_add(1, Ordering::Relaxed) % usable.len()].clone()
    }
}

fn channel(address: String) -> Result<Channel, tonic::transport::Error> {
    let endpoint = Endpoint::from_shared(address)?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(Duration::from_secs(10))
        .keep_alive_timeout(Duration::from_secs(10));
    Ok(endpoint.connect_lazy())
}

/// Resolves and probes for as long as the replicas are in use. When none answers, all are tried.
async fn survey(replicas: Weak<Replicas>, addresses: Vec<Url>) {
    let mut known = HashMap::<SocketAddr, Channel>::new();
    while let Some(replicas) = replicas.upgrade() {
        let found = join_all(addresses.iter().map(resolve)).await.concat();
        // A resolver that is briefly down must not cost us the replicas that we know.
        if !found.is_empty() {
            known.retain(|address, _| found.contains(address));
        }
        for address in found {
            if let Entry::Vacant(slot) = known.entry(address)
                && let Ok(channel) = channel(format!("http://{address}"))
            {
                slot.insert(channel);
            }
        }
        let answers = join_all(known.values().cloned().map(is_serving)).await;
        let any_serves = answers.contains(&true);
        let usable = known.values().zip(answers).filter(|(_, serves)| *serves || !any_serves);
        let usable: Vec<_> = usable.map(|(channel, _)| channel.clone()).collect();
        if !usable.is_empty() {
            replicas.usable.store(Arc::new(usable));
        }
        tokio::time::sleep(SURVEY_INTERVAL).await;
    }
}

async fn resolve(url: &Url) -> Vec<SocketAddr> {
    let host =
        format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
    let found = timeout(CONNECT_TIMEOUT, tokio::net::lookup_host(host)).await;
    found.into_iter().flatten().flatten().collect()
}

async fn is_serving(channel: Channel) -> bool {
    let answer =
        timeout(PROBE_TIMEOUT, HealthClient::new(channel).check(HealthCheckRequest::default())).await;
    matches!(answer, Ok(Ok(health)) if health.get_ref().status() == ServingStatus::Serving)
}
