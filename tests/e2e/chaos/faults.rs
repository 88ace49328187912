//! The faults, each of which heals after a moment.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use rand::{RngExt, seq::IndexedRandom};
use rustix::process::Signal;
use sqlx::{Connection, PgConnection};
use tokio::{sync::Mutex, time::sleep};

use crate::harness::{Cluster, Deployment, Link, Node, Proxy, Service, until};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Kill,
    Freeze,
    Cut,
    Stall,
    DropReplies,
    CrashDatabase,
    CutDatabase,
}

#[derive(Clone, Copy)]
enum Target<'a> {
    Process(&'a Node),
    Network(&'a Proxy),
    Database(&'a Cluster),
}

#[derive(Debug)]
pub struct Fault {
    kind: Kind,
    target: usize,
    length: Duration,
}

pub struct Saboteur<'a> {
    /// Each suffers one fault at a time.
    targets: Vec<(Target<'a>, Mutex<()>)>,
    /// What can be drawn. A fault that is listed twice is twice as likely.
    menu: Vec<(Kind, usize)>,
    tally: RefCell<BTreeMap<Kind, u32>>,
}

impl<'a> Saboteur<'a> {
    pub fn new(deployment: &'a Deployment, cluster: Option<&'a Cluster>) -> Self {
        use Kind::*;
        let processes = deployment.nodes().iter().map(Target::Process);
        let proxies = Service::ALL.into_iter().flat_map(|service| deployment.proxies(service));
        let targets = Vec::from_iter(
            processes.chain(proxies.map(Target::Network)).chain(cluster.map(Target::Database)),
        );
        let kinds_for = |target: &Target| match target {
            Target::Process(_) => [Kill, Kill, Freeze].to_vec(),
            Target::Network(_) => [Cut, Stall, DropReplies].to_vec(),
            Target::Database(_) => [CrashDatabase, CutDatabase].repeat(3),
        };
        let entries = |(index, target)| kinds_for(target).into_iter().map(move |kind| (kind, index));
        let menu = targets.iter().enumerate().flat_map(entries).collect();
        let targets = targets.into_iter().map(|target| (target, Mutex::new(()))).collect();
        Self { targets, menu, tally: RefCell::default() }
    }

    pub fn draw(&self, rng: &mut impl RngExt) -> Fault {
        let (kind, target) = *self.menu.choose(rng).unwrap();
        // A freeze is worth most when it outlasts a lease.
        let longest = if kind == Kind::Freeze { 2000 } else { 500 };
        Fault { kind, target, length: Duration::from_millis(rng.random_range(0..longest)) }
    }

    pub async fn inflict(&self, Fault { kind, target, length }: Fault) {
        let (target, lock) = &self.targets[target];
        let _alone = lock.lock().await;
        *self.tally.borrow_mut().entry(kind).or_default() += 1;
        match (*target, kind) {
            (Target::Process(node), Kind::Freeze) => {
                node.signal(Signal::STOP);
                sleep(length).await;
                node.signal(Signal::CONT);
            }
            (Target::Process(node), _) => {
                assert!(node.is_running(), "a server died by itself");
                node.kill();
                sleep(length).await;
                supervise(node).await;
            }
            (Target::Network(proxy), _) => {
                proxy.set(match kind {
                    Kind::Cut => Link::Cut,
                    Kind::Stall => Link::Stalled,
                    _ => Link::DroppingReplies,
                });
                sleep(length).await;
                proxy.set(Link::Up);
            }
            (Target::Database(cluster), Kind::CrashDatabase) => {
                cluster.crash().await;
                sleep(length).await;
                cluster.start().await;
            }
            (Target::Database(cluster), _) => {
                let cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE 'quittance%'";
                sqlx::raw_sql(cut)
                    .execute(&mut PgConnection::connect(&cluster.url()).await.unwrap())
                    .await
                    .unwrap();
            }
        }
    }

    pub fn tally(&self) -> BTreeMap<Kind, u32> {
        self.tally.borrow().clone()
    }
}

/// Starts a server until it stays up, as a supervisor would: it cannot start while its database is away.
async fn supervise(node: &Node) {
    until("the server is back", async || {
        if !node.is_running() {
            node.launch();
        }
        node.is_serving().await
    })
    .await;
}
