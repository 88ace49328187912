//! Principals, tokens and signing keys change while the services run.

use std::fs;

use quittance_proto::payments::v1::ListAccountsRequest;
use tonic::Code;

use super::installation::{Installation, assert_says};
use crate::harness::{Client, Market, Order, Ran, eventually, until};

fn text(ran: Ran, member: &str) -> String {
    ran.succeeds().json()[member].as_str().unwrap().into()
}

async fn is_known(client: &Client) -> bool {
    let answer = client.payments().list_accounts(ListAccountsRequest::default()).await;
    !answer.is_err_and(|status| status.code() == Code::Unauthenticated)
}

#[tokio::test]
async fn a_token_is_replaced_with_no_moment_when_none_works() {
    let market = Market::open().await;
    let principal = async |line: &str| market.cli(&format!("principal {line} --data data --json")).await;
    let old = market.with_token(&text(principal("add shop --role backend,operator").await, "token"));
    until("the principal is known", async || is_known(&old).await).await;
    old.buy(Order::new("first")).await;

    let new = market.with_token(&text(principal("rotate shop").await, "token"));
    until("the new token works", async || is_known(&new).await).await;
    assert!(is_known(&old).await);
    principal("rotate shop --finish").await.succeeds();
    until("the old token is refused", async || !is_known(&old).await).await;
    assert!(is_known(&new).await);

    principal("remove shop").await.succeeds();
    until("the principal is gone", async || !is_known(&new).await).await;
    assert!(is_known(&market).await);
}

#[tokio::test]
async fn admission_takes_a_new_token_without_a_restart() {
    let market = Market::open().await;
    let old = market.as_admission();
    let token = text(market.cli("principal rotate admission --data data --json").await, "token");
    until("the new token works", async || is_known(&market.with_token(&token)).await).await;
    quittance_runtime::files::write_private(&market.data().join("admission.token"), &token).unwrap();
    market.cli("principal rotate admission --finish --data data").await.succeeds();
    until("the old token is refused", async || !is_known(&old).await).await;
    assert!(market.buy(Order::new("after")).await.output.is_some());
}

#[tokio::test]
async fn the_commands_keep_comments_and_never_break_the_file() {
    let it = Installation::init("--tenant books").await;
    let annotated = it.read("principals.toml").replace("name = \"owner\"", "# Ask Dana.\nname = \"owner\"");
    fs::write(it.path("principals.toml"), format!("\u{feff}{}", annotated.replace('\n', "\r\n"))).unwrap();
    assert_eq!(text(it.cli("principal add shop --role backend --json").await, "tenant"), "books");
    it.cli("principal add shop --role holder --tenant films").await.succeeds();
    it.cli("principal rotate owner").await.succeeds();
    let before = it.read("principals.toml");
    assert!(before.contains("# Ask Dana.") && !before.contains("qt_"), "{before}");

    for (line, cause) in [
        ("add shop --role backend --tenant books", "already a principal"),
        ("add till --role backend", "--tenant must name"),
        ("add till --role root --tenant books", "possible values"),
        ("add till --role admission,backend", "no other role"),
        (
            "add till --role backend --tenant books --certificate-name spiffe://quittance/admission",
            "listed twice",
        ),
        ("remove shop", "--tenant says which"),
        ("remove till", "no principal `till`"),
        ("certify admission --out here", "init --renew"),
    ] {
        assert_says(&it.cli(&format!("principal {line}")).await.exits(1), cause);
    }
    assert_eq!(it.read("principals.toml"), before);

    it.cli("principal remove shop --tenant books").await.succeeds();
    let listed = it.cli("principal list --json").await.succeeds().json();
    let tenants: Vec<_> =
        listed["principals"].as_array().unwrap().iter().map(|it| it["tenant"].as_str()).collect();
    assert_eq!(tenants, [None, Some("books"), Some("films")]);
}

#[tokio::test]
async fn a_retired_key_stays_good_and_a_compromised_one_does_not() {
    let market = Market::open().await;
    let keys = async |line: &str| market.cli(&format!("keys {line} --data data --json")).await;
    let verify = async |receipt: &str| {
        fs::write(market.folder().join("receipt.json"), receipt).unwrap();
        fs::write(market.folder().join("keys.json"), market.cli("keys --json").await.stdout).unwrap();
        market.cli("receipt verify receipt.json --keys keys.json").await
    };
    let publishes =
        async |count| until("the signer reloads", async || market.keys().await.keys.len() == count).await;

    let first = market.buy(Order::new("first")).await;
    let second_key = text(keys("rotate").await, "public_key");
    publishes(2).await;
    let grant = market.admission().issue_grant(Order::new("grant").price(0).grant(100_000)).await.unwrap();
    let spend = async |id: String| market.invoke(Order::new(id).under(&[&grant.get_ref().token])).await;
    let second = spend("second".into()).await.unwrap();
    assert_eq!(second.receipt()["kernel_key"], second_key);
    verify(&second.ending().receipt).await.succeeds();

    let third_key = text(keys(&format!("compromise {second_key}")).await, "replaced_by");
    publishes(3).await;
    assert_says(&verify(&second.ending().receipt).await.exits(1), "marked compromised");
    verify(&first.ending().receipt).await.succeeds();
    assert_eq!(market.buy(Order::new("third")).await.receipt()["kernel_key"], third_key);

    let refused =
        eventually("the grant is refused", async || spend(rand::random::<u64>().to_string()).await.err())
            .await;
    assert!(refused.message().contains("compromised"), "{refused}");
    market.cli("audit").await.succeeds();

    // A key that has not begun to sign needs no successor.
    let upcoming = text(keys("rotate --after 1h").await, "public_key");
    assert!(keys(&format!("compromise {upcoming}")).await.succeeds().json().get("replaced_by").is_none());
    until("the signer reloads", async || market.cli("keys").await.stdout.matches("compromised").count() == 2)
        .await;
    assert_eq!(market.buy(Order::new("fourth")).await.receipt()["kernel_key"], third_key);
    assert_says(&keys(&format!("compromise {}", "0".repeat(64))).await.exits(1), "has no key");
}
