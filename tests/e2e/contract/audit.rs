//! `quittance audit` catches damage to budgets, approvals, purchases and refunds.

use quittance_admission::domain::{Budget, Operation};
use quittance_formats::{Digest, receipt::Comparison};
use quittance_payments::domain::Hold;
use quittance_runtime::db::{Body, FromColumn, ToColumn, Value};
use serde::{Serialize, de::DeserializeOwned};

use super::{costly, findings::Fair, refund_of};
use crate::{
    audit::{assert_fails, reissue},
    harness::{Market, Order, Plan, Service},
};

/// Changes the stored record in the one row of `table` that meets `condition`.
async fn tamper<R: Serialize + DeserializeOwned>(
    market: &Market,
    (service, table, condition): (Service, &str, String),
    change: impl FnOnce(&mut R),
) {
    let mut sql = market.sql(service).await;
    let body = sql.column(&format!("SELECT body FROM {table} WHERE {condition}")).await.remove(0);
    let Body(mut record) = Body::from_value(Value::Bytes(Some(body))).unwrap();
    change(&mut record);
    let body = Vec::<u8>::from_value(Body(record).to_value()).unwrap();
    assert_eq!(sql.execute_with(&format!("UPDATE {table} SET body = $1 WHERE {condition}"), &body).await, 1);
}

fn operation(id: &str) -> (Service, &'static str, String) {
    (Service::Admission, "operations", format!("id = '{id}'"))
}

async fn delete(market: &Market, rows: &str) {
    assert!(market.sql(Service::Admission).await.execute(&format!("DELETE FROM {rows}")).await > 0);
}

#[tokio::test]
async fn a_lost_budget_is_caught_before_and_after_it_lets_a_parent_be_overspent() {
    let market = Market::open().await;
    let root = market.issue_held(Order::new("g").grant(1)).await;
    let id = root.grant().id().to_string();
    market.buy(root.delegate(2, |_| ()).order("r1")).await;
    assert_fails(&market, &[]).await;

    delete(&market, &format!("budgets WHERE grant_id = '{id}'")).await;
    assert_fails(&market, &[(&id, "BUDGET_UNCOUNTED")]).await;
    market.buy(root.delegate(3, |_| ()).order("r2")).await;
    assert_fails(&market, &[(&id, "GRANT_OVERSPENT")]).await;
}

#[tokio::test]
async fn a_call_after_a_revocation_is_caught() {
    let market = Market::open().await;
    let root = market.issue_held(Order::new("g").grant(2)).await;
    let id = root.grant().id().to_string();
    let row = || (Service::Admission, "budgets", format!("grant_id = '{id}'"));
    market.buy(root.order("r1")).await;
    market.revoke_grant(&root.token).await;
    assert_fails(&market, &[]).await;

    let mut revocation = None;
    tamper(&market, row(), |budget: &mut Budget| revocation = budget.revocation.take()).await;
    market.buy(root.order("r2")).await;
    tamper(&market, row(), |budget: &mut Budget| budget.revocation = revocation).await;
    assert_fails(&market, &[(&id, "USED_AFTER_REVOCATION")]).await;
}

#[tokio::test]
async fn a_call_that_its_own_requester_approved_is_caught() {
    let market = Market::open().await;
    let id = market.begin(costly("r1")).await;
    assert_fails(&market, &[]).await;
    market.approve(&id).await;
    market.idle().await;

    let approve_own =
        |it: &mut Operation| it.approval.as_mut().unwrap().user = it.request.requested_by.clone();
    tamper(&market, operation(&id), approve_own).await;
    assert_fails(&market, &[(&id, "DISPATCH_WITHOUT_APPROVAL"), (&id, "RECEIPT_DIFFERS")]).await;
}

#[tokio::test]
async fn a_history_that_skips_a_state_is_caught() {
    let market = Market::open().await;
    let call = market.buy(Order::new("r1")).await;
    let skip = |stored: &mut Operation| {
        let mut tree = serde_json::to_value(&*stored).unwrap();
        tree["history"].as_array_mut().unwrap().remove(2);
        *stored = serde_json::from_value(tree).unwrap();
    };
    tamper(&market, operation(call.id()), skip).await;
    assert_fails(&market, &[(call.id(), "ILLEGAL_HISTORY")]).await;
}

#[tokio::test]
async fn a_refund_that_the_ledger_and_admission_disagree_on_is_caught() {
    let market = Market::open().await;
    let call = market.buy(Order::new("r1")).await;
    let refund = market.refund(refund_of(&call, "f1", Some(40))).await.unwrap();

    reissue(&market, &refund, |it| {
        it.metadata.quittance.refund.as_mut().unwrap().original_receipt_id = Digest::of("")
    })
    .await;
    assert_fails(&market, &[(refund.id(), "ORIGINAL_DIFFERS")]).await;

    let hold = (Service::Payments, "holds", format!("hold_id = '{}'", call.id()));
    tamper(&market, hold, |hold: &mut Hold| hold.refunds[0].result = Ok(101.into())).await;
    assert_fails(&market, &[(refund.id(), "REFUND_DIFFERS"), (call.id(), "REFUNDS_EXCEED_CAPTURE")]).await;

    delete(&market, &format!("operations WHERE id = '{}'", refund.id())).await;
    assert_fails(&market, &[(call.id(), "REFUND_WITHOUT_OPERATION"), (call.id(), "REFUNDS_EXCEED_CAPTURE")])
        .await;
}

#[tokio::test]
async fn a_recovery_that_no_purchase_accounts_for_is_caught() {
    let fair = Fair::open(Plan::default()).await;
    let market = &fair.market;
    let reveal = market.buy(fair.reveal("r1")).await;
    let recovery = market.buy(fair.recovery(&reveal, 1).await.unwrap()).await;
    assert_fails(market, &[]).await;

    delete(market, "purchases").await;
    assert_fails(market, &[(reveal.id(), "RECOVERIES_UNCOUNTED")]).await;

    reissue(market, &reveal, |it| {
        it.metadata.finding_delivery.as_mut().unwrap().digest_check = Comparison::Mismatched
    })
    .await;
    assert_fails(market, &[(reveal.id(), "REVEAL_UNCHECKED"), (recovery.id(), "RECOVERY_WITHOUT_PURCHASE")])
        .await;

    let block = market.verified_receipt(&recovery).await.metadata.finding_recovery;
    reissue(market, &reveal, |it| it.metadata.finding_recovery = block).await;
    let failures = crate::audit::failures(market).await;
    assert!(failures.contains(&(reveal.id().into(), "RECOVERY_NOT_FREE".into())), "{failures:?}");
}
