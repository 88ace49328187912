//! Limits hold while an outage builds a backlog, and while the backlog is worked off.

use std::time::Duration;

use futures::future::join_all;
use quittance_proto::{
    admission::v1::{self as admission, OperationState::*},
    common::v1::Rail,
    convert::timestamp,
};
use tokio::time::sleep;
use tonic::Code;

use super::apart;
use crate::harness::{Link, Market, Money, Order, Plan, Reply, Seller, Service, eventually, refusal};

#[tokio::test]
async fn an_outage_builds_a_bounded_backlog() {
    let market = Market::planned(apart().setting("max_busy_calls = 4")).await;
    market.link(Service::Payments, Link::Cut);
    for index in 0..100 {
        match market.invoke(Order::new(index).price(1).wait(Duration::ZERO)).await {
            Ok(purchase) => market.set_back(purchase.id()).await,
            refused => return assert_eq!(refusal(refused, Code::Unavailable).reason, "OVERLOADED"),
        }
    }
    panic!("a hundred calls were admitted while none could go on");
}

#[tokio::test]
async fn a_backlog_is_dispatched_within_its_sellers_concurrency() {
    let market = Market::planned(apart()).await;
    market.register(admission::Seller { max_concurrency: 1, ..market.seller.listing("acme") }).await;
    market.link(Service::Payments, Link::Cut);
    let mut ids = Vec::new();
    for index in 0..4 {
        let order = Order::new(index).wait(Duration::ZERO);
        let purchase = eventually("it is admitted", async || market.invoke(order.clone()).await.ok()).await;
        market.set_back(purchase.id()).await;
        ids.push(purchase.operation.operation_id);
    }

    market.seller.stall();
    market.link(Service::Payments, Link::Up);
    market.seller.called(1).await;
    // Longer than these few failures can have made any backoff.
    sleep(Duration::from_secs(3)).await;
    assert_eq!(market.seller.call_count(), 1);

    market.seller.proceed();
    for id in &ids {
        assert_eq!(market.ended(id).await.state(), Completed);
    }
}

#[tokio::test]
async fn a_repeat_is_answered_while_its_seller_is_full() {
    let market = Market::open().await;
    market.register(admission::Seller { max_concurrency: 1, ..market.seller.listing("acme") }).await;
    let first = market.buy(Order::new("ended")).await;
    market.seller.stall();
    let open = market.begin(Order::new("open")).await;
    market.seller.called(2).await;

    assert_eq!(refusal(market.invoke(Order::new("new")).await, Code::Unavailable).reason, "SELLER_BUSY");
    assert_eq!(market.begin(Order::new("open")).await, open);
    assert_eq!(market.buy(Order::new("ended")).await.receipt(), first.receipt());
}

#[tokio::test]
async fn sellers_that_hang_with_all_the_memory_do_not_shut_out_another() {
    let limits = "max_bytes_in_flight = 4000000\nmax_output_bytes = 1000000";
    let market = Market::planned(Plan::default().setting(limits)).await;
    let large = format!("\"{}\"", "x".repeat(300_000));
    market.seller.answer(Reply::chunks([&large]).then_hang());
    for name in ["first", "second"] {
        market.register_with_timeout(name, 600).await;
        join_all(
            (0..3).map(|index| market.begin(Order::new(format!("{name}{index}")).seller(name).price(1))),
        )
        .await;
    }
    market.seller.called(6).await;

    let healthy = Seller::http();
    healthy.answer(Reply::chunks([&large]));
    market.register(healthy.listing("healthy")).await;
    for index in 0..3 {
        let purchase = market.buy(Order::new(index).seller("healthy").unconstrained()).await;
        assert_eq!(purchase.output.as_ref(), Some(&large));
    }
}

#[tokio::test]
async fn a_grant_that_expires_during_an_outage_prepays_nothing() {
    let market = Market::planned(apart()).await;
    let expiry = quittance_runtime::now() + Duration::from_secs(5);
    let grant = Order::new("g1").unconstrained().rail(Rail::PrepaidFinal).grant(1);
    let token =
        market.issue(admission::IssueGrantRequest { expire_time: Some(timestamp(expiry)), ..grant }).await;
    market.link(Service::Payments, Link::Cut);
    let id = market.begin(Order::new("r1").under(&[&token])).await;

    sleep(expiry.since(quittance_runtime::now()) + Duration::from_secs(4)).await;
    market.link(Service::Payments, Link::Up);
    let purchase = market.ended(&id).await;
    assert_eq!((purchase.state(), purchase.ending().guard.as_str()), (CompensatedBeforeDispatch, "grant"));
    assert_eq!((market.balance("alice").await, market.seller.call_count()), ((1000, 0), 0));
}

#[tokio::test]
async fn a_dispatch_commit_that_outlasts_the_lease_still_leads_to_one_call() {
    let market = Market::planned(apart()).await;
    market.link(Service::Payments, Link::Stalled);
    let id = market.begin(Order::new("r1").unconstrained().rail(Rail::PrepaidFinal)).await;

    let mut sql = market.sql(Service::Admission).await;
    sql.execute("BEGIN; UPDATE operations SET stuck = stuck").await;
    market.link(Service::Payments, Link::Up);
    sleep(Duration::from_secs(2)).await;
    sql.execute("ROLLBACK").await;

    market.assert_ending(&market.ended(&id).await, Completed, Money::Prepaid(100)).await;
    assert_eq!(market.seller.call_count(), 1);
}

#[tokio::test]
async fn a_damaged_output_is_never_served() {
    let market = Market::open().await;
    let purchase = market.buy(Order::new("r1")).await;
    let forged = purchase.output.as_ref().unwrap().replace('3', "4");
    let mut sql = market.sql(Service::Admission).await;
    sql.execute_with("UPDATE payloads SET content = $1 WHERE kind = 1", forged.as_bytes()).await;

    assert_eq!(refusal(market.output(purchase.id()).await, Code::DataLoss).reason, "OUTPUT_DAMAGED");
    assert_eq!(refusal(market.invoke(Order::new("r1")).await, Code::DataLoss).reason, "OUTPUT_DAMAGED");
}
