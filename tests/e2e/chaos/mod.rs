//! Real processes under load and faults. Buyers and sellers keep their own books, which must agree
//! with the ledger to the cent. `.ci/chaos` runs it at any size.

mod books;
mod faults;
mod trade;

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use faults::Saboteur;
use futures::StreamExt;
use rand::{SeedableRng, rngs::StdRng};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use trade::{Bazaar, Deal};

use crate::harness::{Cluster, Plan};

/// How soon after the last fault every operation must have ended.
const RECOVERY: Duration = Duration::from_secs(30);
const FAULTS_AT_ONCE: usize = 2;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} is no number")))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn replicas_on_postgresql() {
    let cluster = Cluster::create().await;
    run(Plan::default().replicas(2).on_postgres(cluster.url()), Some(&cluster), 1500, 20).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_process_on_sqlite() {
    run(Plan::default().on_sqlite(), None, 600, 6).await;
}

async fn run(plan: Plan, cluster: Option<&Cluster>, calls: u64, faults: u64) {
    let (calls, faults) = (setting("CHAOS_CALLS", calls), setting("CHAOS_FAULTS", faults));
    let (seed, buyers) = (setting("CHAOS_SEED", 1), setting("CHAOS_BUYERS", 64));
    println!("CHAOS_SEED={seed} CHAOS_CALLS={calls} CHAOS_FAULTS={faults} CHAOS_BUYERS={buyers}");
    let mut rng = StdRng::seed_from_u64(seed);
    let bazaar = Bazaar::open(plan.setting("lease = \"1s\""), calls).await;
    let saboteur = Saboteur::new(&bazaar.deployment, cluster);

    // One schedule feeds both queues, so that every fault meets calls in flight.
    let ((deals, deal_queue), (sabotage, fault_queue)) = (mpsc::channel(1), mpsc::channel(1));
    let schedule = async {
        let (deals, sabotage) = (deals, sabotage);
        for number in 0..calls {
            deals.send(Deal::draw(number, &mut rng)).await.unwrap();
            for _ in number * faults / calls..(number + 1) * faults / calls {
                sabotage.send(saboteur.draw(&mut rng)).await.unwrap();
            }
        }
    };
    let (started, healed, outcomes) = (Instant::now(), Cell::new(Instant::now()), RefCell::new(Vec::new()));
    let trading =
        ReceiverStream::new(deal_queue).for_each_concurrent(usize::try_from(buyers).ok(), async |deal| {
            let outcome = bazaar.trade(deal).await;
            outcomes.borrow_mut().push(outcome);
        });
    let breaking = ReceiverStream::new(fault_queue).for_each_concurrent(FAULTS_AT_ONCE, async |fault| {
        saboteur.inflict(fault).await;
        healed.set(Instant::now());
    });
    futures::join!(schedule, trading, breaking);

    bazaar.deployment.idle().await;
    let recovery = healed.get().elapsed();
    println!("{:.1?} of trade; all had ended {recovery:.1?} after the last fault", started.elapsed());
    println!("faults: {:?}", saboteur.tally());
    assert!(recovery < RECOVERY);
    books::reconcile(&bazaar, outcomes.take()).await;
    print!("{}", bazaar.deployment.cli("audit").await.succeeds().stdout);
}
