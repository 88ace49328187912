//! The books of a period.

use std::cell::Cell;

use futures::{TryStreamExt, future::join_all};
use quittance_formats::{OperationId, Timestamp};
use quittance_proto::{
    common::v1::Rail,
    convert::{read_timestamp, timestamp},
    payments::v1::{
        AccountBooks, CreateAccountRequest, EntryKind, HoldItem, HoldRequest, ListEntriesRequest,
        ReadBooksRequest,
    },
};
use serde_json::{Value, json};

use super::boundary;
use crate::harness::{Client, Market, Order, Plan};

async fn read(client: &Client, from: Option<Timestamp>, to: Timestamp) -> Vec<AccountBooks> {
    let request = ReadBooksRequest {
        from_time: from.map(timestamp),
        to_time: Some(timestamp(to)),
        ..Default::default()
    };
    let parts = client.payments().read_books(request).await.unwrap().into_inner();
    parts.map_ok(|part| part.accounts).try_concat().await.unwrap()
}

/// Alice pays bob 1, `count` times.
async fn pay(admission: &Client, count: usize) {
    let item = |_| HoldItem {
        tenant: "default".into(),
        hold_id: OperationId::generate().to_string(),
        payer: "alice".into(),
        payee: "bob".into(),
        amount: 1,
        currency: "USD".into(),
        rail: Rail::PrepaidFinal.into(),
        ..Default::default()
    };
    admission.payments().hold(HoldRequest { items: (0..count).map(item).collect() }).await.unwrap();
}

fn figures(books: &Value) -> Value {
    let columns = "account_id opening deposits withdrawals earned spent refunds fees closing closing_held";
    let row = |row: &Value| columns.split(' ').map(|name| row[name].clone()).collect::<Value>();
    books["accounts"].as_array().unwrap().iter().map(row).collect()
}

#[tokio::test]
async fn each_period_opens_where_the_one_before_closed() {
    let market = Market::open().await;
    market.set_fee(1000, 5).await;
    let start = boundary().await;
    let call = market.buy(Order::new("r1")).await;
    market.ask("payout start bob 20 --request-id p1").await;
    let end = boundary().await;
    let period = format!("books --from {start} --to {end}");
    let first = market.ask(&period).await;
    let expected = json!([
        ["alice", 1000, 0, 0, 0, -100, 0, 0, 900, 0],
        ["bob", 0, 0, 0, 100, 0, 0, -15, 85, 20],
        ["clearing:USD", -1000, 0, 0, 0, 0, 0, 0, -1000, 0],
        ["fees:USD", 0, 0, 0, 0, 0, 0, 15, 15, 0],
    ]);
    assert_eq!(figures(&first), expected);

    market.ask(&format!("refund {} --amount 40", call.id())).await;
    market.ask("payout confirm bob p1").await;
    market.open_account("carol", 7).await;
    assert_eq!(market.ask(&period).await, first);
    let rest = market.cli(&format!("books --from {end} --to 9000-01 --json")).await.succeeds();
    let expected = json!([
        ["alice", 900, 0, 0, 0, 0, 40, 0, 940, 0],
        ["bob", 85, 0, -20, 0, 0, -40, 6, 31, 0],
        ["carol", 0, 7, 0, 0, 0, 0, 0, 7, 0],
        ["clearing:USD", -1000, -7, 20, 0, 0, 0, 0, -987, 0],
        ["fees:USD", 15, 0, 0, 0, 0, 0, -6, 9, 0],
    ]);
    assert_eq!(figures(&rest.json()), expected);
    assert!(rest.stderr.contains("not over"), "{rest:?}");

    // Asking for the future must not have moved the ledger's dates there.
    let later = market.ask("account deposit carol 1").await;
    assert!(later["create_time"].as_str().unwrap() < boundary().await.to_string().as_str());
    assert_eq!(market.column("books --account bob", "accounts", "closing").await, json!([31]));
    assert_eq!(market.column("books --currency eur", "accounts", "closing").await, json!([]));
    assert!(
        market.cli("books --from 2027-01-31 --to 2027-01-31").await.exits(1).stderr.contains("later than")
    );
}

#[tokio::test]
async fn long_statements_and_many_accounts_are_read_from_any_time() {
    let market = Market::open().await;
    market.ask("account deposit alice 9000").await;
    let open = async |number| {
        let account = CreateAccountRequest { account_id: format!("a{number}"), currency: "USD".into() };
        market.payments().create_account(account).await.unwrap();
    };
    join_all((0..260).map(open)).await;
    let mut times = vec![boundary().await];
    for _ in 0..4 {
        pay(&market.as_admission(), 700).await;
        times.push(boundary().await);
    }

    for (opening, period) in (0..).step_by(700).zip(times.windows(2)) {
        let books = read(&market, Some(period[0]), period[1]).await;
        assert_eq!(Vec::from_iter(books.iter().map(|it| &it.account_id)), ["alice", "bob", "clearing:USD"]);
        assert_eq!((books[1].opening, books[1].earned, books[1].closing), (opening, 700, opening + 700));

        let mut request = ListEntriesRequest {
            account_id: "bob".into(),
            kind: if opening == 700 { EntryKind::Prepayment } else { EntryKind::Unspecified }.into(),
            page_size: 350,
            from_time: Some(timestamp(period[0])),
            to_time: Some(timestamp(period[1])),
            ..Default::default()
        };
        let mut sequences = Vec::new();
        while sequences.is_empty() || !request.page_token.is_empty() {
            let page = market.payments().list_entries(request.clone()).await.unwrap().into_inner();
            assert_eq!(page.entries.len(), 350);
            sequences.extend(page.entries.iter().map(|entry| entry.sequence));
            request.page_token = page.next_page_token;
        }
        assert!(sequences.into_iter().rev().eq(opening + 1..=opening + 700));
    }
}

/// Each period ends at the present, and so in the midst of transactions that are dated inside it.
async fn reading_under_load(market: Market) {
    market.ask("account deposit alice 1000000").await;
    let (is_done, admission) = (Cell::new(false), market.as_admission());
    let accountant = market.via(market.replica_count() - 1);
    let payer = async {
        while !is_done.get() {
            pay(&admission, 10).await;
        }
    };
    let reader = async {
        let mut readings = Vec::new();
        for _ in 0..10 {
            let mut parts =
                accountant.payments().read_books(ReadBooksRequest::default()).await.unwrap().into_inner();
            let part = parts.message().await.unwrap().unwrap();
            readings.push((read_timestamp(part.to_time.unwrap()), part.accounts));
        }
        is_done.set(true);
        readings
    };
    for (end, books) in tokio::join!(payer, reader).1 {
        assert_eq!(books.iter().map(|account| account.closing).sum::<i64>(), 0);
        assert_eq!(read(&market, None, end).await, books);
    }
}

#[tokio::test]
async fn books_that_are_read_under_load_balance_and_never_change() {
    reading_under_load(Market::open().await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn books_that_are_read_while_another_replica_writes_never_change() {
    reading_under_load(Market::planned(Plan::default().replicas(2)).await).await;
}
