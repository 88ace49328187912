//! Calls on a card while Stripe, the network or payments itself fails.

use std::collections::BTreeSet;

use futures::future::join_all;
use quittance_proto::admission::v1::{CancelOperationRequest, OperationState::*};

use super::Shop;
use crate::harness::{Handling, Order, Plan, Service, fake_stripe::*, until};

const IMPATIENT: &str = "timeout = '1s'";

#[tokio::test]
async fn a_capture_whose_reply_is_lost_in_a_crash_is_made_once() {
    // The capture is made at once, or while it is being sent again, or then with its key forgotten.
    const DONE: &str = "101";
    const PRUNED: &str = "103";
    let shop = Shop::planned(Plan::default(), IMPATIENT).await;
    shop.seller.stall();
    let ids = join_all((101..=103).map(|price| shop.begin(Order::new(price).price(price)))).await;
    shop.seller.called(3).await;
    shop.stripe.script(|stripe, call| {
        match call.field("amount_to_capture") {
            "" => {}
            DONE => drop(stripe.finish(call, None)),
            _ => stripe.begin(call),
        }
        Handling::Hang
    });
    shop.seller.proceed();
    until("all three are being captured", async || shop.stripe.requests("capture").len() == 3).await;

    shop.node(Service::Payments).kill();
    shop.stripe.script(|stripe, call| {
        if call.action() == "capture" {
            stripe.finish(call, None);
        }
        if call.field("amount_to_capture") == PRUNED {
            stripe.keys.retain(|key, _| Some(key) != call.key.as_ref());
        }
        Handling::Serve
    });
    shop.node(Service::Payments).restart().await;

    for (id, price) in ids.iter().zip(101..) {
        assert_eq!(shop.ended(id).await.state(), Completed);
        assert_eq!(shop.at_stripe(id), [("succeeded", price)]);
    }
    let captures = shop.stripe.requests("capture");
    assert_eq!(BTreeSet::from_iter(captures.iter().map(|(call, _)| &call.key)).len(), 3);
    let resent = captures[3..].iter().map(|(call, told)| (call.field("amount_to_capture"), told.as_str()));
    assert_eq!(
        BTreeSet::from_iter(resent),
        [("102", "200"), (PRUNED, "payment_intent_unexpected_state")].into()
    );
    shop.assert_books_agree().await;
}

#[tokio::test]
async fn a_confirmation_that_outlasts_the_timeout_and_two_conflicts_authorizes_once() {
    let shop = Shop::planned(Plan::default(), IMPATIENT).await;
    let mut confirmations = 0;
    shop.stripe.script(move |stripe, call| {
        confirmations += usize::from(call.action() == "confirm");
        match (call.action(), confirmations) {
            ("confirm", 1) => {
                stripe.begin(call);
                return Handling::Hang;
            }
            ("confirm", 4) => drop(stripe.finish(call, None)),
            _ => {}
        }
        Handling::Serve
    });

    let purchase = shop.buy(Order::new("r1")).await;
    assert_eq!((purchase.state(), shop.at_stripe(purchase.id())), (Completed, vec![("succeeded", 100)]));
    let told = Vec::from_iter(shop.stripe.requests("confirm").into_iter().map(|(_, told)| told));
    assert_eq!(told, ["", "idempotency_key_in_use", "idempotency_key_in_use", "200"]);
    assert_eq!(shop.stripe.office().stripe.intents.len(), 1);
    shop.assert_books_agree().await;
}

#[tokio::test]
async fn every_request_survives_each_of_stripes_errors() {
    let shop = Shop::open().await;
    for mishap in [Mishap::RateLimited, Mishap::FailsBefore, Mishap::FailsAfter] {
        let mut seen = BTreeSet::new();
        shop.stripe.script(move |stripe, call| {
            // A refund keeps its key, and so waits for Stripe to forget the 500.
            if call.action() == "list" {
                stripe.keys.clear();
            }
            if seen.insert(call.action().to_owned()) { Handling::Suffer(mishap) } else { Handling::Serve }
        });
        let (paid, denied) = tokio::join!(
            shop.buy(Order::new(format!("paid-{mishap:?}"))),
            shop.buy(Order::new(format!("denied-{mishap:?}")).expecting("0".repeat(64)))
        );
        assert_eq!(shop.at_stripe(paid.id()), [("succeeded", 100)]);
        assert_eq!(shop.at_stripe(denied.id()), [("canceled", 0)]);
        let refund = shop.refund(&format!("refund-{mishap:?}"), paid.id(), Some(30)).await;
        assert_eq!(refund.state(), EconomicMutationApplied);
    }
    assert_eq!(shop.stripe.office().stripe.refunds.len(), 3);
    assert_eq!(shop.balance("bob").await, (210, 0));
    shop.assert_books_agree().await;
}

#[tokio::test]
async fn a_call_that_is_cancelled_during_its_confirmation_leaves_nothing_on_the_card() {
    let shop = Shop::planned(Plan::default(), IMPATIENT).await;
    shop.stripe.script(|stripe, call| {
        if call.action() == "confirm" {
            stripe.serve(call, None);
        }
        if call.action() == "create" { Handling::Serve } else { Handling::Hang }
    });
    let id = shop.begin(Order::new("r1")).await;
    until("the card is held", async || !shop.at_stripe(&id).is_empty()).await;
    shop.cli("audit").await.succeeds();
    let cancel = CancelOperationRequest { operation_id: id.clone() };
    let answer = shop.admission().cancel_operation(cancel).await.unwrap().into_inner();
    assert!(answer.operation.unwrap().ending.is_none(), "nothing is signed while the card is held");

    shop.stripe.script(|_, _| Handling::Serve);
    assert_eq!(shop.ended(&id).await.ending().guard, "cancelled");
    assert_eq!((shop.at_stripe(&id), shop.seller.call_count()), (vec![("canceled", 0)], 0));
    shop.assert_books_agree().await;
}

#[tokio::test]
async fn a_capture_that_stripe_refuses_is_listed_for_a_person_who_can_release_it() {
    let shop = Shop::open().await;
    shop.set_card("alice", UNCAPTURABLE).await;
    let id = shop.begin(Order::new("r1")).await;
    until("it is stuck", async || shop.status().await.stuck_operations == 1).await;
    let shown = shop.cli(&format!("operation show {id}")).await.stdout;
    assert!(shown.contains("Stripe answered `capture` with 400 amount_too_small"), "{shown}");

    shop.cli(&format!("operation resolve {id}")).await;
    assert_eq!(shop.ended(&id).await.output, None);
    assert_eq!(shop.at_stripe(&id), [("canceled", 0)]);
    shop.assert_books_agree().await;
}

#[tokio::test]
async fn the_audit_finds_a_card_payment_that_no_worker_would_finish() {
    let shop = Shop::open().await;
    shop.stripe.stall();
    let id = shop.begin(Order::new("r1")).await;
    until("Stripe is asked", async || shop.stripe.stalled() == 1).await;
    shop.sql(Service::Payments).await.execute("UPDATE holds SET card_due_at = NULL").await;

    let report = shop.cli("audit --json").await.exits(1).json();
    assert_eq!(
        (&report["findings"][0]["subject"], &report["findings"][0]["reason"]),
        (&id.into(), &"DAMAGED_ROW".into())
    );
}
