//! Many calls on cards at once.

use std::collections::BTreeMap;

use futures::{StreamExt, future::join_all, stream};
use quittance_proto::admission::v1::{self as admission, OperationState::*};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::Shop;
use crate::harness::{Handling, Order, Plan, REPORT, Reply, fake_stripe::DECLINED, until};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_thousand_calls_end_with_equal_books_though_a_fifth_of_the_replies_are_lost() {
    let has_replicas = std::env::var_os("QUITTANCE_TEST_POSTGRES").is_some();
    let shop = Shop::planned(Plan::default().replicas(if has_replicas { 2 } else { 0 }), "").await;
    shop.open_account("dora", 0).await;
    shop.set_card("dora", DECLINED).await;
    let mut chance = Xoshiro256PlusPlus::seed_from_u64(1);
    shop.stripe
        .script(move |_, _| if chance.random_bool(0.2) { Handling::LoseReply } else { Handling::Serve });
    shop.seller.script(|call| match call.arguments.parse::<i64>().unwrap() {
        number if number % 10 == 1 => Reply::json("\"something else\""),
        number if number % 10 == 2 => Reply::json(REPORT).status(500),
        number => Reply::json(REPORT).cost(number),
    });

    let trade = async |number: i64| {
        let payer = if number % 10 == 3 { "dora" } else { "alice" };
        let purchase = shop.buy(Order::new(number).payer(payer).price(900).arguments(number)).await;
        let received: i64 = shop.at_stripe(purchase.id()).iter().map(|(_, received)| received).sum();
        assert_eq!(received, purchase.ending().charged);
        assert!(shop.at_stripe(purchase.id()).len() <= 1);
        let mut kept = received;
        if number % 20 == 4 {
            kept -= shop
                .refund(&format!("refund-{number}"), purchase.id(), Some(25))
                .await
                .refund
                .unwrap()
                .refunded;
        }
        (purchase.state(), kept)
    };
    let (mut endings, mut earned) = (BTreeMap::new(), 0);
    let mut trades = stream::iter(0..1000).map(trade).buffer_unordered(100);
    while let Some((state, kept)) = trades.next().await {
        *endings.entry(state).or_insert(0) += 1;
        earned += kept;
    }

    let expected = [
        (Completed, 700),
        (DeniedAfterDelivery, 100),
        (NotAcceptedAfterDispatchCommit, 100),
        (CompensatedBeforeDispatch, 100),
    ];
    assert_eq!((endings, shop.seller.call_count()), (expected.into(), 900));
    assert_eq!(shop.stripe.office().stripe.refunds.len(), 50);
    assert!(shop.stripe.requests("read").len() > 200);
    assert_eq!((shop.balance("bob").await.0, earned), (earned, { shop.stripe.office().stripe.takings() }));
    shop.assert_books_agree().await;
}

#[tokio::test]
async fn calls_on_the_ledger_go_on_while_stripe_answers_nothing() {
    const WAITING: usize = 140;
    let shop = Shop::planned(Plan::default().setting("max_busy_calls = 100"), "timeout = '2m'").await;
    shop.open_account("lena", 10_000).await;
    shop.register(admission::Seller { max_concurrency: 2, ..shop.seller.listing("acme") }).await;
    shop.register(shop.seller.listing("roomy")).await;

    // More calls wait for Stripe than admission lets be busy, or the seller takes, or payments sends at once.
    shop.stripe.stall();
    let mut waiting = Vec::new();
    for number in 0..WAITING {
        let id = shop.begin(Order::new(number).seller(if number % 10 == 0 { "acme" } else { "roomy" })).await;
        until("payments has the hold", async || shop.hold(&id).await.is_some()).await;
        waiting.push(id);
    }
    until("every request is out", async || shop.stripe.stalled() == 128).await;
    for number in 0..30 {
        assert_eq!(shop.buy(Order::new(number).payer("lena")).await.state(), Completed);
    }
    assert_eq!((shop.seller.call_count(), shop.stripe.office().log.len()), (30, 0));

    shop.stripe.proceed();
    let ended = join_all(waiting.iter().map(|id| shop.ended(id))).await;
    assert!(ended.iter().all(|purchase| purchase.state() == Completed));
    shop.assert_books_agree().await;
}

#[tokio::test]
async fn the_backlog_of_an_outage_leaves_room_for_calls_on_the_ledger() {
    let shop = Shop::open().await;
    shop.open_account("lena", 100).await;
    shop.register(admission::Seller { max_concurrency: 2, ..shop.seller.listing("acme") }).await;
    shop.stripe.stall();
    let mut waiting = Vec::new();
    for number in 0..6 {
        let id = shop.begin(Order::new(number)).await;
        until("payments has the hold", async || shop.hold(&id).await.is_some()).await;
        waiting.push(id);
    }

    shop.seller.stall();
    shop.stripe.proceed();
    until("every card is held", async || shop.balance("alice").await == (1000, 600)).await;
    shop.seller.called(1).await;
    // The others have this long to take the second place, if they can.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    waiting.push(shop.begin(Order::new("ledger").payer("lena")).await);
    shop.seller.called(2).await;

    shop.seller.proceed();
    let ended = join_all(waiting.iter().map(|id| shop.ended(id))).await;
    assert!(ended.iter().all(|purchase| purchase.state() == Completed));
    shop.assert_books_agree().await;
}
