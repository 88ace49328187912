//! New work is refused early, with a delay to retry after, while admitted work finishes.

use futures::future::join_all;
use quittance_proto::admission::v1::{self as admission, ListOperationsRequest, OperationState::*};
use tonic::Code;

use super::apart;
use crate::harness::{Link, Market, Order, Plan, REPORT, Reply, Seller, Service, eventually, refusal};

/// Starts `orders` one by one until one is refused with `code`. Returns it, and the ids of those before it.
async fn saturate(market: &Market, orders: impl Iterator<Item = Order>, code: Code) -> (Order, Vec<String>) {
    let mut admitted = Vec::new();
    for order in orders {
        match market.invoke(order.clone().wait(std::time::Duration::ZERO)).await {
            Ok(purchase) => admitted.push(purchase.operation.operation_id),
            refused => {
                assert!(refusal(refused, code).retry_after.is_some());
                let stored =
                    ListOperationsRequest { request_id: order.0.request_id.clone(), ..Default::default() };
                assert_eq!(
                    market.admission().list_operations(stored).await.unwrap().get_ref().operations,
                    []
                );
                return (order, admitted);
            }
        }
    }
    panic!("nothing was refused");
}

/// The admitted calls complete, and then there is room for the refused one.
async fn recovers(market: &Market, refused: Order, admitted: &[String]) {
    for id in admitted {
        assert_eq!(market.ended(id).await.state(), Completed);
    }
    let purchase = eventually("there is room", async || market.invoke(refused.clone()).await.ok()).await;
    assert_eq!(purchase.state(), Completed);
}

fn cheap_orders() -> impl Iterator<Item = Order> {
    (0..200).map(|index| Order::new(index).price(1))
}

#[tokio::test]
async fn too_many_busy_calls_are_refused() {
    let market = Market::planned(apart().setting("max_busy_calls = 4")).await;
    market.link(Service::Payments, Link::Stalled);
    let (refused, admitted) = saturate(&market, cheap_orders(), Code::Unavailable).await;
    assert_eq!(admitted.len(), 4);
    market.link(Service::Payments, Link::Up);
    recovers(&market, refused, &admitted).await;
}

#[tokio::test]
async fn too_many_bytes_in_flight_are_refused() {
    let limits = "max_bytes_in_flight = 1000000\nmax_output_bytes = 200000\nmax_arguments_bytes = 200000";
    let market = Market::planned(apart().setting(limits)).await;
    market.link(Service::Payments, Link::Stalled);
    let arguments = format!("\"{}\"", "x".repeat(150_000));
    let (refused, admitted) =
        saturate(&market, cheap_orders().map(|order| order.arguments(&arguments)), Code::Unavailable).await;
    assert!((1..=7).contains(&admitted.len()), "{}", admitted.len());
    market.link(Service::Payments, Link::Up);
    recovers(&market, refused, &admitted).await;
}

#[tokio::test]
async fn a_tenant_over_its_rate_is_refused_and_another_is_not() {
    let market = Market::planned(Plan::default().setting("calls_per_second = 2")).await;
    let other = market.principal_of("other", "other", &["backend", "operator"]).await;
    other.open_account("bob", 0).await;
    other.register(market.seller.listing("acme")).await;

    let (refused, admitted) = saturate(&market, cheap_orders(), Code::ResourceExhausted).await;
    assert_eq!(other.buy(Order::new("r1").payer("bob").price(0)).await.state(), Completed);
    recovers(&market, refused, &admitted).await;
}

#[tokio::test]
async fn a_seller_at_its_concurrency_gets_no_more_calls() {
    let market = Market::open().await;
    market.register(admission::Seller { max_concurrency: 3, ..market.seller.listing("acme") }).await;
    market.seller.stall();
    let (refused, admitted) = saturate(&market, cheap_orders(), Code::Unavailable).await;
    market.seller.called(3).await;
    assert_eq!((admitted.len(), market.balance("alice").await), (3, (997, 3)));
    market.seller.proceed();
    recovers(&market, refused, &admitted).await;
}

#[tokio::test]
async fn a_seller_that_hangs_takes_no_room_from_another() {
    let market = Market::planned(Plan::default().setting("max_busy_calls = 8")).await;
    let healthy = Seller::http();
    healthy.answer(Reply::json(REPORT));
    market.register(healthy.listing("healthy")).await;
    market.register_with_timeout("acme", 600).await;
    market.seller.stall();
    for (count, order) in (1..=50).zip(cheap_orders()) {
        market.begin(order).await;
        market.seller.called(count).await;
    }

    let others =
        join_all((0..4).map(|index| market.buy(Order::new(format!("h{index}")).seller("healthy")))).await;
    assert!(others.iter().all(|purchase| purchase.state() == Completed));
    assert_eq!(market.status().await.open_operations, 50);
}
