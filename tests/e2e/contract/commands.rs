//! The commands, as a person would type them.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use serde_json::json;

use super::APPROVER;
use crate::harness::{Market, Order, Ports, REPORT, in_checkout, quittance, run};

/// Runs a command, and saves what it prints.
async fn save(market: &Market, file: &str, line: &str) {
    fs::write(market.folder().join(file), market.cli(line).await.succeeds().stdout).unwrap();
}

async fn new_key(market: &Market, file: &str) -> String {
    market.cli(&format!("keypair new {file}")).await.succeeds().stdout.trim().into()
}

#[tokio::test]
async fn a_grant_is_issued_delegated_offline_spent_shown_and_revoked() {
    let market = Market::open().await;
    let (boss, agent) = (new_key(&market, "boss.key").await, new_key(&market, "agent.key").await);
    let terms = "--payer alice --price 100 --max-invocations 5 --arg-one-of /region=[\"eu\",\"us\"]";
    save(&market, "root", &format!("grant issue acme report search {terms} --holder {boss} --max-depth 1"))
        .await;
    let delegate = format!("--config nowhere grant delegate root --key boss.key --to {agent}");
    save(
        &market,
        "child",
        &format!("{delegate} --tool report --max-total 250 --arg-equals /region=\"eu\" --json"),
    )
    .await;
    for wider in ["--max-invocations 6", "--expires-in 2h", "--tool erase", "--max-depth 1"] {
        let refused = market.cli(&format!("{delegate} {wider}")).await.exits(1);
        assert!(refused.stderr.contains("its parent's"), "{refused:?}");
    }

    let call = async |key: &str, region: &str| {
        market.cli(&format!("call acme report --grant child {key} --args {{\"region\":\"{region}\"}}")).await
    };
    call("--key agent.key", "eu").await.succeeds();
    call("--key agent.key", "us").await.exits(3);
    for key in ["", "--key boss.key"] {
        assert!(call(key, "eu").await.exits(1).stderr.contains(&agent));
    }
    let shown = market.cli("grant show child --json").await.succeeds().json();
    assert_eq!(
        [&shown["invocations_left"], &shown["total_left"], &shown["revoked"]],
        [&json!(4), &json!(150), &json!(false)]
    );

    market
        .cli(&format!("grant revoke {}", shown["delegated_from"][0]["grant_id"].as_str().unwrap()))
        .await
        .succeeds();
    assert!(call("--key agent.key", "eu").await.exits(3).stdout.contains("revoked"));
    assert_eq!(market.cli("grant show child --json").await.json()["revoked"], true);
}

#[tokio::test]
async fn a_secret_key_is_private_never_overwritten_and_read_however_it_was_saved() {
    let market = Market::open().await;
    let (public, path) = (new_key(&market, "my.key").await, market.folder().join("my.key"));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    market.cli("keypair new my.key").await.exits(1);

    let saved = format!("\u{feff} {}\r\n", fs::read_to_string(&path).unwrap().trim().to_uppercase());
    fs::write(&path, saved).unwrap();
    assert_eq!(market.cli("keypair show my.key").await.succeeds().stdout.trim(), public);
    fs::write(&path, public).unwrap();
    assert!(market.cli("keypair show my.key").await.exits(1).stderr.contains("does not hold a secret key"));
}

#[tokio::test]
async fn calls_are_listed_approved_and_rejected() {
    let market = Market::open().await;
    save(
        &market,
        "grant",
        "grant issue acme report --payer alice --price 100 --max-invocations 2 --approval-above 50",
    )
    .await;
    for (verb, exit) in [("approve", 0), ("reject", 3)] {
        let call = format!("call acme report --grant grant --args [7] --request-id {verb}");
        assert!(market.cli(&format!("{call} --wait 0s")).await.exits(1).stderr.contains("approval approve"));
        let listed = market.cli("approval list --json").await.succeeds().json()["approvals"].take();
        assert_eq!((listed.as_array().unwrap().len(), &listed[0]["arguments"]), (1, &json!([7])));

        let decide = format!("approval {verb} {} --price 100", listed[0]["operation_id"].as_str().unwrap());
        market.cli(&decide).await.exits(1);
        market.cli(&format!("{decide} --as {APPROVER}")).await.succeeds();
        market.cli(&call).await.exits(exit);
    }
}

#[tokio::test]
async fn large_arguments_are_listed_whole() {
    let market = Market::open().await;
    save(&market, "grant", "grant issue acme report --payer alice --price 100 --approval-above 50").await;
    let arguments = format!("\"{}\"", "x".repeat(70_000));
    market.cli(&format!("call acme report --grant grant --args {arguments} --wait 0s")).await.exits(1);
    assert!(market.cli("approval list").await.succeeds().stdout.contains(&arguments));
}

#[tokio::test]
async fn a_preflight_is_made_or_cancelled() {
    let market = Market::open().await;
    let call = |id| format!("call acme report --payer alice --price 100 --request-id {id} --json");
    let first = market.cli(&format!("{} --preflight", call("r1"))).await.succeeds().json();
    let made = market.cli(&format!("{} --nonce {}", call("r1"), first["nonce"].as_str().unwrap())).await;
    assert_eq!(made.succeeds().json()["output"].to_string(), REPORT);

    let second = market.cli(&format!("{} --preflight", call("r2"))).await.succeeds().json();
    let cancelled =
        market.cli(&format!("operation cancel {} --json", second["operation_id"].as_str().unwrap())).await;
    assert_eq!(cancelled.succeeds().json()["guard"], "cancelled");
    market.cli(&format!("{} --preflight --digest {}", call("r3"), "1".repeat(64))).await.exits(3);
}

#[tokio::test]
async fn a_refund_prints_a_receipt_that_verifies_offline() {
    let market = Market::open().await;
    let call = market.buy(Order::new("r1")).await;
    save(&market, "refund.json", &format!("refund {} --amount 40 --request-id f1 --json", call.id())).await;
    save(&market, "keys.json", "keys --json").await;
    let facts = market.cli("receipt verify refund.json --keys keys.json --json").await.succeeds().json();
    assert_eq!((&facts["refund_of"], &facts["refunded"]), (&json!(call.id()), &json!(40)));

    market.cli(&format!("refund {} --amount 61 --request-id f2", call.id())).await.exits(3);
    assert_eq!(market.cli(&format!("hold show {} --json", call.id())).await.json()["refunded"], 40);
}

#[tokio::test]
#[ignore = "needs Python"]
async fn the_example_of_a_paid_reveal_runs() {
    let (ports, binary) = (Ports::reserve(5), quittance());
    let folder = Path::new(binary.get_program()).parent().unwrap();
    let mut example = Command::new(in_checkout("examples/paid-reveal/run"));
    example.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    example.arg(ports.address(0).port().to_string());
    assert!(run(example).await.succeeds().stdout.contains("The promises hold."));
}
