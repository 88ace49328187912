//! What a request tells its seller about the call, and how the seller can check that.

use std::collections::HashSet;

use aws_lc_rs::hmac;
use base64::{Engine, engine::general_purpose::STANDARD};
use quittance_proto::admission::v1::{self as admission, OperationState::Completed};
use serde_json::{Value, json};

use super::{mcp::HANDSHAKE, with_header};
use crate::{
    calls::both_protocols,
    harness::{Call, Market, Order, REPORT, digest_of, until},
};

const KEYS: [[u8; 32]; 2] = [[1; 32], [2; 32]];

fn signing(seller: admission::Seller) -> admission::Seller {
    let signing_secrets = KEYS.map(|key| format!("whsec_{}", STANDARD.encode(key))).into();
    admission::Seller { signing_secrets, ..seller }
}

/// Checks a signature header as a seller would, with each key alone.
#[track_caller]
fn assert_signed(call: &Call, header: &str, id: &str, payload: &str) {
    let timestamp: i64 = call.header("webhook-timestamp").parse().unwrap();
    assert!(quittance_runtime::now().seconds().abs_diff(timestamp) < 300);
    for key in KEYS {
        let signed = format!("{id}.{timestamp}.{payload}");
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), signed.as_bytes());
        let expected = format!("v1,{}", STANDARD.encode(tag));
        assert!(call.header(header).split(' ').any(|it| it == expected), "{call:?}");
    }
}

#[tokio::test]
async fn a_request_names_its_terms_and_both_they_and_its_body_are_signed() {
    for market in both_protocols().await {
        market.buy(Order::new("unsigned")).await;
        market.register(signing(market.seller.listing("acme"))).await;
        let order = Order::new("signed").arguments(r#"{"q":"é"}"#).constraint("max_args_size", 100);
        let purchase = market.buy(order).await;

        let [unsigned, call] = market.seller.calls().try_into().unwrap();
        assert_eq!((unsigned.header("webhook-signature"), call.header("webhook-id")), ("", purchase.id()));
        assert_signed(&call, "webhook-signature", purchase.id(), r#"{"q":"é"}"#);
        let terms = call.header("quittance-terms");
        assert_signed(&call, "quittance-terms-signature", &format!("{}:terms", purchase.id()), terms);

        let mut terms: Value = serde_json::from_str(terms).unwrap();
        let deadline = humantime::parse_rfc3339(terms["deadline"].take().as_str().unwrap()).unwrap();
        assert!(deadline.duration_since(std::time::SystemTime::now()).unwrap().as_secs() <= 30);
        let constraints = json!([{"type": "output_digest_sha256", "value": digest_of(REPORT)}]);
        let expected = json!({
            "attempt_id": purchase.id(), "tool": "report", "amount_held": 100, "currency": "USD",
            "deadline": null, "constraints": constraints, "max_output_bytes": 16 << 20,
        });
        assert_eq!(terms, expected);

        let told = match &unsigned.message {
            Some(message) => serde_json::from_str(&message.constraints).unwrap(),
            None => serde_json::from_str::<Value>(unsigned.header("quittance-terms")).unwrap()["constraints"]
                .take(),
        };
        assert_eq!(told, constraints);
    }
}

#[tokio::test]
async fn every_message_to_an_mcp_server_has_its_headers_and_a_signature_under_an_id_of_its_own() {
    let market = Market::open().await;
    market.register(signing(with_header("X-Api-Key", "open sesame", market.mcp_listing()))).await;
    market.serve_report(HANDSHAKE);
    assert_eq!(market.buy(Order::new("r1")).await.state(), Completed);
    until("the session is ended", async || market.seller.call_count() == 5).await;

    let mut ids = HashSet::new();
    for call in market.seller.calls() {
        assert_eq!(call.header("x-api-key"), "open sesame");
        assert_signed(&call, "webhook-signature", call.header("webhook-id"), &call.arguments);
        assert!(ids.insert(call.header("webhook-id").to_owned()));
    }
}

#[tokio::test]
async fn a_slow_sellers_token_and_deadline_are_among_the_signed_terms() {
    let market = Market::open().await;
    market.register(signing(market.seller.slow_listing("acme", std::time::Duration::from_hours(6)))).await;
    let purchase = market.buy(Order::new("r1")).await;
    let [call] = market.seller.calls().try_into().unwrap();
    let terms = call.header("quittance-terms");
    assert_signed(&call, "quittance-terms-signature", &format!("{}:terms", purchase.id()), terms);
    let terms: Value = serde_json::from_str(terms).unwrap();
    assert_eq!(terms["delivery_token"], call.delivery_token());
    assert_eq!(terms["deliver_by"], call.header("quittance-deliver-by"));
}
