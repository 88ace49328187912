//! Calls that are refused before dispatch, with nothing held and no seller called.

use quittance_formats::{Digest, constraint::UNSUPPORTED_CARRIER_URN, grant::Chain};
use quittance_proto::{
    admission::v1::{ListOperationsRequest, OperationState::*},
    common::v1::Rail,
    payments::v1::CreateAccountRequest,
    signer::v1::sign_item::Document,
};
use serde_json::json;
use tonic::Code;

use super::signer::sign;
use crate::harness::{Market, Money, Order, REPORT, digest_of, refusal};

/// Expects a signed denial, and returns its reason.
async fn denial(market: &Market, order: Order) -> String {
    let purchase = market.buy(order).await;
    market.assert_ending(&purchase, CompensatedBeforeDispatch, Money::Untouched).await;
    assert_eq!(market.seller.call_count(), 0);
    assert_eq!(purchase.receipt()["metadata"].get("delivery_contract"), None);
    purchase.ending().reason.clone()
}

fn downgrade() -> serde_json::Value {
    json!(["output_digest_sha256", digest_of(REPORT)])
}

fn unenforceable() -> [(Order, &'static str); 4] {
    [
        (Order::new("final-rail").rail(Rail::PrepaidFinal), "prepaid_final"),
        (Order::new("null").expecting(Digest::of("null")), "null"),
        (Order::new("downgrade").unconstrained().constraint("custom", downgrade()), "custom"),
        (Order::new("two").constraint("output_digest_sha256", Digest::of("1")), "one digest"),
    ]
}

#[tokio::test]
async fn a_digest_that_cannot_be_enforced_is_denied_as_an_unsupported_carrier() {
    let market = Market::open().await;
    let must_prepay = (Order::new("prepay").with(|request| request.must_prepay = true), "prepay");
    for (order, cause) in unenforceable().into_iter().chain([must_prepay]) {
        let reason = denial(&market, order).await;
        assert!(reason.contains(UNSUPPORTED_CARRIER_URN) && reason.contains(cause), "{reason}");
    }
}

#[tokio::test]
async fn no_grant_is_issued_that_could_not_be_enforced() {
    let market = Market::open().await;
    for (order, cause) in unenforceable() {
        let refused = refusal(market.admission().issue_grant(order.grant(1)).await, Code::InvalidArgument);
        assert!(refused.message.contains(cause), "{refused:?}");
    }
}

#[tokio::test]
async fn a_downgraded_grant_denies_the_call_even_beside_an_unconstrained_one() {
    let market = Market::open().await;
    let plain = market.issue(Order::new("plain").unconstrained().grant(5)).await;
    let mut grant = serde_json::to_value(Chain::decode(&plain).unwrap().leaf()).unwrap();
    grant["constraints"] = json!([{"type": "custom", "value": downgrade()}]);
    let downgraded = sign(&market, Document::Grant(grant.to_string())).await.unwrap();

    for (id, tokens) in [("first", [&*downgraded, &plain]), ("second", [&*plain, &downgraded])] {
        assert!(denial(&market, Order::new(id).under(&tokens)).await.contains(UNSUPPORTED_CARRIER_URN));
    }
    assert_eq!(market.buy(Order::new("alone").under(&[&plain])).await.state(), Completed);
}

#[tokio::test]
async fn a_call_that_the_payer_cannot_or_will_not_pay_for_is_denied() {
    let market = Market::open().await;
    let euros = CreateAccountRequest { account_id: "emma".into(), currency: "EUR".into() };
    market.payments().create_account(euros).await.unwrap();
    denial(&market, Order::new("funds").price(1001)).await;
    denial(&market, Order::new("prepaid").unconstrained().rail(Rail::PrepaidFinal).price(1001)).await;
    denial(&market, Order::new("cap").with(|request| request.max_price = Some(99))).await;
    denial(&market, Order::new("currency").payer("emma")).await;
    for payer in ["nobody", "clearing:USD"] {
        assert_eq!(market.buy(Order::new("r1").payer(payer)).await.state(), CompensatedBeforeDispatch);
    }

    let at_the_edge = Order::new("edge").price(1000).with(|request| request.max_price = Some(1000));
    market.assert_ending(&market.buy(at_the_edge).await, Completed, Money::Captured(1000)).await;
}

#[tokio::test]
async fn a_malformed_call_names_its_field_and_stores_nothing() {
    let market = Market::open().await;
    let order = || Order::new("r1");
    let digest = digest_of(REPORT).to_string();
    let cases = [
        (Order::new(""), "request_id"),
        (Order::new("a b"), "request_id"),
        (order().tool("../admin"), "tool"),
        (order().arguments(r#"{"n":1,"n":2}"#), "arguments"),
        (order().under(&[]), "terms"),
        (order().payer(""), "payer"),
        (order().price(-1), "price"),
        (order().price(1 << 53), "price"),
        (order().with_terms(|terms| terms.price = None), "price"),
        (order().with_terms(|terms| terms.rail = 77), "rail"),
        (order().constraint("output_digest_sha512", &digest), "constraint"),
        (order().expecting(digest.to_uppercase()), "constraint"),
        (order().expecting(&digest[1..]), "constraint"),
        (order().expecting(format!("sha256:{digest}")), "constraint"),
    ];
    for (order, field) in cases {
        let refused = refusal(market.invoke(order).await, Code::InvalidArgument);
        assert!(refused.message.contains(field), "{field}: {refused:?}");
    }
    refusal(market.invoke(order().seller("nobody")).await, Code::NotFound);

    let stored = market.admission().list_operations(ListOperationsRequest::default()).await.unwrap();
    assert_eq!((stored.get_ref().operations.len(), market.seller.call_count()), (0, 0));
    assert_eq!(market.buy(order()).await.state(), Completed);
}
