//! Deliveries while nothing is broken.

use std::{fs, time::Duration};

use futures::future::join_all;
use quittance_admission::domain::Operation;
use quittance_formats::Timestamp;
use quittance_proto::{
    admission::v1::{DeliverRequest, OperationState::*, deliver_request::Answer},
    convert::read_timestamp,
    payments::v1::GetHoldRequest,
};
use quittance_runtime::db::{Body, FromColumn, ToColumn, Value};
use tonic::Code;

use super::{HOURS, delivery, slow_market};
use crate::{
    audit::assert_fails,
    harness::{Market, Money, Order, Plan, REPORT, Seller, Service, refusal},
};

#[tokio::test]
async fn the_first_delivery_wins_and_a_repeat_gets_the_same_answer() {
    for seller in [Seller::http(), Seller::grpc()] {
        let market = slow_market(Plan::default(), seller).await;
        let acme = market.as_seller("acme").await;
        let (id, token) = market.defer(Order::new("r1")).await;

        let (waiting, call) = (market.operation(&id).await, &market.seller.calls()[0]);
        let deadline = read_timestamp(waiting.deferral.unwrap().deadline.unwrap());
        let told = match &call.message {
            Some(message) => read_timestamp(message.deliver_by.unwrap()),
            None => call.headers["quittance-deliver-by"].to_str().unwrap().parse::<Timestamp>().unwrap(),
        };
        let hold = market.payments().get_hold(GetHoldRequest { hold_id: id.clone() }).await.unwrap();
        assert_eq!(told, deadline);
        assert_eq!(deadline, read_timestamp(waiting.history.last().unwrap().time.unwrap()) + HOURS);
        assert!(read_timestamp(hold.into_inner().hold.unwrap().expire_time.unwrap()) > deadline);
        assert_eq!((waiting.state(), market.balance("alice").await), (DispatchCommitted, (900, 100)));

        let first = DeliverRequest { cost: Some(40), ..delivery(&token, REPORT) };
        let answer = acme.hand_over(first.clone()).await.unwrap();
        market.assert_ending(&market.buy(Order::new("r1")).await, Completed, Money::Captured(40)).await;
        assert_eq!(answer, market.operation(&id).await);

        market.cli("erase --payer alice").await.succeeds();
        assert_eq!(acme.hand_over(first.clone()).await.unwrap(), answer);
        for other in [delivery(&token, REPORT), DeliverRequest { cost: Some(40), ..delivery(&token, "1") }] {
            assert_eq!(refusal(acme.hand_over(other).await, Code::AlreadyExists).reason, "ALREADY_DELIVERED");
        }
        assert_eq!(market.seller.call_count(), 1);
        assert!(!format!("{answer:?} {}", market.node(Service::Admission).log()).contains(&token[36..]));
    }
}

#[tokio::test]
async fn a_token_is_good_for_its_own_attempt_and_seller_only() {
    let market = slow_market(Plan::default(), Seller::http()).await;
    let ((id, token), (_, other)) =
        (market.defer(Order::new("r1")).await, market.defer(Order::new("r2")).await);
    let spliced = format!("{}{}", &token[..36], &other[36..]);
    let (rival, stranger) =
        (market.as_seller("rival").await, market.principal_of("b", "b", &["backend"]).await);
    for (client, token) in [(&market.via(0), &spliced), (&rival, &token), (&stranger, &token)] {
        let refused = refusal(client.hand_over(delivery(token, REPORT)).await, Code::NotFound);
        assert_eq!(refused.reason, "UNKNOWN_DELIVERY_TOKEN");
    }
    let negative = DeliverRequest { cost: Some(-1), ..delivery(&token, REPORT) };
    for malformed in [delivery(&id, REPORT), delivery(&token, ""), negative] {
        refusal(market.hand_over(malformed).await, Code::InvalidArgument);
    }
    assert_eq!(market.hand_over(delivery(&token, REPORT)).await.unwrap().state(), Completed);
    assert_eq!(market.status().await.open_operations, 1);
}

#[tokio::test]
async fn a_delivery_is_judged_like_any_reply() {
    let plan = Plan::default().setting("max_output_bytes = 2000000").setting("max_arguments_bytes = 1000");
    let market = slow_market(plan, Seller::http()).await;
    let text = |bytes: usize| Answer::Output(format!("\"{}\"", "x".repeat(bytes - 2)));
    let cases = [
        (Order::new("wrong"), text(9), DeniedAfterDelivery, Money::Released),
        (Order::new("garbled"), Answer::Output("{".into()), DeniedAfterDelivery, Money::Released),
        (Order::new("largest").unconstrained(), text(2_000_000), Completed, Money::Captured(100)),
        (Order::new("larger").unconstrained(), text(2_000_001), DeniedAfterDelivery, Money::Released),
        (Order::new("given-up"), Answer::Failed(true), NotAcceptedAfterDispatchCommit, Money::Released),
    ];
    for (order, answer, state, money) in cases {
        let (id, token) = market.defer(order).await;
        let request = DeliverRequest { answer: Some(answer), ..delivery(&token, "") };
        let told = market.hand_over(request.clone()).await.unwrap();
        market.assert_ending(&market.ended(&id).await, state, money).await;
        assert_eq!(market.hand_over(request).await.unwrap(), told);
        refusal(market.hand_over(delivery(&token, REPORT)).await, Code::AlreadyExists);
    }

    // Only a delivery may be as large as an output.
    let bulky = market.invoke(Order::new("bulky").arguments("1".repeat(1_000_000))).await;
    assert_eq!(refusal(bulky, Code::InvalidArgument).reason, "REQUEST_TOO_LARGE");
    assert_fails(&market, &[]).await;
}

#[tokio::test]
async fn a_seller_that_was_removed_can_still_deliver() {
    let market = slow_market(Plan::default(), Seller::http()).await;
    let (id, token) = market.defer(Order::new("r1")).await;
    market.cli("seller remove acme").await.succeeds();
    market.hand_over(delivery(&token, REPORT)).await.unwrap();
    market.assert_ending(&market.ended(&id).await, Completed, Money::Captured(100)).await;
}

#[tokio::test]
async fn of_deliveries_that_race_one_is_taken() {
    let market = slow_market(Plan::default(), Seller::http()).await;
    let (id, token) = market.defer(Order::new("r1").unconstrained()).await;
    let answers =
        join_all((0..16).map(|copy| market.hand_over(delivery(&token, &(copy % 4).to_string())))).await;
    let purchase = market.ended(&id).await;
    for (copy, answer) in answers.into_iter().enumerate() {
        if purchase.output == Some((copy % 4).to_string()) {
            assert_eq!(answer.unwrap(), purchase.operation);
        } else {
            refusal(answer, Code::AlreadyExists);
        }
    }
    market.assert_ending(&purchase, Completed, Money::Captured(100)).await;
}

#[tokio::test]
async fn a_late_delivery_is_refused_and_unpaid() {
    let market = slow_market(Plan::default(), Seller::http()).await;
    market.register(market.seller.slow_listing("acme", Duration::from_millis(300))).await;
    let (id, token) = market.dispatch(Order::new("r1")).await;
    let purchase = market.ended(&id).await;
    assert!(purchase.ending().reason.contains("did not deliver"), "{purchase:?}");

    let refused = refusal(market.hand_over(delivery(&token, REPORT)).await, Code::FailedPrecondition);
    assert_eq!(refused.reason, "DELIVERY_TOO_LATE");
    market.assert_ending(&purchase, OutcomeUnknownAfterDispatch, Money::Released).await;

    // The deadline counts even if nothing has ended the call yet.
    market.seller.stall();
    let (id, token) = market.dispatch(Order::new("r2")).await;
    let deadline = read_timestamp(market.operation(&id).await.deferral.unwrap().deadline.unwrap());
    tokio::time::sleep((deadline + Duration::from_millis(1)).since(quittance_runtime::now())).await;
    refusal(market.hand_over(delivery(&token, REPORT)).await, Code::FailedPrecondition);
    market.assert_ending(&market.ended(&id).await, OutcomeUnknownAfterDispatch, Money::Released).await;
    assert_fails(&market, &[]).await;
}

#[tokio::test]
async fn a_seller_with_no_window_is_not_paid_for_its_202() {
    let market = slow_market(Plan::default(), Seller::http()).await;
    market.register(market.seller.listing("acme")).await;
    let purchase = market.buy(Order::new("r1").unconstrained()).await;
    market.assert_ending(&purchase, OutcomeUnknownAfterDispatch, Money::Released).await;
    assert!(purchase.ending().reason.contains("delivery_window"));
    assert!(!market.seller.calls()[0].headers.contains_key("quittance-delivery-token"));
}

#[tokio::test]
async fn the_command_delivers_a_file_and_a_mistake_does_not_use_up_the_delivery() {
    let market = slow_market(Plan::default(), Seller::http()).await;
    let add = format!("seller add slow --url {} --payee bob --json --delivery-window", market.seller.url());
    assert!(market.cli(&format!("{add} 91days")).await.exits(1).stderr.contains("90 days"));
    assert_eq!(market.cli(&format!("{add} 6h")).await.succeeds().json()["delivery_window"], "6h");
    let (_, token) = market.defer(Order::new("r1").seller("slow")).await;
    let deliver = async |rest: &str| market.cli(&format!("deliver --token {token} {rest}")).await;

    fs::write(market.folder().join("cut.json"), &REPORT[..9]).unwrap();
    fs::write(market.folder().join("out.json"), format!("\u{feff}{}\r\n", REPORT.replace(',', ",\r\n ")))
        .unwrap();
    assert!(deliver("cut.json").await.exits(1).stderr.contains("as JSON"));
    let paid = deliver("out.json --cost 70 --json").await.succeeds();
    assert_eq!((&paid.json()["decision"], &paid.json()["charged"]), (&"allow".into(), &70.into()));
    assert_eq!(deliver("out.json --cost 70 --json").await.succeeds().stdout, paid.stdout);
    assert!(deliver("--failed").await.exits(1).stderr.contains("ALREADY_DELIVERED"));

    let (_, token) = market.defer(Order::new("r2").seller("slow")).await;
    market.cli(&format!("deliver --token {token} --failed")).await.exits(3);
    assert_eq!(market.balance("alice").await, (930, 0));
}

#[tokio::test]
async fn audit_catches_a_late_delivery_that_was_taken_and_a_hold_that_is_too_short() {
    let market = slow_market(Plan::default(), Seller::http()).await;
    let ((late, token), (short, _)) =
        (market.defer(Order::new("r1")).await, market.defer(Order::new("r2")).await);
    market.hand_over(delivery(&token, REPORT)).await.unwrap();
    assert_fails(&market, &[]).await;

    set_window(&market, &late, Duration::ZERO).await;
    set_window(&market, &short, 2 * HOURS).await;
    assert_fails(&market, &[(&late, "LATE_DELIVERY_TAKEN"), (&short, "DEADLINE_OUTLASTS_HOLD")]).await;
}

/// Changes the terms that an operation was admitted under, behind admission's back.
async fn set_window(market: &Market, id: &str, window: Duration) {
    let mut sql = market.sql(Service::Admission).await;
    let body = sql.column(&format!("SELECT body FROM operations WHERE id = '{id}'")).await.pop();
    let Body(mut operation) = Body::<Operation>::from_value(Value::Bytes(body)).unwrap();
    let quittance_admission::domain::Kind::Call(seller) = &mut operation.kind else { panic!("it is a call") };
    std::sync::Arc::make_mut(seller).delivery_window = Some(window);
    let body = Vec::from_value(Body(operation).to_value()).unwrap();
    sql.execute_with(&format!("UPDATE operations SET body = $1 WHERE id = '{id}'"), &body).await;
}
