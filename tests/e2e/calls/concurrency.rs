//! Many calls at once: duplicates share one operation, and nobody overspends.

use futures::future::join_all;
use quittance_proto::admission::v1::{IssueGrantRequest, OperationState::*};

use crate::harness::{Client, Market, Money, Order, Plan, Purchase, Service, until};

/// Sends all of `orders` at once, spread over the replicas.
async fn buy_all(market: &Market, orders: impl Iterator<Item = Order>) -> Vec<Purchase> {
    let clients: Vec<Client> = (0..market.replica_count()).map(|index| market.via(index)).collect();
    join_all(orders.zip(clients.iter().cycle()).map(|(order, client)| client.buy(order))).await
}

/// How many were allowed. The rest must have been refused before dispatch.
fn allowed(purchases: &[Purchase]) -> usize {
    assert!(
        purchases.iter().all(|purchase| matches!(purchase.state(), Completed | CompensatedBeforeDispatch))
    );
    purchases.iter().filter(|purchase| purchase.output.is_some()).count()
}

async fn duplicates(market: &Market) {
    let purchases = buy_all(market, std::iter::repeat_n(Order::new("same"), 200)).await;
    market.assert_ending(&purchases[0], Completed, Money::Captured(100)).await;
    assert!(purchases.iter().all(|purchase| *purchase == purchases[0]));
    assert_eq!((market.seller.call_count(), market.balance("bob").await), (1, (100, 0)));
}

async fn scarce_funds(market: &Market) {
    let purchases = buy_all(market, (0..200).map(|index| Order::new(index).price(20))).await;
    assert_eq!((allowed(&purchases), market.seller.call_count()), (50, 50));
    assert_eq!((market.balance("alice").await, market.balance("bob").await), ((0, 0), (1000, 0)));
}

async fn caps(market: &Market) {
    let by_total = IssueGrantRequest { max_total: Some(500), ..Order::new("total").grant(50) };
    let by_count = IssueGrantRequest { max_total: Some(5000), ..Order::new("count").grant(3) };
    for (grant, calls) in [(by_total, 5), (by_count, 3)] {
        let token = market.issue(grant).await;
        let orders = (0..50).map(|index| Order::new(format!("{calls}-{index}")).under(&[&token]));
        assert_eq!(allowed(&buy_all(market, orders).await), calls);
    }
    assert_eq!((market.seller.call_count(), market.balance("alice").await), (8, (200, 0)));
}

#[tokio::test]
async fn two_hundred_copies_make_one_dispatch_one_settlement_and_one_receipt() {
    duplicates(&Market::open().await).await;
}

#[tokio::test]
async fn a_balance_that_covers_fifty_of_two_hundred_pays_for_fifty() {
    scarce_funds(&Market::open().await).await;
}

#[tokio::test]
async fn concurrent_calls_stay_within_a_grants_caps() {
    caps(&Market::open().await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn duplicates_funds_and_caps_hold_across_replicas() {
    let market = async || Market::planned(Plan::default().replicas(2)).await;
    duplicates(&market().await).await;
    scarce_funds(&market().await).await;
    caps(&market().await).await;
}

#[tokio::test]
async fn open_holds_count_against_the_balance() {
    let market = Market::open().await;
    market.open_account("carol", 300).await;
    market.seller.stall();
    let order = |index| Order::new(index).payer("carol");
    let held = join_all((0..3).map(|index| market.begin(order(index)))).await;
    market.seller.called(3).await;
    assert_eq!(market.balance("carol").await, (0, 300));
    market.assert_ending(&market.buy(order(3)).await, CompensatedBeforeDispatch, Money::Untouched).await;

    market.seller.proceed();
    join_all(held.iter().map(|id| market.ended(id))).await;
    assert_eq!((market.balance("carol").await, market.balance("bob").await), ((0, 0), (300, 0)));
}

/// A plan that is made while the table is empty could as well read all of the payer's calls for each request.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_new_database_finds_each_request_by_its_own_index() {
    let market = Market::planned(Plan::default()).await;
    assert_eq!(allowed(&buy_all(&market, (0..10).map(Order::new)).await), 10);
    market.node(Service::Admission).stop().await;

    let mut sql = market.sql(Service::Admission).await;
    let scans = "SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname = 'operations_by_request'";
    until("each request has used it", async || sql.column::<i64>(scans).await[0] >= 10).await;
}
