//! A full disk and a lost database: a clear error, nothing lost, and no restart needed.

use std::time::Duration;

use futures::future::join_all;
use quittance_proto::{
    admission::v1::OperationState::*,
    payments::v1::{DepositRequest, HoldState, ListHoldsRequest},
};
use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus;

use super::apart;
use crate::harness::{
    Call, Cluster, Link, Market, Money, Order, Plan, REPORT, Reply, Service, refusal, until,
};

async fn not_serving(market: &Market, service: Service) {
    let is_down = async || market.node(service).health(service).await == Some(ServingStatus::NotServing);
    until("it reports not serving", is_down).await;
}

/// A limit on the size of files stands in for the end of the disk.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_sqlite_disk_refuses_calls_loses_nothing_and_heals_by_itself() {
    use rustix::process::{Resource, Rlimit, prlimit};

    let market = Market::planned(Plan::default().on_sqlite().setting("lease = \"1s\"")).await;
    market.register_with_timeout("acme", 2).await;
    let server = market.node(Service::Admission);
    // With that signal ignored, a write past the limit fails as it does on a full disk.
    let (plain, mut command) = (server.command(), std::process::Command::new("sh"));
    command.args(["-c", "trap '' XFSZ; exec \"$@\"", "sh"]).arg(plain.get_program()).args(plain.get_args());
    server.launch_as(command);
    server.ready().await;
    let limit_files =
        |current| prlimit(Some(server.pid()), Resource::Fsize, Rlimit { current, maximum: None });
    limit_files(Some(900_000)).unwrap();

    let order = |index| Order::new(index).price(1).wait(Duration::from_secs(1));
    let mut acknowledged = Vec::new();
    let refused = loop {
        match market.invoke(order(acknowledged.len())).await {
            Ok(purchase) => acknowledged.push(purchase),
            refused => break refusal(refused, Code::Unavailable),
        }
        assert!(acknowledged.len() < 1000, "the disk never filled");
    };
    assert!(refused.retry_after.is_some() && refused.message.contains("database"), "{refused:?}");
    not_serving(&market, Service::Admission).await;

    limit_files(None).unwrap();
    server.ready().await;
    market.idle().await;
    assert!(acknowledged[0].operation.ending.is_some());
    let mut charged = 0;
    for index in 0..=acknowledged.len() {
        let replay = market.buy(Order::new(index).price(1)).await;
        let first = acknowledged.get(index).filter(|first| first.operation.ending.is_some());
        assert!(first.is_none_or(|first| *first == replay), "{first:?} became {replay:?}");
        charged += replay.ending().charged;
    }
    assert_eq!(
        (market.balance("alice").await, market.balance("bob").await),
        ((1000 - charged, 0), (charged, 0))
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lost_database_refuses_calls_loses_nothing_and_heals_by_itself() {
    let cluster = Cluster::create().await;
    let market = Market::planned(Plan::default().on_postgres(cluster.url())).await;
    let before = market.buy(Order::new("before")).await;

    cluster.crash().await;
    for service in [Service::Admission, Service::Payments, Service::Verification] {
        not_serving(&market, service).await;
    }
    let deposit = DepositRequest {
        request_id: "d2".into(),
        account_id: "alice".into(),
        amount: 1,
        ..Default::default()
    };
    let refusals = [
        refusal(market.invoke(Order::new("during")).await, Code::Unavailable),
        refusal(market.payments().deposit(deposit).await, Code::Unavailable),
    ];
    assert!(
        refusals.iter().all(|it| it.reason == "DATABASE_UNAVAILABLE" && it.retry_after.is_some()),
        "{refusals:?}"
    );

    cluster.start().await;
    market.node(Service::Admission).ready().await;
    assert_eq!(market.buy(Order::new("before")).await, before);
    market.assert_ending(&market.buy(Order::new("during")).await, Completed, Money::Captured(100)).await;
    assert_eq!(market.balance("alice").await, (800, 0));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn recovery_outlasts_losing_the_database_as_it_starts() {
    let cluster = Cluster::create().await;
    let market = Market::planned(apart().on_postgres(cluster.url())).await;
    market.register_with_timeout("acme", 5).await;
    // Half wait for their seller, and half for their verdict.
    let reply = |call: &Call| match call.tool.as_str() {
        "hang" => Reply::json(REPORT).then_hang(),
        _ => Reply::json(REPORT),
    };
    market.seller.script(reply);
    market.link(Service::Verification, Link::Cut);
    let order = |index: usize| Order::new(index).price(10).tool(["report", "hang"][index % 2]);
    let ids = join_all((0..100).map(|index| market.begin(order(index)))).await;
    market.seller.called(100).await;
    for id in ids.iter().step_by(2) {
        market.set_back(id).await;
    }

    market.node(Service::Admission).restart().await;
    cluster.crash().await;
    market.link(Service::Verification, Link::Up);
    tokio::time::sleep(Duration::from_secs(2)).await;
    cluster.start().await;

    join_all(market.nodes().iter().map(|node| node.ready())).await;
    for (id, state) in ids.iter().zip([Completed, OutcomeUnknownAfterDispatch].into_iter().cycle()) {
        let purchase = market.ended(id).await;
        assert_eq!(purchase.state(), state);
        market.verified_receipt(&purchase).await;
    }
    let open = ListHoldsRequest { state: HoldState::Open.into(), ..Default::default() };
    assert_eq!(market.payments().list_holds(open).await.unwrap().get_ref().holds, []);
    assert_eq!((market.balance("alice").await, market.seller.call_count()), ((500, 0), 100));
}
