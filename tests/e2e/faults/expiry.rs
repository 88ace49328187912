//! Holds expire by themselves, and the receipt says so.

use std::time::Duration;

use futures::future::join_all;
use quittance_proto::{
    admission::v1::OperationState::*,
    convert::read_timestamp,
    payments::v1::{GetHoldRequest, HoldState},
};

use super::apart;
use crate::harness::{Link, Market, Money, Order, Service, until};

/// A market where a call to `hasty` holds for five seconds.
async fn market() -> Market {
    let market = Market::planned(apart().setting("hold_margin = \"3s\"")).await;
    market.register_with_timeout("acme", 600).await;
    market.register_with_timeout("hasty", 2).await;
    market
}

async fn expired(market: &Market, id: &str) {
    let has_expired = async || market.hold(id).await.is_some_and(|hold| hold.state() == HoldState::Expired);
    until("the hold expires", has_expired).await;
}

#[tokio::test]
async fn a_hold_outlives_its_sellers_timeout_by_a_quarter_of_an_hour() {
    let market = Market::open().await;
    market.register_with_timeout("acme", 600).await;
    let request = GetHoldRequest { hold_id: market.buy(Order::new("r1")).await.id().into() };
    let hold = market.payments().get_hold(request).await.unwrap().into_inner().hold.unwrap();
    let [placed, expires] = [hold.create_time, hold.expire_time].map(|time| read_timestamp(time.unwrap()));
    assert_eq!(expires.since(placed), Duration::from_secs(600 + 900));
}

#[tokio::test]
async fn an_output_whose_hold_has_expired_is_withheld_and_its_neighbours_are_paid() {
    let market = market().await;
    market.link(Service::Verification, Link::Cut);
    let neighbours = join_all((0..5).map(|index| market.begin(Order::new(index)))).await;
    let id = market.begin(Order::new("late").seller("hasty")).await;
    expired(&market, &id).await;
    assert_eq!(market.balance("alice").await, (500, 500));

    market.link(Service::Verification, Link::Up);
    let late = market.ended(&id).await;
    market.assert_ending(&late, DeniedAfterDelivery, Money::Expired).await;
    assert_ne!(late.ending().guard, "delivery_contract", "the seller is not at fault");
    for id in neighbours {
        market.assert_ending(&market.ended(&id).await, Completed, Money::Captured(100)).await;
    }
}

#[tokio::test]
async fn no_seller_is_called_on_a_hold_that_has_run_out() {
    let market = market().await;
    market.link(Service::Payments, Link::DroppingReplies);
    let id = market.begin(Order::new("r1").seller("hasty")).await;
    expired(&market, &id).await;

    market.link(Service::Payments, Link::Up);
    market.assert_ending(&market.ended(&id).await, CompensatedBeforeDispatch, Money::Expired).await;
    assert_eq!(market.seller.call_count(), 0);
}

#[tokio::test]
async fn a_capture_that_races_an_expiry_has_one_winner_which_the_receipt_reports() {
    let market = market().await;
    market.link(Service::Verification, Link::Stalled);
    let mut ids = Vec::new();
    for index in 0..50 {
        ids.push(market.begin(Order::new(index).seller("hasty").price(10)).await);
        tokio::time::sleep(Duration::from_millis(30)).await;
    }
    // The captures now arrive among the deadlines.
    expired(&market, &ids[0]).await;
    market.link(Service::Verification, Link::Up);

    let mut paid = 0;
    for id in &ids {
        let purchase = market.ended(id).await;
        match market.hold(id).await.unwrap().state() {
            HoldState::Captured => market.assert_ending(&purchase, Completed, Money::Captured(10)).await,
            _ => market.assert_ending(&purchase, DeniedAfterDelivery, Money::Expired).await,
        };
        paid += purchase.ending().charged;
    }
    assert_eq!((market.balance("alice").await, market.balance("bob").await), ((1000 - paid, 0), (paid, 0)));
}
