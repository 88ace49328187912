//! Calls that are authorized first and made later, or cancelled in between.

use futures::future::join_all;
use quittance_formats::constraint::UNSUPPORTED_CARRIER_URN;
use quittance_proto::{admission::v1::OperationState::*, common::v1::Rail};
use tonic::Code;

use super::assert_refused;
use crate::harness::{Client, Link, Market, Money, Order, Plan, Service, refusal};

fn plain(request_id: &str) -> Order {
    Order::new(request_id).unconstrained()
}

fn with_nonce(order: Order, nonce: &str) -> Order {
    order.with(|request| request.execution_nonce = nonce.into())
}

/// The operation's id, and the order that makes the call.
async fn authorize(client: &Client, order: Order) -> (String, Order) {
    let answer = client.preflight(order.clone()).await.unwrap();
    let operation = answer.operation.unwrap();
    assert_eq!((operation.state(), operation.expire_time.is_some()), (ReadyToDispatch, true));
    (operation.operation_id, with_nonce(order, &answer.execution_nonce))
}

#[tokio::test]
async fn a_nonce_makes_the_one_call_that_it_was_given_for() {
    let market = Market::open().await;
    let (id, order) = authorize(&market, plain("r1")).await;
    assert_eq!(authorize(&market, plain("r1")).await.1.0, order.0);
    assert_eq!((market.balance("alice").await, market.seller.call_count()), ((900, 100), 0));

    let nonce = &order.0.execution_nonce;
    assert_eq!(
        refusal(market.invoke(with_nonce(plain("r2"), nonce)).await, Code::PermissionDenied).reason,
        "UNKNOWN_NONCE"
    );
    for changed in [plain("r1"), with_nonce(plain("r1"), &"0".repeat(32)), order.clone().arguments("[]")] {
        refusal(market.invoke(changed).await, Code::AlreadyExists);
    }

    let purchases = join_all((0..8).map(|_| market.buy(order.clone()))).await;
    assert!(purchases.iter().all(|purchase| purchase.id() == id && *purchase == purchases[0]));
    market.assert_ending(&purchases[0], Completed, Money::Captured(100)).await;
    assert_eq!(
        (&*market.preflight(plain("r1")).await.unwrap().execution_nonce, market.seller.call_count()),
        ("", 1)
    );
}

#[tokio::test]
async fn a_delivery_constraint_is_denied_before_any_nonce_budget_or_hold() {
    let market = Market::open().await;
    let held = market.issue_held(Order::new("g").grant(1)).await;
    for order in [Order::new("inline"), held.sign(Order::new("granted"), true)] {
        let answer = market.preflight(order).await.unwrap();
        let operation = answer.operation.unwrap();
        assert_refused(&operation, "delivery_contract", UNSUPPORTED_CARRIER_URN);
        assert_eq!(
            Vec::from_iter(operation.history.iter().map(|it| it.state())),
            [Prepared, CompensatedBeforeDispatch]
        );
        assert_eq!((&*answer.execution_nonce, market.hold(&operation.operation_id).await), ("", None));
    }
    assert_eq!((market.left(&held.token).await, market.seller.call_count()), ((1, 100), 0));
}

#[tokio::test]
async fn a_nonce_expires_and_its_hold_and_budget_return() {
    let market = Market::planned(Plan::default().setting(r#"nonce_lifetime = "2s""#)).await;
    let token = market.issue(plain("g").grant(1)).await;
    let (id, order) = authorize(&market, plain("r1").under(&[&token])).await;
    market.ended(&id).await;

    let late = market.buy(order).await;
    assert_refused(&late.operation, "execution_nonce", "expired");
    market.assert_ending(&late, CompensatedBeforeDispatch, Money::Released).await;
    assert_eq!((market.left(&token).await, market.seller.call_count()), ((1, 100), 0));
}

#[tokio::test]
async fn a_prepaid_call_is_charged_only_when_it_is_made_under_a_live_grant() {
    let market = Market::open().await;
    let token = market.issue(plain("g").rail(Rail::PrepaidFinal).grant(2)).await;
    let (_, first) = authorize(&market, plain("r1").under(&[&token])).await;
    let (_, second) = authorize(&market, plain("r2").under(&[&token])).await;
    assert_eq!(market.balance("alice").await, (1000, 0));

    market.assert_ending(&market.buy(first).await, Completed, Money::Prepaid(100)).await;
    market.revoke_grant(&token).await;
    assert_refused(&market.buy(second).await.operation, "grant", "revoked");
    assert_eq!(market.balance("alice").await, (900, 0));
}

#[tokio::test]
async fn a_call_can_be_cancelled_until_it_is_dispatched() {
    let market = Market::open().await;
    let (id, order) = authorize(&market, plain("r1")).await;
    refusal(market.principal("stranger", &["holder"]).await.cancel(&id).await, Code::NotFound);
    market.cancel(&id).await.unwrap();
    let cancelled = market.buy(order).await;
    assert_refused(&cancelled.operation, "cancelled", "cancelled");
    market.assert_ending(&cancelled, CompensatedBeforeDispatch, Money::Released).await;
    assert_eq!(market.cancel(&id).await.unwrap(), cancelled.operation);

    market.seller.stall();
    let id = market.begin(Order::new("r2")).await;
    market.seller.called(1).await;
    assert_eq!(refusal(market.cancel(&id).await, Code::FailedPrecondition).reason, "TOO_LATE_TO_CANCEL");
    market.seller.proceed();
    assert_eq!(market.ended(&id).await.state(), Completed);
}

#[tokio::test]
async fn a_cancel_beats_a_hold_that_is_on_its_way_but_not_a_prepayment() {
    let market = Market::planned(Plan::default().apart()).await;
    market.proxy(Service::Payments).set(Link::Cut);
    let id = market.begin(Order::new("r1")).await;
    let prepaid = market.begin(plain("r2").rail(Rail::PrepaidFinal)).await;
    market.cancel(&id).await.unwrap();
    refusal(market.cancel(&prepaid).await, Code::FailedPrecondition);
    market.proxy(Service::Payments).set(Link::Up);

    assert_refused(&market.ended(&id).await.operation, "cancelled", "cancelled");
    assert_eq!(market.ended(&prepaid).await.state(), Completed);
    assert_eq!((market.balance("alice").await, market.seller.call_count()), ((900, 0), 1));
}
