//! `quittance audit` passes a sound system, however busy, and catches each kind of damage.

use std::{cell::Cell, collections::BTreeSet};

use futures::future::join_all;
use quittance_formats::{
    Digest, State,
    receipt::{Decision, Receipt},
};
use quittance_proto::{
    common::v1::Rail,
    signer::v1::{SignItem, SignRequest, sign_item::Document, sign_result},
};

use crate::harness::{Deployment, Market, Order, Purchase, REPORT, Reply, Service, digest_of};

/// The subject and reason of each failure that `audit` reports.
pub async fn failures(deployment: &Deployment) -> BTreeSet<(String, String)> {
    let ran = deployment.cli("audit --json").await;
    let report = ran.json();
    let failures = report["findings"].as_array().unwrap().iter().filter(|finding| finding["failure"] == true);
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let failures: BTreeSet<_> = failures.map(|it| (text(&it["subject"]), text(&it["reason"]))).collect();
    assert_eq!(report["passed"], failures.is_empty());
    ran.exits(i32::from(!failures.is_empty()));
    failures
}

pub async fn assert_fails(deployment: &Deployment, expected: &[(&str, &str)]) {
    let expected =
        expected.iter().map(|(subject, reason)| (subject.to_string(), reason.to_string())).collect();
    assert_eq!(failures(deployment).await, expected);
}

pub fn mismatch(request_id: impl ToString) -> Order {
    Order::new(request_id).expecting(digest_of("[]"))
}

/// A market with one allowed call.
async fn after_a_purchase() -> (Market, Purchase) {
    let market = Market::open().await;
    let purchase = market.buy(Order::new("r1")).await;
    (market, purchase)
}

async fn damage_ledger(market: &Market, statement: &str) {
    assert!(market.sql(Service::Payments).await.execute(statement).await > 0);
}

async fn store_receipt(market: &Market, purchase: &Purchase, receipt: &str) {
    let statement = format!("UPDATE receipts SET packed = $1 WHERE operation_id = '{}'", purchase.id());
    let packed = zstd::bulk::compress(receipt.as_bytes(), 1).unwrap();
    assert_eq!(market.sql(Service::Admission).await.execute_with(&statement, &packed).await, 1);
}

/// Replaces a receipt with a changed one that the real key has signed, as a fault in admission would.
pub async fn reissue(market: &Market, purchase: &Purchase, change: impl FnOnce(&mut Receipt)) {
    let (_, mut receipt) = Receipt::verify(&purchase.ending().receipt, &market.keys().await).unwrap();
    change(&mut receipt);
    let document = Some(Document::Receipt(serde_json::to_string(&receipt).unwrap()));
    let items = vec![SignItem { tenant: market.tenant(), document, ..Default::default() }];
    let mut answer = market.as_admission().signer().sign(SignRequest { items }).await.unwrap().into_inner();
    let Some(sign_result::Result::Signed(signed)) = answer.results.remove(0).result else {
        panic!("not signed")
    };
    store_receipt(market, purchase, &signed).await;
}

#[tokio::test]
async fn every_kind_of_ending_passes() {
    let market = Market::open().await;
    let prepaid = |id| Order::new(id).unconstrained().rail(Rail::PrepaidFinal);
    market.seller.script(|call| match call.tool.as_str() {
        "cheap" => Reply::json(REPORT).cost(30),
        "gratis" => Reply::json(REPORT).cost(0),
        "broken" => Reply::json(REPORT).status(500),
        "cut" => Reply::json(REPORT).then_cut(),
        "garbled" => Reply::json("{"),
        _ => Reply::json(REPORT),
    });
    let orders = [
        Order::new("allowed"),
        Order::new("unconstrained").unconstrained(),
        Order::new("free").price(0),
        Order::new("poor").price(5000),
        Order::new("unknown").payer("nobody"),
        Order::new("unenforceable").rail(Rail::PrepaidFinal),
        mismatch("mismatch"),
        mismatch("free-mismatch").price(0),
        prepaid("prepaid"),
        prepaid("wasted").tool("broken"),
    ];
    let by_tool = ["cheap", "gratis", "broken", "cut", "garbled"].map(|tool| Order::new(tool).tool(tool));
    for order in orders.into_iter().chain(by_tool) {
        market.buy(order).await;
    }
    market.seller.stall();
    market.begin(Order::new("open")).await;

    let report = market.cli("audit --json").await.succeeds().json();
    assert_eq!((&report["checked"]["operations"], &report["findings"]), (&16.into(), &serde_json::json!([])));
    assert!(market.cli("audit").await.succeeds().stdout.ends_with("16 operations. The promises hold.\n"));
    // One user's view would show holds without their operations.
    assert!(market.cli("audit --as usr_0123456789").await.exits(1).stderr.contains("covers every user"));
}

#[tokio::test]
async fn a_busy_system_raises_no_false_alarm() {
    let market = Market::open().await;
    market.open_account("carol", 1_000_000).await;
    let (is_done, calls) = (Cell::new(false), Cell::new(0));
    let buyer = async || {
        while !is_done.get() {
            let number = calls.replace(calls.get() + 1);
            let order = if number % 3 == 0 { mismatch(number) } else { Order::new(number) };
            market.buy(order.payer("carol").price(1)).await;
        }
    };
    let auditor = async {
        for _ in 0..3 {
            assert_fails(&market, &[]).await;
        }
        is_done.set(true);
    };
    tokio::join!(join_all((0..16).map(|_| buyer())), auditor);
    assert_eq!(market.cli("audit --json").await.succeeds().json()["checked"]["operations"], calls.get());
}

#[tokio::test]
async fn entries_that_do_not_sum_to_zero_are_caught() {
    let (market, purchase) = after_a_purchase().await;
    damage_ledger(
        &market,
        "UPDATE entries SET available_change = 101, available = 101 WHERE account_id = 'bob'",
    )
    .await;
    assert_fails(&market, &[(purchase.id(), "UNBALANCED"), ("bob", "BALANCE_DIFFERS_FROM_ENTRIES")]).await;
}

#[tokio::test]
async fn balances_that_no_entry_explains_are_caught() {
    let (market, _) = after_a_purchase().await;
    let mut sql = market.sql(Service::Payments).await;
    let body: Vec<Vec<u8>> = sql.column("SELECT body FROM accounts WHERE account_id = 'alice'").await;
    market.buy(Order::new("r2")).await;
    sql.execute_with("UPDATE accounts SET available = 900, body = $1 WHERE account_id = 'alice'", &body[0])
        .await;
    sql.execute("UPDATE accounts SET held = 1 WHERE account_id = 'bob'").await;
    let differs = "BALANCE_DIFFERS_FROM_ENTRIES";
    assert_fails(&market, &[("alice", differs), ("bob", differs), ("bob", "DAMAGED_ROW")]).await;
}

#[tokio::test]
async fn a_wrong_running_balance_is_caught() {
    let (market, _) = after_a_purchase().await;
    damage_ledger(&market, "UPDATE entries SET available = 5 WHERE account_id = 'alice' AND sequence = 2")
        .await;
    assert_fails(&market, &[("alice", "BROKEN_STATEMENT")]).await;
}

#[tokio::test]
async fn a_second_ending_is_caught() {
    let market = Market::open().await;
    let purchase = market.buy(mismatch("r1")).await;
    let mut sql = market.sql(Service::Payments).await;
    let release = "FROM entries WHERE account_id = 'alice' AND sequence = 3";
    let mut id = sql.column::<Vec<u8>>(&format!("SELECT entry_id {release}")).await.remove(0);
    id[16] += 1;
    let again = "SELECT tenant, $1, account_id, 4, 100, -100, 1100, -100, entry_id, entry_id, body";
    sql.execute_with(&format!("INSERT INTO entries {again} {release}"), &id).await;
    assert_fails(
        &market,
        &[(purchase.id(), "HOLD_DIFFERS_FROM_ENTRIES"), ("alice", "BALANCE_DIFFERS_FROM_ENTRIES")],
    )
    .await;
}

#[tokio::test]
async fn an_open_hold_with_nothing_held_is_caught() {
    let market = Market::open().await;
    market.seller.stall();
    let id = market.begin(Order::new("r1")).await;
    market.seller.called(1).await;
    let mut sql = market.sql(Service::Payments).await;
    let open: Vec<Vec<u8>> = sql.column("SELECT body FROM holds").await;
    let due_at: Vec<i64> = sql.column("SELECT due_at FROM holds").await;
    market.seller.proceed();
    market.ended(&id).await;
    sql.execute_with(&format!("UPDATE holds SET state = 1, due_at = {}, body = $1", due_at[0]), &open[0])
        .await;
    assert_fails(&market, &[(&id, "HOLD_DIFFERS_FROM_ENTRIES"), (&id, "LEDGER_DIFFERS")]).await;
}

#[tokio::test]
async fn a_lost_hold_is_caught() {
    let (market, purchase) = after_a_purchase().await;
    damage_ledger(&market, "DELETE FROM holds").await;
    assert_fails(&market, &[(purchase.id(), "ENTRIES_WITHOUT_HOLD"), (purchase.id(), "LEDGER_DIFFERS")])
        .await;
    let ran = market.cli("audit").await.exits(1);
    let line = format!(
        "FAIL  {}: its receipt says captured with 100 charged, but the ledger has no hold",
        purchase.id()
    );
    assert!(ran.stdout.contains(&line), "{ran:?}");
}

#[tokio::test]
async fn an_edited_or_misplaced_receipt_is_caught() {
    let (market, first) = after_a_purchase().await;
    let second = market.buy(Order::new("r2")).await;
    let genuine = &first.ending().receipt;
    store_receipt(&market, &first, &genuine.replace(r#""cost_charged":100"#, r#""cost_charged":10"#)).await;
    store_receipt(&market, &second, genuine).await;
    let findings =
        [(first.id(), "RECEIPT_INVALID"), (second.id(), "RECEIPT_DIFFERS"), (second.id(), "RUN_DIFFERS")];
    assert_fails(&market, &findings).await;
}

#[tokio::test]
async fn a_signed_receipt_that_is_untrue_is_caught() {
    let (market, purchase) = after_a_purchase().await;
    let id = purchase.id();

    reissue(&market, &purchase, |receipt| receipt.metadata.financial.cost_charged = 99.into()).await;
    assert_fails(&market, &[(id, "RECEIPT_DIFFERS"), (id, "LEDGER_DIFFERS")]).await;

    reissue(&market, &purchase, |receipt| {
        receipt.content_hash = Digest::of("another output");
        receipt.metadata.delivery_contract.as_mut().unwrap().expected_digest = receipt.content_hash;
    })
    .await;
    assert_fails(&market, &[(id, "RUN_DIFFERS")]).await;

    reissue(&market, &purchase, |receipt| {
        receipt.decision = Decision::Incomplete { reason: "the seller timed out".into() };
        receipt.metadata.quittance.state = State::OutcomeUnknownAfterDispatch;
    })
    .await;
    assert_fails(&market, &[(id, "RECEIPT_DIFFERS"), (id, "CHARGED_WITHOUT_ALLOW")]).await;
}

#[tokio::test]
async fn an_allow_that_was_refuted_or_unpaid_is_caught() {
    let (market, paid) = after_a_purchase().await;
    let denied = market.buy(mismatch("r2")).await;
    reissue(&market, &denied, |receipt| receipt.decision = Decision::Allow).await;
    let on_table = if market.database_url().is_some() { "ON deliveries" } else { "" };
    let refute = format!(
        "DROP TRIGGER deliveries_are_finished {on_table};
        UPDATE deliveries SET body = (SELECT body FROM deliveries WHERE verified = 0) WHERE verified = 1"
    );
    market.sql(Service::Verification).await.execute(&refute).await;

    let expected = [
        (paid.id(), "RUN_DIFFERS"),
        (paid.id(), "CAPTURE_AGAINST_VERDICT"),
        (denied.id(), "RECEIPT_DIFFERS"),
        (denied.id(), "ALLOWED_WITHOUT_PAYMENT"),
        (denied.id(), "RUN_DIFFERS"),
    ];
    assert_fails(&market, &expected).await;
}

#[tokio::test]
async fn an_unreadable_operation_is_named() {
    let (market, purchase) = after_a_purchase().await;
    market.buy(Order::new("sound")).await;
    let damage = "UPDATE operations SET body = $1 WHERE request_id = 'r1'";
    market.sql(Service::Admission).await.execute_with(damage, b"rot").await;
    assert_fails(&market, &[(purchase.id(), "RECORD_DAMAGED")]).await;
}

#[tokio::test]
async fn unreadable_rows_of_the_ledger_are_named_and_hide_nothing_else() {
    let (market, first) = after_a_purchase().await;
    let (second, third) = (market.buy(mismatch("r2")).await, market.buy(Order::new("r3")).await);
    store_receipt(&market, &third, "{}").await;
    let mut sql = market.sql(Service::Payments).await;
    for (table, row) in [
        ("holds", format!("hold_id = '{}'", first.id())),
        ("entries", "account_id = 'alice' AND sequence = 5".into()),
        ("accounts", "account_id = 'bob'".into()),
        ("transfers", "account_id = 'alice'".into()),
    ] {
        assert_eq!(sql.execute_with(&format!("UPDATE {table} SET body = $1 WHERE {row}"), b"rot").await, 1);
    }
    let mut expected = vec![(first.id(), "RECORD_DAMAGED"), (third.id(), "RECEIPT_INVALID")];
    expected.extend([first.id(), second.id(), "alice", "bob"].map(|subject| (subject, "DAMAGED_ROW")));
    assert_fails(&market, &expected).await;

    let holds = market.cli("hold list --json").await.succeeds().json();
    assert_eq!(holds["holds"][2], serde_json::json!({"hold_id": first.id(), "state": "damaged"}));
}
