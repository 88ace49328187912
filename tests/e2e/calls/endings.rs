//! The table of endings, row by row. Refusals, crashes and expiry have modules of their own.

use std::time::Duration;

use quittance_formats::{Digest, constraint::DIGEST_MISMATCH_URN, receipt::Settlement};
use quittance_proto::{
    admission::v1::{self as admission, OperationState::*},
    common::v1::Rail,
    convert::duration,
};
use serde_json::json;

use super::both_protocols;
use crate::harness::{Market, Money, Order, Ports, REPORT, Reply, digest_of, shared_file};

const OTHER: &str = r#"{"pages":0}"#;

#[tokio::test]
async fn a_match_is_captured_and_allowed() {
    for market in both_protocols().await {
        let purchase = market.buy(Order::new("r1").arguments(r#"{ "q": 1.0 }"#)).await;

        let receipt = market.assert_ending(&purchase, Completed, Money::Captured(100)).await;
        assert_eq!(purchase.output.as_deref(), Some(REPORT));
        assert_eq!((market.balance("alice").await, market.balance("bob").await), ((900, 0), (100, 0)));
        assert_eq!(receipt.action.parameters.arguments_sha256, Digest::of(r#"{"q":1}"#));
        assert_eq!(
            purchase.receipt()["metadata"]["delivery_contract"],
            json!({
                "schema": "chio.delivery-contract.v1",
                "expected_digest": digest_of(REPORT),
                "observed_digest": digest_of(REPORT),
                "result": "matched",
            })
        );
        assert_eq!(receipt.metadata.quittance.run_id.unwrap().to_string(), purchase.ending().run_id);
        assert_eq!(market.run(&purchase.ending().run_id).await.unwrap()["result"], "verified");
    }
}

#[tokio::test]
async fn the_history_shows_every_state_passed() {
    let market = Market::open().await;
    let history = market.buy(Order::new("r1")).await.operation.history;
    assert_eq!(
        Vec::from_iter(history.iter().map(|change| change.state())),
        [
            Prepared,
            BrokerAttemptRegistered,
            BudgetAuthorized,
            ReadyToDispatch,
            CapturePending,
            DispatchCommitted,
            Finalizing,
            Completed
        ]
    );
    assert!(history.is_sorted_by_key(|change| change.time.map(|time| (time.seconds, time.nanos))));
}

#[tokio::test]
async fn a_mismatch_is_released_and_denied() {
    for market in both_protocols().await {
        market.seller.answer(Reply::json(OTHER).cost(100));
        let purchase = market.buy(Order::new("r1")).await;

        let receipt = market.assert_ending(&purchase, DeniedAfterDelivery, Money::Released).await;
        assert_eq!(purchase.ending().guard, "delivery_contract");
        assert!(purchase.ending().reason.contains(DIGEST_MISMATCH_URN));
        assert_eq!(receipt.metadata.quittance.settlement, Settlement::ContractualZeroCharge);
        assert_eq!(receipt.content_hash, digest_of(OTHER));
        assert_eq!(
            purchase.receipt()["metadata"]["delivery_contract"],
            json!({
                "schema": "chio.delivery-contract.v1",
                "expected_digest": digest_of(REPORT),
                "observed_digest": digest_of(OTHER),
                "result": "mismatched",
            })
        );
        let verdict = json!({
            "content_hash": digest_of(OTHER),
            "decision": purchase.receipt()["decision"],
            "operation_id": purchase.id(),
            "run_id": purchase.ending().run_id,
        });
        let folded = receipt.metadata.quittance.post_guard_decision_digest;
        assert_eq!(folded, Some(digest_of(&verdict.to_string())));
        assert_eq!(market.run(&purchase.ending().run_id).await.unwrap()["result"], "refuted");
    }
}

#[tokio::test]
async fn without_a_digest_any_output_is_paid_and_the_receipt_has_no_contract() {
    let market = Market::open().await;
    market.seller.answer(Reply::json(OTHER));
    let purchase = market.buy(Order::new("r1").unconstrained()).await;
    market.assert_ending(&purchase, Completed, Money::Captured(100)).await;
    assert_eq!(purchase.receipt()["metadata"].get("delivery_contract"), None);
}

#[tokio::test]
async fn a_free_call_moves_no_money_and_is_still_checked() {
    let market = Market::open().await;
    market.assert_ending(&market.buy(Order::new("r1").price(0)).await, Completed, Money::Untouched).await;
    market.seller.answer(Reply::json(OTHER));
    let purchase = market.buy(Order::new("r2").price(0)).await;
    assert_eq!((purchase.state(), purchase.output), (DeniedAfterDelivery, None));
}

#[tokio::test]
async fn the_reported_cost_is_captured_up_to_the_hold_and_the_rest_is_freed() {
    for market in both_protocols().await {
        for (reported, charged) in [(40, 40), (0, 0), (101, 100), (9_007_199_254_740_991_i64, 100)] {
            market.seller.answer(Reply::json(REPORT).cost(reported));
            market
                .assert_ending(&market.buy(Order::new(reported)).await, Completed, Money::Captured(charged))
                .await;
        }
        assert_eq!((market.balance("alice").await, market.balance("bob").await), ((760, 0), (240, 0)));
    }
}

#[tokio::test]
async fn an_output_with_no_canonical_form_is_denied_under_the_digest_of_null() {
    let market = Market::open().await;
    let bodies: [&[u8]; 7] = [
        b"<html>",
        b"",
        br#"{"n":1,"n":2}"#,
        br#"{"n":1,"\u006e":2}"#,
        br#""\udc00\ud800""#,
        b"\"\xFF\"",
        b"18446744073709551617",
    ];
    for (index, body) in bodies.into_iter().enumerate() {
        market.seller.answer(Reply::json(body));
        for order in [Order::new(format!("bound{index}")), Order::new(format!("free{index}")).unconstrained()]
        {
            let purchase = market.buy(order).await;
            let receipt = market.assert_ending(&purchase, DeniedAfterDelivery, Money::Released).await;
            assert_eq!(receipt.content_hash, Digest::of("null"));
        }
    }
}

#[tokio::test]
async fn a_sellers_error_is_unpaid_even_if_its_body_matches() {
    for market in both_protocols().await {
        for status in [400, 429, 500, 503] {
            market.seller.answer(Reply::json(REPORT).status(status));
            let purchase = market.buy(Order::new(status)).await;
            market.assert_ending(&purchase, NotAcceptedAfterDispatchCommit, Money::Released).await;
        }
        assert_eq!(market.seller.call_count(), 4);
    }
}

#[tokio::test]
async fn an_unreachable_seller_is_unpaid() {
    let closed = Ports::reserve(1);
    for market in both_protocols().await {
        let url = format!("http://{}", closed.address(0));
        market.register(admission::Seller { url, ..market.seller.listing("acme") }).await;
        let purchase = market.buy(Order::new("r1")).await;
        market.assert_ending(&purchase, NotAcceptedAfterDispatchCommit, Money::Released).await;
    }
}

#[tokio::test]
async fn a_timeout_covers_the_whole_reply_and_leaves_the_outcome_unknown() {
    for market in both_protocols().await {
        let timeout = Some(duration(Duration::from_millis(300)));
        market.register(admission::Seller { timeout, ..market.seller.listing("acme") }).await;
        let late = Reply::json(REPORT).after(Duration::from_mins(10));
        for (id, reply) in [("late", late), ("unfinished", Reply::json(REPORT).then_hang())] {
            market.seller.answer(reply);
            let purchase = market.buy(Order::new(id)).await;
            market.assert_ending(&purchase, OutcomeUnknownAfterDispatch, Money::Released).await;
        }
    }
}

#[tokio::test]
async fn a_broken_reply_leaves_the_outcome_unknown() {
    let [http, grpc] = both_protocols().await;
    let with_cost = |cost| Reply::json(REPORT).cost(cost);
    let cases = [
        (&http, Reply::json(REPORT).then_cut()),
        (&http, Reply::json(REPORT).header("content-encoding", "gzip")),
        (&http, with_cost("1.50")),
        (&http, with_cost("-1")),
        (&http, with_cost("free")),
        (&http, with_cost("10").cost("20")),
        (&grpc, with_cost("-1")),
    ];
    for (index, (market, reply)) in cases.into_iter().enumerate() {
        market.seller.answer(reply);
        let purchase = market.buy(Order::new(index)).await;
        market.assert_ending(&purchase, OutcomeUnknownAfterDispatch, Money::Released).await;
    }
    assert_eq!((http.seller.call_count(), grpc.seller.call_count()), (6, 1));
}

#[tokio::test]
async fn a_prepaid_call_is_charged_first_and_stays_charged() {
    let market = Market::open().await;
    let prepaid = |id| Order::new(id).unconstrained().rail(Rail::PrepaidFinal);

    market.seller.answer(Reply::json(REPORT).cost(40));
    market.seller.stall();
    let id = market.begin(prepaid("r1")).await;
    market.seller.called(1).await;
    assert_eq!(market.balance("bob").await, (100, 0));
    market.seller.proceed();
    market.assert_ending(&market.ended(&id).await, Completed, Money::Prepaid(100)).await;

    market.seller.answer(Reply::json(REPORT).status(500));
    let failed = market.buy(prepaid("r2")).await;
    market.assert_ending(&failed, NotAcceptedAfterDispatchCommit, Money::Prepaid(100)).await;
}

#[tokio::test]
#[ignore = "needs ../shared"]
async fn the_run_of_a_delivery_fits_the_specifications_schema() {
    let schema = serde_json::from_str(&shared_file("spec/verification-run.schema.json")).unwrap();
    let validator = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
    let market = Market::open().await;
    for (id, output) in [("matched", REPORT), ("mismatched", OTHER)] {
        market.seller.answer(Reply::json(output));
        let run = market.run(&market.buy(Order::new(id)).await.ending().run_id).await.unwrap();
        validator.validate(&run).unwrap();
        assert!(run["inputs"].to_string().contains(&digest_of(output).to_string()), "{run:#}");
    }
}
