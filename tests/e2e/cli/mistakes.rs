//! Common mistakes. Each exits 1 with a message that names it, and says what to do next.

use std::fs;

use super::{assert_fails, run_in};
use crate::harness::{Market, Ports, Ran};

const DIGITS: &str = "0123456789abcdef0123456789abcdef";

/// Checks the cause, and that the last line is advice that has `next`.
#[track_caller]
fn assert_advises(ran: Ran, cause: &str, next: &str) {
    let advice = ran.stderr.lines().last().and_then(|line| line.strip_prefix("next: "));
    assert!(advice.is_some_and(|advice| advice.contains(next)), "expected `{next}` in: {}", ran.stderr);
    assert!(!ran.stderr.contains("qt_"), "{ran:?}");
    assert_fails(ran, cause);
}

#[tokio::test]
async fn mistakes_on_the_command_line_need_no_server() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("empty"), "").unwrap();
    fs::write(folder.path().join("typo.toml"), "tokn = \"qt_secret\"").unwrap();
    for (line, cause) in [
        ("account deposit alice 1.50", "smallest unit"),
        ("account deposit alice -5", "must not be negative"),
        ("account deposit alice 9007199254740992", "at most"),
        ("account create alice", "--currency"),
        ("acount list", "similar subcommand"),
        ("call acme report --payer alice", "--price"),
        ("call acme report --payer alice --price 1,000", "smallest unit"),
        ("call acme report --payer alice --price 1 --digest abc", "64 hex digits"),
        ("call acme report --payer alice --price 1 --rail card", "reversible_hold, prepaid_final"),
        ("call acme report --payer alice --price 1 --args-file empty", "arguments are empty"),
        ("call acme report --payer alice --grant empty", "cannot be used with"),
        ("call acme report --grant qg1.e30.00", "save it in a file"),
        ("call acme report --grant empty", "does not hold a grant"),
        ("bench --telemetry 7", "a number from 0 to 1"),
        ("operation list --limit 0", "--all"),
        ("receipt verify empty --keys empty", "`quittance keys --json`"),
        ("account list", "QUITTANCE_CONFIG"),
        ("grant issue acme report --payer alice --price 1 --expires-at soon", "such as 2027-01"),
        ("finding show abc", "`quittance finding list`"),
        ("principal list", "check --data"),
        ("up --port 0 --config typo.toml", "give --data DIR, or --settings FILE"),
        ("--config typo.toml keys rotate --create", "`keys rotate` works on a data folder"),
    ] {
        let ran = run_in(folder.path(), line).await;
        assert!(!ran.stderr.contains("qt_secret"), "{ran:?}");
        assert_fails(ran, cause);
    }
    for (line, cause, next) in [
        ("seller add acme --url http://127.0.0.1 --payee bob --timeout 2", "unit", "250ms, 2s"),
        (&*format!("operation wait op_{DIGITS} --timeout soon"), "'soon'", "250ms, 2s"),
        ("operation show r1", "`op_`", "`quittance operation list`"),
        (&format!("run show op_{DIGITS}"), "`vrn_`", "the id of the operation; `quittance run list`"),
        ("account list --data here", "'--data'", "--config DIR"),
        ("digest missing.json", "cannot read missing.json", "check the path"),
        ("keypair new empty", "cannot create empty", "nothing is overwritten"),
        ("problem check empty", "empty/problem.toml", "give a folder"),
        ("account list --config typo.toml", "unknown field `tokn`", "takes a client.toml"),
        ("up --port 0 --settings typo.toml", "unknown field `tokn`", "docs/configuration.md"),
    ] {
        assert_advises(run_in(folder.path(), line).await, cause, next);
    }
}

#[tokio::test]
async fn help_says_where_to_start_and_where_an_id_comes_from() {
    for (line, words) in [
        ("--help", "quittance demo"),
        ("call --help", "--grant <FILE> <SELLER> <TOOL>"),
        ("hold show --help", "op_..., from `quittance operation list`"),
        ("account show --help", "The account's name"),
    ] {
        let help = run_in(".".as_ref(), line).await.succeeds().stdout;
        assert!(help.contains(words), "{help}");
    }
}

#[tokio::test]
async fn a_refusal_shows_its_message_and_what_to_do_next() {
    let (market, unused) = (Market::open().await, Ports::reserve(1));
    let config = fs::read_to_string(market.data().join("client.toml")).unwrap();
    let [admission, payments] = ["admission", "payments"]
        .map(|service| config.parse::<toml::Table>().unwrap()[service].as_str().unwrap().to_owned());
    for (name, old, new) in [
        ("stranger.toml", "qt_", "qt_0"),
        ("stopped.toml", &payments, &format!("http://{}", unused.address(0))),
        ("crossed.toml", &payments, &admission),
        ("tls.toml", "http:", "https:"),
    ] {
        fs::write(market.folder().join(name), config.replace(old, new)).unwrap();
    }
    let paid = market.cli("call acme report --payer alice --price 1 --request-id r1 --json").await.json();
    let paid = paid["operation_id"].as_str().unwrap();
    for (line, cause, next) in [
        ("account list --config stranger.toml", "UNKNOWN_CREDENTIAL", "in stranger.toml"),
        ("account list --config stopped.toml", "refused", "running at the addresses in stopped.toml"),
        ("account list --config crossed.toml", "not implemented", "that service's own"),
        ("account list --config tls.toml", "no answer", "https:// if"),
        ("account show carol", "carol", "`quittance account list`"),
        ("account create alice --currency eur", "USD", "another name"),
        ("account withdraw alice 5000", "only 999", "ask for less"),
        ("seller add acme --url http://127.0.0.1:1 --payee bob", "SELLER_EXISTS", "--replace"),
        ("seller add other --url ftp://127.0.0.1 --payee bob", "url", "`quittance seller add --help`"),
        ("seller update acme --clear everything", "headers", "correct --clear"),
        ("call nobody report --payer alice --price 1", "nobody", "`quittance seller list`"),
        ("call acme report --payer alice --price 1 --args {q:1}", "line 1, column 2", "call --help"),
        ("call acme report --payer alice --price 2 --request-id r1", "price", "a new --request-id"),
        (&format!("operation cancel {paid}"), "too late", "`quittance refund`"),
        (&format!("operation read-denied {paid} --reason why"), "lacks", "add NAME --role arbiter"),
        (&format!("refund op_{DIGITS}"), "no such operation", "`quittance operation list`"),
        (&format!("bounty show bty_{DIGITS}"), "NOT_FOUND", "`quittance bounty list`"),
        (&format!("submit prv_{DIGITS}"), "no problem revision", "`quittance problem list`"),
    ] {
        assert_advises(market.cli(line).await, cause, next);
    }

    let denied = market.cli("call acme report --payer alice --price 5000").await.exits(3);
    assert!(denied.stderr.starts_with("next: add money with `quittance account deposit alice"), "{denied:?}");
}
