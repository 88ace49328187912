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

use anyhow::ensure;
use arc_swap::ArcSwap;
use futures::future::join_all;
use tokio::sync::SetOnce;
use tonic::transport::Channel;

use super::address::{Address, ask};

const SURVEY_INTERVAL: Duration = Duration::from_millis(500);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Replicas {
    pub addresses: Vec<Address>,
    /// Never empty.
    usable: ArcSwap<Vec<Channel>>,
    turn: AtomicUsize,
    /// Set once `usable` is worth trusting, so that a first call does not go to a replica that is down.
    surveyed: SetOnce<()>,
}

impl Replicas {
    pub(super) fn follow(addresses: Vec<Address>) -> anyhow::Result<Arc<Self>> {
        ensure!(!addresses.is_empty(), "a service needs at least one address");
        let as_given = addresses.iter().map(|address| address.channel(address.host_and_port()));
        let usable = ArcSwap::from_pointee(as_given.collect::<anyhow::Result<_>>()?);
        let is_one_fixed_replica = matches!(addresses.as_slice(), [only] if !only.is_name());
        let surveyed = SetOnce::new_with(is_one_fixed_replica.then_some(()));
        let replicas = Arc::new(Self { addresses, usable, turn: AtomicUsize::new(0), surveyed });
        if !is_one_fixed_replica {
            tokio::spawn(survey(Arc::downgrade(&replicas)));
        }
        Ok(replicas)
    }

    pub(super) async fn next(&self) -> Channel {
        self.surveyed.wait().await;
        let usable = self.usable.load();
        usable[self.turn.fetch_add(1, Ordering::Relaxed) % usable.len()].clone()
    }
}

/// Resolves and probes for as long as the replicas are in use. When none answers, all are tried.
async fn survey(replicas: Weak<Replicas>) {
    let mut known = HashMap::<SocketAddr, Channel>::new();
    while let Some(replicas) = replicas.upgrade() {
        let found = join_all(replicas.addresses.iter().map(Address::resolve)).await;
        // A resolver that is briefly down must not cost us the replicas that we know.
        if found.iter().any(|places| !places.is_empty()) {
            known.retain(|place, _| found.iter().any(|places| places.contains(place)));
        }
        for (address, places) in replicas.addresses.iter().zip(found) {
            for place in places {
                if let Entry::Vacant(slot) = known.entry(place)
                    && let Ok(channel) = address.channel(place)
                {
                    slot.insert(channel);
                }
            }
        }
        let answers = join_all(known.values().cloned().map(is_serving)).await;
        let any_serves = answers.contains(&true);
        let usable = known.values().zip(answers).filter(|(_, serves)| *serves || !any_serves);
        let usable: Vec<_> = usable.map(|(channel, _)| channel.clone()).collect();
        if !usable.is_empty() {
            replicas.usable.store(Arc::new(usable));
        }
        let _ = replicas.surveyed.set(());
        tokio::time::sleep(SURVEY_INTERVAL).await;
    }
}

async fn is_serving(channel: Channel) -> bool {
    ask(channel, PROBE_TIMEOUT).await.is_ok_and(|standing| standing.is_serving)
}
