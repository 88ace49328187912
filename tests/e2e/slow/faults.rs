//! Deliveries that race the seller's own reply, a crash or another replica.

use std::time::Duration;

use quittance_proto::{
    admission::v1::{self as admission, DeliverRequest, OperationState::*},
    convert::duration,
};
use tonic::Code;

use super::{HOURS, delivery, is_waiting, slow_market};
use crate::harness::{Link, Money, Order, Plan, REPORT, Reply, Seller, Service, refusal};

#[tokio::test]
async fn a_delivery_that_overtakes_the_sellers_reply_stands_whatever_that_reply_is() {
    let market = slow_market(Plan::default(), Seller::http()).await;
    for (index, reply) in
        [Reply::accepted(), Reply::json("1"), Reply::json("1").status(500)].into_iter().enumerate()
    {
        market.seller.answer(reply);
        market.seller.stall();
        let deliver = async {
            market.seller.called(index + 1).await;
            let answer =
                market.hand_over(delivery(&market.seller.calls()[index].delivery_token(), REPORT)).await;
            market.seller.proceed();
            answer.unwrap()
        };
        let (purchase, answer) = tokio::join!(market.buy(Order::new(index)), deliver);
        assert_eq!(purchase.operation, answer);
        market.assert_ending(&purchase, Completed, Money::Captured(100)).await;
    }
}

#[tokio::test]
async fn a_slow_seller_may_still_answer_at_once_and_a_lost_202_loses_nothing() {
    let market = slow_market(Plan::default(), Seller::http()).await;
    for (reply, state, code) in [
        (Reply::json(REPORT), Completed, Code::AlreadyExists),
        (Reply::json(REPORT).status(503), NotAcceptedAfterDispatchCommit, Code::FailedPrecondition),
    ] {
        market.seller.answer(reply);
        let (id, token) = market.dispatch(Order::new(state.as_str_name())).await;
        assert_eq!(market.ended(&id).await.state(), state);
        refusal(market.hand_over(delivery(&token, REPORT)).await, code);
    }

    let timeout = Some(duration(Duration::from_secs(1)));
    market.register(admission::Seller { timeout, ..market.seller.slow_listing("acme", HOURS) }).await;
    market.seller.stall();
    let (_, token) = market.defer(Order::new("unanswered")).await;
    assert_eq!(market.hand_over(delivery(&token, REPORT)).await.unwrap().state(), Completed);
}

#[tokio::test]
async fn a_crash_before_the_202_during_the_wait_or_after_the_delivery_loses_nothing() {
    let market = slow_market(Plan::default().apart().setting("lease = \"1s\""), Seller::http()).await;
    let timeout = Some(duration(Duration::from_secs(2)));
    market.register(admission::Seller { timeout, ..market.seller.slow_listing("acme", HOURS) }).await;
    let (waiting, delivered) =
        (market.defer(Order::new("waiting")).await, market.defer(Order::new("delivered")).await);
    market.proxy(Service::Verification).set(Link::Stalled);
    let hasty = DeliverRequest { wait: Some(duration(Duration::ZERO)), ..delivery(&delivered.1, REPORT) };
    assert_eq!(market.hand_over(hasty).await.unwrap().state(), Finalizing);
    market.seller.stall();
    let calling = market.dispatch(Order::new("calling")).await;

    market.node(Service::Admission).kill();
    market.proxy(Service::Verification).set(Link::Up);
    market.node(Service::Admission).restart().await;
    assert_eq!(market.ended(&delivered.0).await.state(), Completed);
    market.operation_when(&calling.0, is_waiting).await;
    for (id, token) in [waiting, delivered, calling] {
        let answer = market.hand_over(delivery(&token, REPORT)).await.unwrap();
        let purchase = market.ended(&id).await;
        assert_eq!(purchase.operation, answer);
        market.assert_ending(&purchase, Completed, Money::Captured(100)).await;
    }
    assert_eq!(market.seller.call_count(), 3);
}

#[tokio::test]
async fn a_resend_that_fails_does_not_undo_what_the_seller_may_have_accepted() {
    let market = slow_market(Plan::default().setting("lease = \"1s\""), Seller::http()).await;
    let (listing, timeout) =
        (market.seller.slow_listing("acme", HOURS), Some(duration(Duration::from_secs(2))));
    market.register(admission::Seller { idempotent: true, timeout, ..listing }).await;
    market.seller.stall();
    let (id, token) = market.dispatch(Order::new("r1")).await;
    market.node(Service::Admission).kill();
    market.seller.answer(Reply::json("1").status(409));
    market.seller.proceed();
    market.node(Service::Admission).restart().await;

    market.seller.called(2).await;
    market.operation_when(&id, is_waiting).await;
    assert_eq!(market.hand_over(delivery(&token, REPORT)).await.unwrap().state(), Completed);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn two_replicas_take_one_delivery_between_them() {
    let market = slow_market(Plan::default().replicas(2), Seller::http()).await;
    let other = market.via(1);
    for round in 0..5 {
        let (id, token) = market.dispatch(Order::new(round).unconstrained()).await;
        let (here, there) =
            tokio::join!(market.hand_over(delivery(&token, "0")), other.hand_over(delivery(&token, "1")));
        assert_ne!(here.is_ok(), there.is_ok());
        let purchase = market.ended(&id).await;
        assert_eq!(purchase.output, Some(u8::from(there.is_ok()).to_string()));
        market.assert_ending(&purchase, Completed, Money::Captured(100)).await;
    }
}
