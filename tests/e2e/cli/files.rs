//! The files that users write or save: JSON, receipts and keys.

use std::{fs, process::Stdio};

use serde_json::{Value, json};

use super::{assert_fails, command_in};
use crate::harness::{Market, Plan, Reply, Seller, digest_of, run_with_input};

#[tokio::test]
async fn a_digest_depends_on_the_value_alone() {
    let canonical = r#"{"a":[100,1],"b":"é"}"#;
    let digest = async |line, text: &[u8]| run_with_input(command_in(".".as_ref(), line), text).await;
    for text in [canonical, "\u{feff}{ \"b\": \"\\u00e9\",\r\n\t\"a\": [1e2, 1.0] }\r\n"] {
        assert_eq!(
            digest("digest -", text.as_bytes()).await.succeeds().stdout,
            format!("{}\n", digest_of(canonical))
        );
        assert_eq!(digest("digest - --canonical", text.as_bytes()).await.succeeds().stdout, canonical);
    }
    assert_fails(digest("digest -", b"{\"a\":1,\n\"a\":2}").await, "duplicate key at line 2");
    assert_fails(digest("digest -", b"\xff\xfe1\0").await, "UTF-8");
    assert_fails(digest("digest -", b"").await, "unexpected end");
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let mut digest = command_in(".".as_ref(), "digest -");
    let mut digest =
        digest.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(digest.stdout.take());
    std::io::Write::write_all(digest.stdin.as_mut().unwrap(), b"{}").unwrap();
    let ended = digest.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr), (Some(141), Vec::new()));
}

#[tokio::test]
async fn a_saved_call_verifies_only_as_it_was_made() {
    let market = Market::new(Plan::default(), Seller::grpc()).await;
    let call = async |options: &str| {
        market
            .cli(&format!("call acme report --payer alice --price 100 --json {options}"))
            .await
            .succeeds()
            .json()
    };
    let whole = call("--reference order-7").await;
    market.seller.answer(Reply::chunks(["1", "{}"]));
    let streamed = call("--request-id r2").await;
    let keys = market.cli("keys --json").await.succeeds().json();
    let verify = async |document: &Value, keys: &Value| {
        for (name, json) in [("saved.json", document), ("keys.json", keys)] {
            fs::write(market.folder().join(name), format!("\u{feff}{json:#}\n").replace('\n', "\r\n"))
                .unwrap();
        }
        market.cli("receipt verify saved.json --keys keys.json --json").await
    };

    for (answer, unchecked) in [(&whole, json!(["reference"])), (&streamed, Value::Null)] {
        let facts = verify(answer, &keys).await.succeeds().json();
        assert_eq!((&facts["output_verified"], &facts["unchecked"]), (&json!(true), &unchecked));
    }
    assert_eq!(verify(&whole["receipt"], &keys).await.succeeds().json()["charged"], 100);
    let grant =
        market.cli("grant issue acme report --payer alice --price 100 --expires-in 1h").await.succeeds();
    fs::write(market.folder().join("grant.txt"), grant.stdout).unwrap();
    let granted = market.cli("call acme report --json --grant grant.txt").await.succeeds().json();
    for call in [&whole, &granted] {
        let wait = format!("operation wait {} --json", call["operation_id"].as_str().unwrap());
        verify(&market.cli(&wait).await.succeeds().json(), &keys).await.succeeds();
    }

    for (pointer, cause) in [
        ("/output", "`output` is not the one"),
        ("/charged", "`charged` is not what"),
        ("/receipt/metadata/financial/cost_charged", "changed after it was signed"),
    ] {
        let mut forged = whole.clone();
        *forged.pointer_mut(pointer).unwrap() = json!(1);
        assert_fails(verify(&forged, &keys).await, cause);
    }
    let with = |answer: &Value, name: &str, claim: Value| {
        let mut answer = answer.clone();
        answer[name] = claim;
        answer
    };
    for name in ["fee", "run_id", "approved_by", "problem_revision_id", "bounty_id", "output_verified", "new"]
    {
        assert_fails(
            verify(&with(&whole, name, json!(true)), &keys).await,
            &format!("`{name}` cannot be checked"),
        );
    }
    let refused = market.cli("call acme report --payer alice --price 5000 --json").await.exits(3).json();
    verify(&refused, &keys).await.succeeds();
    for forged in [
        with(&whole, "streamed", json!(true)),
        with(&streamed, "streamed", json!(false)),
        with(&refused, "output", Value::Null),
    ] {
        assert_fails(verify(&forged, &keys).await, "is not the one");
    }
    market.cli("erase --payer alice").await.succeeds();
    let erased = verify(&call("--request-id r2").await, &keys).await.succeeds().json();
    assert_eq!(erased["unchecked"], json!(["output_deleted", "streamed"]));
    assert_eq!(erased.get("output_verified"), None);

    let mut sheltering = streamed["receipt"].clone();
    sheltering["receipt"] = whole["receipt"].clone();
    assert_fails(verify(&sheltering, &keys).await, "changed after it was signed");
    assert_fails(verify(&whole, &json!({"keys": []})).await, "not among the trusted keys");
    assert_fails(verify(&keys, &whole).await, "not what `quittance keys --json` prints");
}
