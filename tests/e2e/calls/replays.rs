//! A repeated `request_id` gets the first answer, byte for byte, and does nothing.

use std::time::Duration;

use quittance_formats::{Digest, Timestamp, keys::KeyStatus};
use quittance_proto::{
    admission::v1::{self as admission, IssueGrantRequest, OperationState::*},
    common::v1::Rail,
    convert::timestamp,
};
use quittance_runtime::now;
use tonic::Code;

use crate::harness::{Market, Order, REPORT, Reply, Service, refusal, until};

#[tokio::test]
async fn every_ending_replays_after_a_crash_a_rotation_and_a_change_of_seller() {
    let market = Market::open().await;
    let cases = [
        (Order::new("allowed"), Reply::json(REPORT)),
        (Order::new("mismatched"), Reply::json("0")),
        (Order::new("failed"), Reply::json(REPORT).status(500)),
        (Order::new("unknown"), Reply::json(REPORT).then_cut()),
        (Order::new("refused").price(5000), Reply::json(REPORT)),
    ];
    let mut firsts = Vec::new();
    for (order, reply) in cases {
        market.seller.answer(reply);
        firsts.push((order.clone(), market.buy(order).await));
    }
    let statement = market.statement("alice").await;

    market.rotate_key().await;
    market.register(admission::Seller { payee: "alice".into(), ..market.seller.listing("acme") }).await;
    market.node(Service::Admission).restart().await;
    for (order, first) in firsts {
        assert_eq!(market.buy(order).await, first);
        market.verified_receipt(&first).await;
    }
    assert_eq!((market.seller.call_count(), market.statement("alice").await), (4, statement));
}

#[tokio::test]
async fn after_a_rotation_the_new_key_signs_and_the_old_one_stays_published() {
    let market = Market::open().await;
    let before = market.verified_receipt(&market.buy(Order::new("r1")).await).await;
    market.rotate_key().await;
    let after = market.verified_receipt(&market.buy(Order::new("r2")).await).await;

    let published =
        market.anonymous().keys().await.keys.into_iter().map(|key| (Some(key.public_key), key.status));
    assert_eq!(
        Vec::from_iter(published),
        [(before.kernel_key, KeyStatus::Retired), (after.kernel_key, KeyStatus::Active)]
    );
}

#[tokio::test]
async fn an_expired_grant_admits_nothing_new_and_still_replays() {
    let market = Market::open().await;
    let expiry = Timestamp::from_seconds(now().seconds() + 4);
    let grant = IssueGrantRequest { expire_time: Some(timestamp(expiry)), ..Order::new("g1").grant(5) };
    let token = market.issue(grant).await;
    let first = market.buy(Order::new("r1").under(&[&token])).await;
    assert_eq!(first.state(), Completed);

    until("the grant expires", async || now() > expiry).await;
    assert_eq!(market.buy(Order::new("r1").under(&[&token])).await, first);
    assert_eq!(market.buy(Order::new("r2").under(&[&token])).await.state(), CompensatedBeforeDispatch);
    assert_eq!(market.seller.call_count(), 1);
}

#[tokio::test]
async fn changed_content_is_refused_and_its_field_is_named() {
    let market = Market::open().await;
    market.register(market.seller.listing("other")).await;
    let order = || Order::new("r1").arguments(r#"{"a":1,"b":2}"#);
    let first = market.buy(order()).await;

    let changes = [
        (order().seller("other"), "seller"),
        (order().tool("search"), "tool"),
        (order().arguments(r#"{"a":1,"b":3}"#), "arguments"),
        (order().price(99), "price"),
        (order().rail(Rail::PrepaidFinal), "rail"),
        (order().expecting(Digest::of("1")), "constraints"),
        (order().unconstrained(), "constraints"),
        (order().with(|request| request.max_price = Some(5)), "max_price"),
        (order().with(|request| request.must_prepay = true), "must_prepay"),
    ];
    for (changed, field) in changes {
        let refused = refusal(market.invoke(changed).await, Code::AlreadyExists);
        assert!(refused.message.contains(field), "{field}: {refused:?}");
    }

    let respelled = order().arguments(r#"{ "b": 2.0, "\u0061": 1 }"#).rail(Rail::ReversibleHold);
    assert_eq!(market.buy(respelled.wait(Duration::from_secs(5))).await, first);
    assert_eq!(market.seller.call_count(), 1);
}

#[tokio::test]
async fn a_request_id_belongs_to_its_payer() {
    let market = Market::open().await;
    market.open_account("carol", 100).await;
    let (alices, carols) =
        (market.buy(Order::new("r1")).await, market.buy(Order::new("r1").payer("carol")).await);
    assert_ne!(alices.id(), carols.id());
    assert_eq!(market.balance("bob").await, (200, 0));
}
