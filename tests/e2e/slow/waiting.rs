//! What waiting calls cost. `WAITING_CALLS` sets how many there are.

use std::{fs, time::Instant};

use futures::{StreamExt, stream};
use quittance_proto::admission::v1::{self as admission, OperationState::Completed};
use tonic::Code;

use super::{HOURS, delivery, slow_market};
use crate::harness::{Market, Order, Plan, REPORT, Reply, Seller, Service, eventually, until};

const BUYERS: usize = 32;
/// Far fewer than wait, so a waiting call that kept its place would shut the next ones out.
const PLACES: u8 = 64;

#[tokio::test(flavor = "multi_thread")]
async fn waiting_calls_take_no_slot_and_no_connection() {
    let count: usize = std::env::var("WAITING_CALLS").map_or(400, |count| count.parse().unwrap());
    let market =
        slow_market(Plan::default().setting(&format!("max_busy_calls = {PLACES}")), Seller::http()).await;
    let listing = market.seller.slow_listing("acme", HOURS);
    market.register(admission::Seller { max_concurrency: PLACES.into(), ..listing }).await;
    market.open_account("carol", i64::try_from(count).unwrap()).await;
    report(&market, "with none waiting");

    let started = Instant::now();
    let begin = async |index| {
        let order = Order::new(index).payer("carol").price(1).wait(std::time::Duration::ZERO);
        let admitted = async || match market.invoke(order.clone()).await {
            Err(busy) if busy.code() == Code::Unavailable => None,
            answer => Some(answer.unwrap()),
        };
        eventually("the call is admitted", admitted).await;
    };
    stream::iter(0..count).for_each_concurrent(BUYERS, begin).await;
    let mut sql = market.sql(Service::Admission).await;
    let mut totals = async || {
        let query = "SELECT CAST(SUM(version) AS BIGINT) FROM operations WHERE awaits_delivery = 1";
        sql.column::<Option<i64>>(query).await[0]
    };
    // Each is written when it is admitted, dispatched and accepted, and never again while it waits.
    let written = Some(3 * i64::try_from(count).unwrap());
    until("they all wait", async || totals().await >= written).await;
    println!("{count} calls were accepted in {:.1?}", started.elapsed());
    until("the connections to the seller have closed", async || sockets(&market) < usize::from(PLACES) / 2)
        .await;
    report(&market, &format!("with {count} waiting"));

    let before = totals().await;
    market.node(Service::Admission).restart().await;
    market.seller.answer(Reply::json(REPORT));
    assert_eq!(market.buy(Order::new("prompt")).await.state(), Completed);
    assert_eq!(totals().await, before);
    report(&market, "after a restart");

    let started = Instant::now();
    let deliver = async |call: crate::harness::Call| {
        assert_eq!(
            market.hand_over(delivery(&call.delivery_token(), REPORT)).await.unwrap().state(),
            Completed
        );
    };
    stream::iter(market.seller.calls()).take(count).for_each_concurrent(BUYERS, deliver).await;
    println!("{count} deliveries were paid for in {:.1?}", started.elapsed());
    assert_eq!((market.balance("carol").await, market.status().await.open_operations), ((0, 0), 0));
}

fn in_proc(market: &Market, name: &str) -> String {
    format!("/proc/{}/{name}", market.node(Service::Admission).pid().as_raw_nonzero())
}

/// How many TCP connections the server has, to anyone but its database. Only Linux tells.
fn sockets(market: &Market) -> usize {
    let files = fs::read_dir(in_proc(market, "fd")).into_iter().flatten().flatten();
    let own: Vec<_> = files.filter_map(|file| fs::read_link(file.path()).ok()).collect();
    let database = market.database_url().map(|url| url.parse::<url::Url>().unwrap().port().unwrap_or(5432));
    let is_counted = |line: &&str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let (peer, is_established, inode) = (fields[2], fields[3] == "01", fields[9]);
        is_established
            && database.is_none_or(|port| !peer.ends_with(&format!(":{port:04X}")))
            && own.contains(&format!("socket:[{inode}]").into())
    };
    fs::read_to_string(in_proc(market, "net/tcp"))
        .unwrap_or_default()
        .lines()
        .skip(1)
        .filter(is_counted)
        .count()
}

fn report(market: &Market, when: &str) {
    let status = fs::read_to_string(in_proc(market, "status")).unwrap_or_default();
    let memory = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap_or("unknown").trim();
    println!("{when}: {memory} resident, {} open connections", sockets(market));
}
