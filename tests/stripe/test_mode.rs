//! The card rail against Stripe's own test mode. `cargo test` leaves it out; run it by name:
//!
//! `QUITTANCE_TEST_STRIPE_KEY=sk_test_... cargo test --test stripe-test-mode`

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../e2e/harness/mod.rs"]
pub mod harness;
mod tour;

use harness::{Market, Plan};
use quittance_payments::domain::card::API_VERSION;
use reqwest::Method;
use serde_json::Value;

#[tokio::test]
async fn stripe_does_as_the_fake_does() {
    let key = std::env::var("QUITTANCE_TEST_STRIPE_KEY").expect("QUITTANCE_TEST_STRIPE_KEY holds a key");
    assert!(key.starts_with("sk_test_") || key.starts_with("rk_test_"), "the key must be one for test mode");
    let ask = async |method: Method, path: &str| {
        let request = reqwest::Client::new().request(method, format!("https://api.stripe.com/v1/{path}"));
        let request =
            request.bearer_auth(&key).header("stripe-version", API_VERSION).header("content-length", 0);
        let body: Value =
            serde_json::from_slice(&request.send().await.unwrap().bytes().await.unwrap()).unwrap();
        assert!(body["error"].is_null(), "{path}: {} {}", body["error"]["type"], body["error"]["code"]);
        body
    };
    let id = |object: Value| object["id"].as_str().unwrap().to_owned();

    let customer = id(ask(Method::POST, "customers").await);
    let mut cards = Vec::new();
    for card in ["pm_card_visa", "pm_card_chargeCustomerFail", "pm_card_authenticationRequired"] {
        cards
            .push(id(ask(Method::POST, &format!("payment_methods/{card}/attach?customer={customer}")).await));
    }
    let market =
        Market::planned(Plan::default().setting(&format!("[stripe.default]\nsecret_key = {key:?}"))).await;
    let intents = tour::tour(&market, &customer, [0, 1, 2].map(|index| cards[index].as_str())).await;

    let paid = ask(Method::GET, &format!("payment_intents/{}", intents[0])).await;
    assert_eq!(paid["amount_received"], 650);
    let refunds = ask(Method::GET, &format!("refunds?payment_intent={}", intents[0])).await;
    assert_eq!(
        Vec::from_iter(refunds["data"].as_array().unwrap().iter().map(|it| it["amount"].clone())),
        [200]
    );
    for intent in &intents[1..] {
        assert_eq!(ask(Method::GET, &format!("payment_intents/{intent}")).await["status"], "canceled");
    }
}
