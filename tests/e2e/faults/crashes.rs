//! `kill -9` and lost replies, at each step of a call.

use quittance_proto::admission::v1::{self as admission, OperationState::*};

use super::apart;
use crate::harness::{Link, Market, Money, Order, Plan, REPORT, Reply, Service, digest_of, until};

const AFTER_DELIVERY: [Service; 3] = [Service::Verification, Service::Payments, Service::Signer];

#[tokio::test]
async fn a_capture_whose_reply_is_lost_is_allowed_and_charged_once() {
    let market = Market::planned(apart()).await;
    let id = market.deliver_under(Order::new("r1"), Service::Payments, Link::DroppingReplies).await;
    until("the capture is committed", async || market.balance("bob").await == (100, 0)).await;
    assert_eq!(market.operation(&id).await.ending, None, "nothing is signed while a capture is in doubt");

    market.link(Service::Payments, Link::Up);
    market.assert_ending(&market.ended(&id).await, Completed, Money::Captured(100)).await;
    assert_eq!(market.balance("alice").await, (900, 0));
}

#[tokio::test]
async fn a_release_whose_reply_is_lost_is_not_made_again_after_a_crash() {
    let market = Market::planned(apart()).await;
    let mismatch = Order::new("r1").expecting(digest_of("0"));
    let id = market.deliver_under(mismatch, Service::Payments, Link::DroppingReplies).await;
    until("the release is committed", async || market.balance("alice").await == (1000, 0)).await;

    market.node(Service::Admission).kill();
    market.link(Service::Payments, Link::Up);
    market.node(Service::Admission).restart().await;
    market.assert_ending(&market.ended(&id).await, DeniedAfterDelivery, Money::Released).await;
}

#[tokio::test]
async fn a_hold_whose_reply_is_lost_is_placed_once_across_a_crash() {
    let market = Market::planned(apart()).await;
    market.link(Service::Payments, Link::DroppingReplies);
    let id = market.begin(Order::new("r1")).await;
    until("the hold is committed", async || market.balance("alice").await == (900, 100)).await;
    assert_eq!(market.seller.call_count(), 0);

    market.node(Service::Admission).kill();
    market.link(Service::Payments, Link::Up);
    market.node(Service::Admission).restart().await;
    market.assert_ending(&market.ended(&id).await, Completed, Money::Captured(100)).await;
    assert_eq!(market.seller.call_count(), 1);
}

#[tokio::test]
async fn a_stored_output_is_paid_for_whichever_step_the_crash_interrupts() {
    let market = Market::planned(apart()).await;
    for service in AFTER_DELIVERY {
        let id = market.deliver_under(Order::new(service.name()), service, Link::DroppingReplies).await;
        market.operation_when(&id, |operation| operation.state() == Finalizing).await;
        market.nodes().iter().for_each(|node| node.kill());
        market.link(service, Link::Up);
        futures::future::join_all(market.nodes().iter().map(|node| node.restart())).await;
        market.assert_ending(&market.ended(&id).await, Completed, Money::Captured(100)).await;
    }
    assert_eq!(market.seller.call_count(), 3);
}

#[tokio::test]
async fn a_call_outlasts_any_other_service_being_down() {
    let market = Market::planned(apart()).await;
    for service in AFTER_DELIVERY {
        market.node(service).kill();
        let id = market.begin(Order::new(service.name())).await;
        market.set_back(&id).await;
        market.node(service).restart().await;
        market.assert_ending(&market.ended(&id).await, Completed, Money::Captured(100)).await;
    }
}

/// Kills `quittance up` while the seller works on a call, and starts it again.
async fn crash_during_dispatch(market: &Market) -> String {
    market.seller.stall();
    let id = market.begin(Order::new("r1")).await;
    market.seller.called(1).await;
    market.node(Service::Admission).kill();
    market.seller.proceed();
    market.node(Service::Admission).restart().await;
    id
}

#[tokio::test]
async fn a_crash_during_dispatch_is_released_and_the_seller_is_not_called_again() {
    let market = Market::planned(Plan::default().setting("lease = \"1s\"")).await;
    market.register_with_timeout("acme", 3).await;
    let id = crash_during_dispatch(&market).await;
    market.assert_ending(&market.ended(&id).await, OutcomeUnknownAfterDispatch, Money::Released).await;
    assert_eq!(market.seller.call_count(), 1);
}

#[tokio::test]
async fn an_idempotent_seller_is_called_again_with_the_same_attempt_id() {
    let market = Market::planned(Plan::default().setting("lease = \"1s\"")).await;
    let timeout = Some(prost_types::Duration { seconds: 3, nanos: 0 });
    market.register(admission::Seller { idempotent: true, timeout, ..market.seller.listing("acme") }).await;
    let id = crash_during_dispatch(&market).await;
    market.assert_ending(&market.ended(&id).await, Completed, Money::Captured(100)).await;
    let [first, second] = market.seller.calls().try_into().unwrap();
    assert_eq!((first.attempt_id, first.arguments), (second.attempt_id, second.arguments));
}

#[tokio::test]
async fn a_slow_seller_is_not_taken_for_a_crash() {
    let market = Market::planned(Plan::default().setting("lease = \"500ms\"")).await;
    let slow = Reply::json(REPORT).after(std::time::Duration::from_secs(2));
    market.seller.answer(slow);
    market.assert_ending(&market.buy(Order::new("r1")).await, Completed, Money::Captured(100)).await;
}
