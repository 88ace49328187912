//! Payouts, and finding transfers again.

use futures::future::join_all;
use quittance_proto::payments::v1::{
    ConfirmPayoutRequest, FailPayoutRequest, ListTransfersRequest, StartPayoutRequest,
};
use serde_json::json;
use tonic::Code;

use super::boundary;
use crate::{
    audit::assert_fails,
    harness::{Market, Plan, Service, refusal},
};

#[tokio::test]
async fn a_payout_is_held_until_the_backend_confirms_or_fails_it() {
    let market = Market::open().await;
    let fails = async |line, reason| assert!(market.cli(line).await.exits(1).stderr.contains::<&str>(reason));
    let started = market.ask("payout start alice 600 --request-id p1 --reference sepa-1").await;
    assert_eq!((&started["state"], market.balance("alice").await), (&json!("pending"), (400, 600)));
    fails("payout start alice 401", "INSUFFICIENT_FUNDS").await;
    fails("payout start alice 600 --request-id p1 --reference sepa-2", "another `reference`").await;
    fails("payout confirm alice p9", "TRANSFER_NOT_FOUND").await;
    fails("payout fail alice opening", "NOT_A_PAYOUT").await;
    market.ask("payout start alice 300 --request-id p2").await;
    assert_fails(&market, &[]).await;

    let failed = market.ask("payout fail alice p1 --reason closed").await;
    assert_eq!(market.ask("payout fail alice p1").await, failed);
    assert_eq!(market.ask("payout show alice p1").await["reason"], "closed");
    fails("payout confirm alice p1", "already ended as failed").await;
    assert_eq!(market.column("payout list --state pending", "payouts", "request_id").await, json!(["p2"]));

    market.node(Service::Payments).restart().await;
    assert_eq!(market.ask("payout confirm alice p2").await["state"], "confirmed");
    assert_eq!([market.balance("alice").await, market.balance("clearing:USD").await], [(700, 0), (-700, 0)]);
    let kinds = json!(["payout", "payout_release", "payout_hold", "payout_hold", "deposit"]);
    assert_eq!(market.column("account statement alice", "entries", "kind").await, kinds);
    assert_fails(&market, &[]).await;
}

#[tokio::test]
async fn the_audit_catches_a_payout_that_was_reopened_or_lost() {
    let market = Market::open().await;
    let mut sql = market.sql(Service::Payments).await;
    market.ask("payout start alice 600 --request-id p1").await;
    let pending: Vec<Vec<u8>> = sql.column("SELECT body FROM transfers WHERE request_id = 'p1'").await;
    market.ask("payout confirm alice p1").await;

    sql.execute("UPDATE transfers SET payout_state = 1 WHERE request_id = 'p1'").await;
    assert_fails(&market, &[("alice", "DAMAGED_ROW")]).await;
    sql.execute_with("UPDATE transfers SET body = $1 WHERE request_id = 'p1'", &pending[0]).await;
    assert_fails(&market, &[("alice", "TRANSFER_DIFFERS_FROM_ENTRIES")]).await;
    sql.execute("DELETE FROM transfers WHERE request_id = 'p1'").await;
    assert_fails(&market, &[("alice", "ENTRIES_WITHOUT_TRANSFER")]).await;
}

async fn racing_endings(market: Market) {
    let race = async |number: usize| {
        let (account_id, request_id) = ("alice".to_owned(), format!("p{number}"));
        let [mut one, mut other] =
            [0, 1].map(|it| market.via((number + it) % market.replica_count()).payments());
        let confirm = ConfirmPayoutRequest { account_id: account_id.clone(), request_id: request_id.clone() };
        let fail = FailPayoutRequest {
            account_id: account_id.clone(),
            request_id: request_id.clone(),
            reason: String::new(),
        };
        let start = StartPayoutRequest { account_id, request_id, amount: 10, reference: String::new() };
        tokio::try_join!(one.start_payout(start.clone()), other.start_payout(start)).unwrap();
        let (confirmed, failed) = tokio::join!(one.confirm_payout(confirm), other.fail_payout(fail));
        assert_ne!(confirmed.is_ok(), failed.is_ok());
        if confirmed.is_ok() { 10 } else { 0 }
    };
    let paid: i64 = join_all((0..30).map(race)).await.into_iter().sum();
    assert_eq!(market.balance("alice").await, (1000 - paid, 0));
    assert_fails(&market, &[]).await;
}

#[tokio::test]
async fn of_two_endings_that_race_one_wins() {
    racing_endings(Market::open().await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn of_two_endings_that_race_across_replicas_one_wins() {
    racing_endings(Market::planned(Plan::default().replicas(2)).await).await;
}

#[tokio::test]
async fn transfers_are_found_by_reference_account_kind_and_time() {
    let market = Market::open().await;
    let first = market.ask("account deposit bob 50 --request-id d1 --reference 請求-17").await;
    assert_eq!(first["reference"], "請求-17");
    let noon = boundary().await;
    market.ask("account withdraw alice 5 --request-id w1 --reference 請求-17").await;
    market.ask("payout start bob 5 --request-id p1 --reference -18").await;

    let table = [
        (String::new(), json!(["p1", "w1", "d1", "opening"])),
        ("--reference 請求-17".into(), json!(["w1", "d1"])),
        ("--reference 請求".into(), json!([])),
        ("--account bob".into(), json!(["p1", "d1"])),
        ("--kind deposit".into(), json!(["d1", "opening"])),
        ("--kind deposit --state pending".into(), json!([])),
        (format!("--from {noon}"), json!(["p1", "w1"])),
        (format!("--to {noon} --reference 請求-17"), json!(["d1"])),
    ];
    for (filter, expected) in table {
        let found = market.column(&format!("transfer list {filter}"), "transfers", "request_id").await;
        assert_eq!(found, expected, "{filter}");
    }

    let mut request = ListTransfersRequest { page_size: 3, ..Default::default() };
    request.page_token =
        market.payments().list_transfers(request.clone()).await.unwrap().into_inner().next_page_token;
    let last = market.payments().list_transfers(request.clone()).await.unwrap().into_inner();
    assert_eq!(
        (last.transfers.len(), &*last.transfers[0].request_id, &*last.next_page_token),
        (1, "opening", "")
    );
    let unprintable = ListTransfersRequest { reference: "a\0".into(), ..Default::default() };
    refusal(market.payments().list_transfers(unprintable).await, Code::InvalidArgument);
}
