//! What each group of commands does.

use std::fs;

use serde_json::{Value, json};

use super::assert_fails;
use crate::harness::{
    Market, Plan, Ports, REPORT, Reply, Seller, Service, digest_of, eventually, run, until,
};

const CALL: &str = "call acme report --payer alice --price 100";

fn column(list: &Value, name: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[name].clone()).collect()
}

#[tokio::test]
async fn money_moves_once_and_shows_on_the_statement() {
    let market = Market::open().await;
    for _ in 0..2 {
        let entry = market.cli("account withdraw alice 300 --request-id w1 --json").await.succeeds().json();
        assert_eq!(entry["available"], 700);
    }
    assert_fails(
        market.cli("account withdraw alice 301 --request-id w1").await,
        "next: repeat the first request",
    );
    let id = market.cli(&format!("{CALL} --json")).await.succeeds().json()["operation_id"].clone();

    let statement = market.cli("account statement alice --json").await.succeeds().json();
    assert_eq!(column(&statement["entries"], "kind"), json!(["capture", "hold", "withdrawal", "deposit"]));
    let held = market.cli("account statement alice --kind HOLD --json").await.succeeds().json();
    assert_eq!(column(&held["entries"], "operation_id"), json!([id]));
    let hold = market.cli(&format!("hold show {} --json", id.as_str().unwrap())).await.succeeds().json();
    assert_eq!((&hold["state"], &hold["captured"]), (&json!("captured"), &json!(100)));
    let open = market.cli("hold list --state open --json").await.succeeds().json();
    assert_eq!(open, json!({"holds": [], "has_more": false}));
}

#[tokio::test]
async fn a_list_follows_its_pages_and_says_when_it_stops_early() {
    let market = Market::open().await;
    let names: Vec<_> = (0..1001).map(|n| format!("user-{n:04}")).collect();
    futures::future::join_all(names.iter().map(|name| market.open_account(name, 0))).await;

    let all = market.cli("account list --all --json").await.succeeds().json();
    let listed = column(&all["accounts"], "account_id");
    assert!(listed.as_array().unwrap().ends_with(json!(names).as_array().unwrap()));
    assert_eq!(all["has_more"], false);

    let some = market.cli("account list --limit 2 --json").await.succeeds().json();
    assert_eq!(
        (column(&some["accounts"], "account_id"), &some["has_more"]),
        (json!(["alice", "bob"]), &json!(true))
    );
    let table = market.cli("account list --limit 2").await.succeeds();
    let expected = "ACCOUNT ID  CURRENCY  AVAILABLE  HELD\n\
                    alice       USD       1000       0\n\
                    bob         USD       0          0\n";
    assert_eq!(table.stdout, expected);
    assert!(table.stderr.contains("--all"), "{table:?}");
}

#[tokio::test]
async fn a_sellers_options_all_take_effect() {
    let market = Market::open().await;
    let seller = Seller::grpc();
    seller.answer(Reply::json(r#"{"rows":["noise","secret","kept"]}"#));
    let add = format!(
        "seller add acme --url {} --payee bob --grpc --idempotent --remove /rows/0 --redact /rows/1 --max-concurrency 7",
        seller.url()
    );
    market.cli(&add).await.exits(1);
    let added = market.cli(&format!("{add} --replace --json")).await.succeeds().json();
    assert_eq!((&added["idempotent"], &added["max_concurrency"]), (&json!(true), &json!(7)));
    assert_eq!(market.cli("seller show acme --json").await.succeeds().json(), added);
    assert_eq!(
        market.cli("seller list --payee bob --json").await.succeeds().json()["sellers"],
        json!([added])
    );

    let answer = market.cli(&format!("{CALL} --json")).await.succeeds().json();
    assert_eq!(answer["output"], json!({"rows": ["[redacted]", "kept"]}));
}

#[tokio::test]
async fn a_grant_is_spent_from_either_form_of_its_file() {
    let market = Market::open().await;
    let issue = format!(
        "grant issue acme report --payer alice --price 100 --digest {} --max-invocations 2 \
         --request-id g1 --expires-at 2100-01-01T00:00:00Z",
        digest_of(REPORT)
    );
    let token = market.cli(&issue).await.succeeds().stdout;
    fs::write(market.folder().join("bare"), format!("\u{feff}{}\r\n", token.trim())).unwrap();
    fs::write(market.folder().join("json"), market.cli(&format!("{issue} --json")).await.succeeds().stdout)
        .unwrap();

    market.cli("call acme report --grant bare --max-price 99").await.exits(3);
    market.cli("call acme report --grant bare").await.succeeds();
    market.cli("call acme report --grant json").await.succeeds();
    market.cli("call acme report --grant json").await.exits(3);
    assert_eq!(market.balance("bob").await, (200, 0));
}

#[tokio::test]
async fn every_decision_but_allow_exits_3() {
    let market = Market::open().await;
    let state = async |options: &str| {
        market.cli(&format!("{CALL} {options} --json")).await.exits(3).json()["state"].clone()
    };
    let digest = digest_of(REPORT);
    assert_eq!(state(&format!("--digest {digest} --must-prepay")).await, "compensated_before_dispatch");
    assert_eq!(
        state(&format!("--digest {digest} --rail prepaid-final")).await,
        "compensated_before_dispatch"
    );
    market.seller.answer(Reply::json("{}").status(500));
    assert_eq!(state("").await, "not_accepted_after_dispatch_commit");
    market.seller.answer(Reply::json("{").then_cut());
    assert_eq!(state("").await, "outcome_unknown_after_dispatch");
}

#[tokio::test]
async fn programs_get_exact_bytes_and_people_get_no_control_characters() {
    let market = Market::open().await;
    // Its keys are in UTF-16 order, its number is no double, and U+009B starts an escape sequence.
    let output = "{\"n\":18446744073709551615,\"\u{1f600}\":1e+21,\"\u{fb33}\":\"\u{9b}2J\u{202e}\"}";
    market.seller.answer(Reply::json(output));
    fs::write(market.folder().join("args.json"), "\u{feff}{ \"q\": 1.0 }\r\n").unwrap();

    let call = format!("{CALL} --args-file args.json --request-id r1");
    let answer = market.cli(&format!("{call} --json")).await.succeeds();
    assert_eq!(market.seller.calls()[0].arguments, r#"{"q":1}"#);
    let id = answer.json()["operation_id"].as_str().unwrap().to_owned();
    let receipt = market.cli(&format!("operation receipt {id}")).await.succeeds().stdout;
    assert_eq!(receipt, market.ended(&id).await.ending().receipt);
    assert!(answer.stdout.contains(output) && answer.stdout.contains(&receipt), "{answer:?}");
    assert_eq!(market.cli(&format!("operation output {id}")).await.succeeds().stdout, output);

    let for_people = market.cli(&call).await.succeeds().stdout;
    assert!(for_people.contains(r#""\u009b2J\u202e""#), "{for_people}");
}

#[tokio::test]
async fn a_call_that_is_not_waited_for_can_be_followed() {
    let market = Market::open().await;
    market.seller.stall();
    assert_fails(
        market.cli(&format!("{CALL} --request-id r1 --wait 50ms")).await,
        "quittance operation wait op_",
    );
    let listed = market.cli("operation list --request-id r1 --json").await.succeeds().json();
    let id = listed["operations"][0]["operation_id"].as_str().unwrap();
    assert_eq!(market.cli("status --json").await.succeeds().json()["open_operations"], 1);

    market.seller.proceed();
    assert_eq!(
        market.cli(&format!("operation wait {id} --json")).await.succeeds().json()["state"],
        "completed"
    );
}

#[tokio::test]
async fn a_call_outlasts_a_restart_and_pays_once() {
    let market = Market::open().await;
    let server = market.node(Service::Admission);
    server.kill();
    assert_fails(
        market.cli(&format!("{CALL} --request-id r1 --retry-for 0s")).await,
        "repeat it with --request-id r1",
    );
    assert_fails(market.cli("account show alice").await, "check that Quittance is running");
    assert_eq!(market.cli("status --json").await.exits(1).json()["payments"], "unavailable");

    let log = market.folder().join("call.log");
    let mut call = market.command();
    call.args(CALL.split(' ')).args(["--retry-for", "1m"]);
    let (mut call, _) = super::start(call, &log, "retrying").await;
    server.restart().await;
    assert!(call.exited().await.success());
    assert_eq!(market.balance("bob").await, (100, 0));
}

#[tokio::test]
async fn the_brake_stops_new_calls() {
    let market = Market::open().await;
    market.cli("pause").await.succeeds();
    assert_eq!(market.cli("status --json").await.succeeds().json()["paused"], true);
    assert_fails(market.cli(&format!("{CALL} --retry-for 0s")).await, "paused");
    market.cli("resume").await.succeeds();
    market.cli(CALL).await.succeeds();
}

#[tokio::test]
async fn a_stuck_call_is_listed_with_its_remedy() {
    let market = Market::planned(Plan::default().apart()).await;
    market.node(Service::Verification).kill();
    market.cli(&format!("{CALL} --digest {} --wait 0s", digest_of(REPORT))).await.exits(1);
    let id = market.cli("operation list --json").await.json()["operations"][0]["operation_id"].clone();
    let id = id.as_str().unwrap();

    let stuck = eventually("the call is stuck", async || {
        market.cli(&format!("operation retry {id}")).await.succeeds();
        Some(market.cli("operation list --stuck").await.succeeds().stdout).filter(|table| table.contains(id))
    });
    let stuck = stuck.await;
    let setback = market.operation(id).await.setback.unwrap();
    assert!(stuck.contains(&setback.remedy) && !setback.remedy.is_empty(), "{stuck}");

    market.cli(&format!("operation resolve {id}")).await.succeeds();
    assert_eq!(market.cli(&format!("operation wait {id} --json")).await.succeeds().json()["charged"], 0);
    assert_eq!(market.balance("alice").await, (1000, 0));
}

#[tokio::test]
async fn only_an_arbiter_reads_a_denied_output_and_only_until_it_is_erased() {
    let market = Market::open().await;
    let denied = market.cli(&format!("{CALL} --digest {} --json", digest_of("1"))).await.exits(3).json();
    let id = denied["operation_id"].as_str().unwrap();
    let refuted = market.cli("run list --result refuted --json").await.succeeds().json();
    assert_eq!(column(&refuted["runs"], "id"), json!([denied["run_id"]]));
    assert_fails(market.cli(&format!("operation read-denied {id} --reason curious")).await, "arbiter");

    market.principal("judge", &["arbiter"]).await;
    let mut config: toml::Table =
        fs::read_to_string(market.data().join("client.toml")).unwrap().parse().unwrap();
    config["token"] = "token-of-judge-in-default".into();
    fs::write(market.folder().join("judge.toml"), config.to_string()).unwrap();
    let read = || {
        let mut read = market.command();
        read.args(["operation", "read-denied", id, "--config", "judge.toml", "--reason", "case\u{202e} 7"]);
        run(read)
    };
    assert_eq!(read().await.succeeds().stdout, REPORT);
    assert!(market.cli(&format!("operation show {id}")).await.succeeds().stdout.contains(r"case\u202e 7"));

    assert_eq!(market.cli("erase --payer alice --json").await.succeeds().json()["erased_operations"], 1);
    read().await.exits(1);
}

#[tokio::test]
async fn a_rotation_keeps_the_old_key_published() {
    let market = Market::open().await;
    let statuses = async || column(&market.cli("keys --json").await.succeeds().json()["keys"], "status");
    market.cli("keys rotate --data data").await.succeeds();
    market.cli("keys rotate --data data --after 1h").await.succeeds();
    until("both keys are published", async || statuses().await == json!(["retired", "active", "upcoming"]))
        .await;
    assert_fails(market.cli("keys rotate --data elsewhere").await, "check --data");
}

#[tokio::test]
async fn a_command_finds_the_replica_that_serves_among_addresses_and_names() {
    let (market, stopped) = (Market::open().await, Ports::reserve(1));
    let mut config: toml::Table =
        quittance_runtime::files::read_toml(&market.data().join("client.toml")).unwrap();
    let by_name = config["payments"].as_str().unwrap().replace("127.0.0.1", "localhost");
    config["payments"] = vec![format!("http://{}", stopped.address(0)), by_name].into();
    fs::write(market.folder().join("replicas.toml"), config.to_string()).unwrap();
    let alice = market.cli("account show alice --json --config replicas.toml").await.succeeds().json();
    assert_eq!(alice["available"], 1000);
}
