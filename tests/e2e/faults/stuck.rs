//! What needs a person is listed, counted, and can be retried or resolved.

use quittance_proto::admission::v1::{
    ListOperationsRequest, OperationState::*, ResolveOperationRequest, RetryOperationRequest,
};
use tonic::Code;

use super::apart;
use crate::harness::{Link, Market, Money, Order, Service, refusal, until};

async fn market() -> Market {
    Market::planned(apart().setting("stuck_after_failures = 2")).await
}

async fn stuck(market: &Market, id: &str) {
    market.operation_when(id, |operation| operation.setback.as_ref().is_some_and(|it| it.stuck)).await;
}

async fn resolve(market: &Market, id: &str) -> tonic::Result<()> {
    market.admission().resolve_operation(ResolveOperationRequest { operation_id: id.into() }).await.map(drop)
}

#[tokio::test]
async fn a_stuck_operation_is_listed_with_its_remedy_and_delays_no_other() {
    let market = market().await;
    let id = market.deliver_under(Order::new("r1"), Service::Verification, Link::Cut).await;
    stuck(&market, &id).await;
    assert_eq!(market.buy(Order::new("unchecked").unconstrained()).await.state(), Completed);

    let request = ListOperationsRequest { stuck: true, ..Default::default() };
    let listed = market.admission().list_operations(request).await.unwrap().into_inner().operations;
    let [operation] = listed.try_into().unwrap();
    let setback = operation.setback.unwrap();
    assert!(setback.reason.contains("verification"), "{setback:?}");
    assert!(setback.remedy.contains("quittance operation") && setback.remedy.contains(&id), "{setback:?}");
    let status = market.status().await;
    assert_eq!((status.open_operations, status.stuck_operations), (1, 1));

    market.link(Service::Verification, Link::Up);
    market.admission().retry_operation(RetryOperationRequest { operation_id: id.clone() }).await.unwrap();
    let purchase = market.ended(&id).await;
    market.assert_ending(&purchase, Completed, Money::Captured(100)).await;
    assert_eq!((purchase.operation.setback, market.status().await.stuck_operations), (None, 0));
}

#[tokio::test]
async fn resolving_releases_the_hold_and_withholds_the_output() {
    let market = market().await;
    let id = market.deliver_under(Order::new("r1"), Service::Verification, Link::Cut).await;
    stuck(&market, &id).await;
    resolve(&market, &id).await.unwrap();
    market.assert_ending(&market.ended(&id).await, OutcomeUnknownAfterDispatch, Money::Released).await;
}

#[tokio::test]
async fn resolving_a_capture_that_went_through_hands_over_the_output() {
    let market = market().await;
    let id = market.deliver_under(Order::new("r1"), Service::Payments, Link::DroppingReplies).await;
    until("the capture is committed", async || market.balance("bob").await == (100, 0)).await;
    market.link(Service::Payments, Link::Cut);
    stuck(&market, &id).await;
    resolve(&market, &id).await.unwrap();
    assert_eq!(market.operation(&id).await.ending, None, "nothing is signed while a capture is in doubt");

    market.link(Service::Payments, Link::Up);
    market.assert_ending(&market.ended(&id).await, Completed, Money::Captured(100)).await;
}

#[tokio::test]
async fn resolving_a_call_that_never_got_its_hold_leaves_none_behind() {
    let market = market().await;
    market.link(Service::Payments, Link::Cut);
    let id = market.begin(Order::new("r1")).await;
    stuck(&market, &id).await;
    resolve(&market, &id).await.unwrap();

    market.link(Service::Payments, Link::Up);
    let purchase = market.ended(&id).await;
    assert_eq!((purchase.state(), purchase.ending().charged), (CompensatedBeforeDispatch, 0));
    assert_eq!((market.balance("alice").await, market.seller.call_count()), ((1000, 0), 0));
}

#[tokio::test]
async fn a_healthy_call_cannot_be_resolved_out_from_under_its_seller() {
    let market = Market::open().await;
    market.seller.stall();
    let id = market.begin(Order::new("r1")).await;
    market.seller.called(1).await;
    refusal(resolve(&market, &id).await, Code::FailedPrecondition);
    let _ = market.admission().retry_operation(RetryOperationRequest { operation_id: id.clone() }).await;

    market.seller.proceed();
    market.assert_ending(&market.ended(&id).await, Completed, Money::Captured(100)).await;
}

#[tokio::test]
async fn a_damaged_operation_is_set_aside_and_the_others_recover() {
    let market = market().await;
    market.link(Service::Verification, Link::Cut);
    let (damaged, sound) =
        (market.begin(Order::new("damaged")).await, market.begin(Order::new("sound")).await);
    market.set_back(&damaged).await;
    market.set_back(&sound).await;
    market.node(Service::Admission).kill();
    let damage = format!("UPDATE operations SET due_at = 0, body = $1 WHERE id = '{damaged}'");
    assert_eq!(market.sql(Service::Admission).await.execute_with(&damage, b"rot").await, 1);

    market.link(Service::Verification, Link::Up);
    market.node(Service::Admission).restart().await;
    market.assert_ending(&market.ended(&sound).await, Completed, Money::Captured(100)).await;
    until("it counts as stuck", async || market.status().await.stuck_operations == 1).await;
    let listed = market.cli("operation list --stuck").await.succeeds().stdout;
    assert!(listed.contains(&damaged) && listed.contains("restore its row"), "{listed}");
}

#[tokio::test]
async fn a_damaged_receipt_is_an_error_for_its_own_operation_alone() {
    let market = Market::open().await;
    let (damaged, sound) = (market.buy(Order::new("damaged")).await, market.buy(Order::new("sound")).await);
    let (mut sql, its_row) =
        (market.sql(Service::Admission).await, format!("WHERE operation_id = '{}'", damaged.id()));
    let mut packed = sql.column::<Vec<u8>>(&format!("SELECT packed FROM receipts {its_row}")).await.remove(0);
    assert!(packed.len() * 2 < damaged.ending().receipt.len(), "{}", packed.len());
    packed[200] ^= 1;
    assert_eq!(sql.execute_with(&format!("UPDATE receipts SET packed = $1 {its_row}"), &packed).await, 1);

    refusal(market.invoke(Order::new("damaged")).await, Code::Internal);
    assert_eq!(market.buy(Order::new("sound")).await, sound);
    let listed = market.cli("operation list").await.succeeds().stdout;
    assert!(listed.contains(damaged.id()) && listed.contains(sound.id()), "{listed}");
}
