//! Statements as CSV, and receipts as JSON Lines.

use std::fs;

use futures::future::join_all;
use quittance_proto::payments::v1::DepositRequest;
use serde_json::json;

use crate::{
    audit::mismatch,
    harness::{Market, Order, run_with_input},
};

#[tokio::test]
async fn a_statement_exports_whole_with_text_that_stays_text() {
    let market = Market::open().await;
    let deposit = async |request_id: String, reference: &str| {
        let request =
            DepositRequest { request_id, account_id: "bob".into(), amount: 1, reference: reference.into() };
        market.payments().deposit(request).await.unwrap();
    };
    let table = [
        ("=1+1", r#""'=1+1""#),
        ("@SUM(A1)", r#""'@SUM(A1)""#),
        (" -2", r#""' -2""#),
        ("007", r#""'007""#),
        ("'quoted", r#""''quoted""#),
        ("MAR-27", r#""'MAR-27""#),
        ("True", r#""'True""#),
        ("market 7", r#""market 7""#),
        (r#"é, "x""#, r#""é, ""x""""#),
    ];
    join_all((0..120).map(|number| deposit(format!("d{number}"), ""))).await;
    for (number, (reference, _)) in table.iter().enumerate() {
        deposit(format!("t{number}"), reference).await;
    }
    market.ask("account withdraw bob 5 --request-id w").await;

    let csv = market.cli("account statement bob --csv").await.succeeds().stdout;
    let lines = Vec::from_iter(csv.lines());
    assert!(lines[0].starts_with("\u{feff}create_time,kind,available_change,held_change,"), "{csv}");
    assert!(lines[1].contains(r#"Z,"withdrawal",-5,0,124,0,,"w",,130,"bob","USD","usr_"#), "{csv}");
    assert_eq!(lines.len(), 1 + 130);
    for (line, (_, cell)) in lines[2..].iter().zip(table.iter().rev()) {
        assert!(line.contains(&format!(",{cell},")), "{line}");
    }
    let empty = market.cli("account statement bob --csv --to 2001-01-01").await.succeeds().stdout;
    assert_eq!(empty.trim_end(), lines[0]);
    assert_eq!(market.cli("account statement nobody --csv").await.exits(1).stdout, "");
    assert_eq!(market.cli("books --csv").await.succeeds().stdout.lines().count(), 1 + 3);
}

#[tokio::test]
async fn exported_receipts_verify_in_bulk_and_each_bad_line_is_named() {
    let market = Market::open().await;
    let (paid, denied) = (market.buy(Order::new("r1")).await, market.buy(mismatch("r2")).await);
    market.seller.stall();
    market.begin(Order::new("open")).await;
    let write = |name, text: &str| fs::write(market.folder().join(name), text).unwrap();
    write("keys.json", &market.cli("keys --json").await.succeeds().stdout);

    let export = market.cli("receipt export").await.succeeds();
    let (good, other) = (&paid.ending().receipt, &denied.ending().receipt);
    assert_eq!(export.stdout, format!("{other}\n{good}\n"));
    assert!(export.stderr.contains("Left out 1"), "{export:?}");
    let mut verify = market.command();
    verify.args("receipt verify - --keys keys.json".split(' '));
    assert_eq!(run_with_input(verify, &export.stdout).await.succeeds().stdout, "2 verified, 0 failed.\n");

    write("one.jsonl", &market.cli("receipt export --state completed").await.succeeds().stdout);
    let report = market.ask("receipt verify one.jsonl --keys keys.json").await;
    assert_eq!(report, json!({"bad_lines": [], "verified": 1, "failed": 0}));

    let forged = good.replace(r#""cost_charged":100"#, r#""cost_charged":1"#);
    let mut lines = vec![good.as_str(); 400];
    (lines[0], lines[5], lines[300], lines[399]) = (&good[..50], " ", &forged, "[]");
    write("damaged.txt", &format!("\u{feff}{}", lines.join("\r\n")));
    let report = market.cli("receipt verify damaged.txt --keys keys.json --json").await.exits(1).json();
    let named = report["bad_lines"].as_array().unwrap().iter().map(|bad| bad["line"].as_u64().unwrap());
    assert_eq!((Vec::from_iter(named), &report["verified"]), (vec![1, 301, 400], &json!(396)));
    assert!(report["bad_lines"][1]["error"].as_str().unwrap().contains("changed after it was signed"));

    write("empty.jsonl", "\n");
    let empty = market.cli("receipt verify empty.jsonl --keys keys.json").await.exits(1);
    assert!(empty.stderr.contains("has no receipts"), "{empty:?}");
}
