//! The tenant's key: where it comes from, and where it must never go.

use std::fs;

use quittance_proto::{
    admission::v1::OperationState::*,
    payments::v1::{Card, CreateAccountRequest, SetCardRequest},
};
use tonic::Code;

use super::tour::set_card;
use crate::harness::{
    Market, Order, STRIPE_KEY, Service, StripeServer, fake_stripe::GOOD, quittance, refusal, run, until,
};

#[tokio::test]
async fn a_key_comes_from_a_file_that_reloads_and_serves_one_tenant() {
    let (market, stripe) = (Market::open().await, StripeServer::start());
    let (file, node) = (market.data().join("stripe.key"), market.node(Service::Payments));
    fs::write(&file, "sk_test_expired\n").unwrap();
    let mut command = node.command();
    command.env("QUITTANCE_STRIPE__DEFAULT__URL", stripe.url());
    command.env("QUITTANCE_STRIPE__DEFAULT__SECRET_KEY_FILE", "stripe.key");
    node.launch_as(command);
    node.ready().await;
    let client = market.via(0);
    set_card(&client, "alice", "cus_1", GOOD).await;

    let refused = client.buy(Order::new("r1")).await;
    assert!(refused.ending().reason.contains("refused the marketplace's key"), "{refused:#?}");
    let hold = market.cli(&format!("hold show {}", refused.id())).await.succeeds().stdout;
    assert!(hold.contains("401 api_key_expired") && !hold.contains("sk_test"), "{hold}");

    fs::write(&file, format!("\u{feff} {STRIPE_KEY}\r\n")).unwrap();
    until("the key is reloaded", async || node.log().contains("stripe.key")).await;
    assert_eq!(client.buy(Order::new("r2")).await.state(), Completed);
    assert!(!node.log().contains("sk_test"), "{}", node.log());

    let mut other = market.principal_of("other", "backend", &["backend"]).await.payments();
    other
        .create_account(CreateAccountRequest { account_id: "al".into(), currency: "USD".into() })
        .await
        .unwrap();
    let card = Some(Card { customer: "cus_1".into(), payment_method: GOOD.into() });
    let answer = other.set_card(SetCardRequest { account_id: "al".into(), card }).await;
    assert!(refusal(answer, Code::FailedPrecondition).message.contains("[stripe.other]"));
}

#[tokio::test]
async fn a_mistake_stops_the_start_and_never_shows_the_key() {
    let stripe = StripeServer::start();
    let url = format!("url = '{}'", stripe.url());
    let mistakes = [
        (url.clone(), "either `secret_key_file` or `secret_key`"),
        (format!("{url}\nsecret_key = 'pk_test_hush'"), "starts with sk_ or rk_"),
        (format!("{url}\nsecret_key_file = 'sk_test_hush'"), "a key itself goes in `secret_key`"),
        (format!("{url}\nsecret_key_file = 'absent'"), "cannot read"),
        (format!("{url}\nsecret_key = 'sk_test_hush'\ntimeout = '0s'"), "`timeout` must be"),
        (format!("{url}\nsecretkey = 'sk_test_hush'"), "unknown field `secretkey`"),
        (format!("url = '{}/v1'\nsecret_key = 'sk_test_hush'", stripe.url()), "must have no path"),
        ("url = 'ftp://127.0.0.1'\nsecret_key = 'sk_test_hush'".into(), "must start with https://"),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (settings, advice) in mistakes {
        fs::write(folder.path().join("quittance.toml"), format!("[stripe.default]\n{settings}")).unwrap();
        let mut command = quittance();
        command.args(["serve", "payments", "--port", "0", "--data"]).arg(folder.path());
        let ran = run(command).await.exits(1);
        assert!(ran.stderr.contains(advice) && !ran.stderr.contains("hush"), "{settings}: {ran:?}");
    }
}
