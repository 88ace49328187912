//! Refunds.

use futures::future::join_all;
use quittance_formats::receipt::Settlement;
use quittance_proto::{
    admission::v1::{OperationState::*, RefundRequest},
    common::v1::Rail,
    convert,
    payments::v1::WithdrawRequest,
};
use tonic::Code;

use super::refund_of;
use crate::harness::{Link, Market, Order, Plan, Purchase, REPORT, Reply, Service, refusal, until};

#[track_caller]
fn assert_applied(refund: &Purchase, amount: i64) {
    let refunded = refund.operation.refund.as_ref().unwrap().refunded;
    assert_eq!((refund.state(), refunded), (EconomicMutationApplied, amount), "{}", refund.ending().reason);
}

#[track_caller]
fn assert_not_applied(refund: &Purchase, cause: &str) {
    assert_eq!((refund.state(), &*refund.ending().guard), (EconomicMutationNotApplied, "refund"));
    assert!(refund.ending().reason.contains(cause), "{}", refund.ending().reason);
}

#[tokio::test]
async fn refunds_add_up_to_what_was_captured_and_leave_the_call_as_it_was() {
    let market = Market::open().await;
    market.seller.answer(Reply::json(REPORT).cost(80));
    let call = market.buy(Order::new("r1")).await;
    let refund = async |id, amount| market.refund(refund_of(&call, id, amount)).await.unwrap();

    let part = refund("part", Some(30)).await;
    assert_applied(&part, 30);
    let particulars = market.verified_receipt(&part).await.metadata.quittance;
    let signed = particulars.refund.unwrap();
    assert_eq!(
        (particulars.settlement, signed.amount.units(), signed.funded_by.as_str()),
        (Settlement::Refunded, 30, "bob")
    );
    assert_eq!(signed.original_operation_id.to_string(), call.id());
    assert_eq!(signed.original_receipt_id.to_string(), call.receipt()["id"]);

    assert_not_applied(&refund("price", Some(100)).await, "more than was charged");
    assert_not_applied(&refund("over", Some(51)).await, "more than was charged");
    assert_applied(&refund("rest", None).await, 50);
    assert_not_applied(&refund("more", None).await, "more than was charged");
    assert_eq!(refund("part", Some(30)).await, part);
    assert_eq!((market.balance("alice").await, market.balance("bob").await), ((1000, 0), (0, 0)));
    assert_eq!(market.buy(Order::new("r1")).await, call);
}

#[tokio::test]
async fn a_changed_or_malformed_refund_is_refused_by_name() {
    let market = Market::open().await;
    let (call, other) = (market.buy(Order::new("r1")).await, market.buy(Order::new("r2")).await);
    market.refund(refund_of(&call, "f1", Some(10))).await.unwrap();

    let changes = [
        (refund_of(&call, "f1", Some(11)), "amount"),
        (refund_of(&other, "f1", Some(10)), "operation_id"),
        (refund_of(&call, "r1", Some(10)), "kind"),
    ];
    for (request, field) in changes {
        assert_eq!(refusal(market.refund(request).await, Code::AlreadyExists).metadata["field"], field);
    }
    refusal(market.invoke(Order::new("f1")).await, Code::AlreadyExists);
    for request in
        [refund_of(&call, "f2", Some(0)), refund_of(&call, "f2", Some(-1)), refund_of(&call, "", None)]
    {
        refusal(market.refund(request).await, Code::InvalidArgument);
    }
}

#[tokio::test]
async fn only_a_charge_can_be_refunded() {
    let market = Market::open().await;
    let denied = market.buy(Order::new("denied").expecting(crate::harness::digest_of("[]"))).await;
    assert_not_applied(&market.refund(refund_of(&denied, "f1", None)).await.unwrap(), "charged nothing");

    let prepaid = market.buy(Order::new("prepaid").unconstrained().rail(Rail::PrepaidFinal)).await;
    let refund = market.refund(refund_of(&prepaid, "f2", None)).await.unwrap();
    assert_applied(&refund, 100);
    assert_not_applied(&market.refund(refund_of(&refund, "f3", None)).await.unwrap(), "charged nothing");

    market.seller.stall();
    let open = market.buy(Order::new("open").wait(Default::default())).await;
    assert_eq!(
        refusal(market.refund(refund_of(&open, "f4", None)).await, Code::FailedPrecondition).reason,
        "OPERATION_OPEN"
    );
}

#[tokio::test]
async fn what_the_payee_cannot_cover_needs_an_operator_to_name_another_account() {
    let market = Market::open().await;
    let call = market.buy(Order::new("r1")).await;
    market.open_account("house", 500).await;
    let payout = WithdrawRequest {
        request_id: "payout".into(),
        account_id: "bob".into(),
        amount: 60,
        ..Default::default()
    };
    market.payments().withdraw(payout).await.unwrap();
    let from =
        |id, account: &str| RefundRequest { funding_account: account.into(), ..refund_of(&call, id, None) };

    assert_not_applied(&market.refund(from("f1", "")).await.unwrap(), "insufficient funds");
    assert_not_applied(&market.refund(from("f2", "nobody")).await.unwrap(), "does not exist");
    refusal(
        market.principal("shop", &["backend"]).await.refund(from("f3", "house")).await,
        Code::PermissionDenied,
    );
    assert!(
        refusal(market.refund(from("f3", "alice")).await, Code::InvalidArgument).message.contains("payer")
    );
    assert_applied(&market.refund(from("f3", "house")).await.unwrap(), 100);
    let balances = join_all(["alice", "bob", "house"].map(|name| market.balance(name))).await;
    assert_eq!(balances, [(1000, 0), (40, 0), (400, 0)]);
}

async fn racing_refunds(market: Market) {
    let call = market.buy(Order::new("r1")).await;
    market.buy(Order::new("r2")).await;
    let refunds = (0..24).map(|number| {
        let (client, request) =
            (market.via(number % market.replica_count()), refund_of(&call, number / 2, Some(30)));
        async move { client.refund(request).await.unwrap() }
    });
    let refunds = join_all(refunds).await;
    assert!(refunds.chunks(2).all(|twins| twins[0] == twins[1]));
    assert_eq!(refunds.iter().filter(|refund| refund.state() == EconomicMutationApplied).count(), 2 * 3);
    assert_eq!(market.balance("bob").await, (110, 0));
    market.cli("audit").await.succeeds();
}

#[tokio::test]
async fn refunds_that_race_never_pass_the_capture() {
    racing_refunds(Market::open().await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn refunds_that_race_across_replicas_never_pass_the_capture() {
    racing_refunds(Market::planned(Plan::default().replicas(2)).await).await;
}

#[tokio::test]
async fn a_refund_is_made_once_though_admission_dies_before_it_hears_so() {
    let market = Market::planned(Plan::default().apart().setting(r#"lease = "1s""#)).await;
    let call = market.buy(Order::new("r1")).await;
    market.proxy(Service::Signer).set(Link::Stalled);
    let wait = Some(convert::duration(Default::default()));
    let open = market.refund(RefundRequest { wait, ..refund_of(&call, "f1", Some(40)) }).await.unwrap();
    until("the money is back", async || market.balance("alice").await == (940, 0)).await;

    market.node(Service::Admission).kill();
    market.proxy(Service::Signer).set(Link::Up);
    market.node(Service::Admission).restart().await;
    assert_eq!(open.state(), MutationSubmitted);
    assert_applied(&market.ended(open.id()).await, 40);
    assert_eq!(market.balance("alice").await, (940, 0));
    market.cli("audit").await.succeeds();
}
