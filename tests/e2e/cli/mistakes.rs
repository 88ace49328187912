//! Common mistakes. Each exits 1 with a message that names it.

use std::fs;

use super::{assert_fails, run_in};
use crate::harness::Market;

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
        ("call acme report --grant empty", "does not hold a grant"),
        ("seller add acme --url http://127.0.0.1 --payee bob --timeout 2", "unit"),
        ("operation show r1", "`op_`"),
        ("operation list --limit 0", "--all"),
        ("receipt verify empty --keys empty", "`quittance keys --json`"),
        ("digest missing.json", "cannot read missing.json"),
        ("account list", "QUITTANCE_CONFIG"),
        ("account list --config typo.toml", "unknown field `tokn`"),
    ] {
        let ran = run_in(folder.path(), line).await;
        assert!(!ran.stderr.contains("qt_secret"), "{ran:?}");
        assert_fails(ran, cause);
    }
    assert!(run_in(folder.path(), "--help").await.succeeds().stdout.contains("Usage"));
}

#[tokio::test]
async fn a_refusal_shows_its_message_and_what_to_do_next() {
    let market = Market::open().await;
    let config = fs::read_to_string(market.data().join("client.toml")).unwrap();
    fs::write(market.folder().join("stranger.toml"), config.replace("qt_", "qt_0")).unwrap();
    market.cli("call acme report --payer alice --price 1 --request-id r1").await.succeeds();
    for (line, cause) in [
        ("account show carol", "carol"),
        ("account create alice --currency eur", "USD"),
        ("account list --config stranger.toml", "UNKNOWN_CREDENTIAL"),
        ("seller add other --url ftp://127.0.0.1 --payee bob", "url"),
        ("call nobody report --payer alice --price 1", "nobody"),
        ("call acme report --payer alice --price 1 --args {q:1}", "line 1, column 2"),
        ("call acme report --payer alice --price 2 --request-id r1", "price"),
    ] {
        let ran = market.cli(line).await;
        assert!(ran.stderr.contains("\nnext: "), "{ran:?}");
        assert_fails(ran, cause);
    }
}
