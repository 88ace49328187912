//! Output if and only if paid.

use quittance_proto::{
    admission::v1::{ListOperationsRequest, OperationState::*},
    verification::v1::ListRunsRequest,
};

use crate::harness::{Link, Market, Order, Plan, REPORT, Reply, Seller, Service};

const SECRET: &str = "the-unpaid-answer";

#[tokio::test]
async fn an_unpaid_output_reaches_no_response_error_run_or_log() {
    let output = format!(r#"{{"{SECRET}":"{SECRET}"}}"#);
    let reply = || Reply::json(&output);
    let over_either = [
        reply(),
        reply().status(500),
        reply().then_cut(),
        reply().cost(-1),
        Reply::chunks([&output, &output]),
        Reply::json(SECRET),
        Reply::json(format!(r#"{{"{SECRET}":1,"{SECRET}":2}}"#)),
        Reply::json(format!("{output:<2000}")),
    ];
    let over_http = [
        reply().cost(SECRET),
        reply().header("content-encoding", SECRET),
        reply().status(302).header("location", format!("/{SECRET}")),
    ];
    for (seller, replies) in
        [(Seller::http(), [&over_either[..], &over_http].concat()), (Seller::grpc(), over_either.into())]
    {
        let market = Market::new(Plan::default().setting("max_output_bytes = 1000"), seller).await;
        let mut seen = String::new();
        for (index, reply) in replies.into_iter().enumerate() {
            market.seller.answer(reply);
            let (first, replay) = (market.buy(Order::new(index)).await, market.buy(Order::new(index)).await);
            assert_eq!(first.ending().charged, 0);
            seen += &format!("{first:?} {replay:?} {:?}", market.output(first.id()).await.unwrap_err());
        }
        let operations = market.admission().list_operations(ListOperationsRequest::default()).await.unwrap();
        let runs = market.verification().list_runs(ListRunsRequest::default()).await.unwrap();
        assert!(!runs.get_ref().runs.is_empty());
        seen += &format!("{operations:?} {runs:?} {}", market.node(Service::Admission).log());
        assert!(!seen.contains(SECRET), "{seen}");
    }
}

/// Also the order of things: no capture before the verdict, and no receipt before the capture.
#[tokio::test]
async fn an_output_is_withheld_until_it_is_checked_captured_and_signed_for() {
    let market = Market::planned(Plan::default().apart()).await;
    market.seller.stall();
    let id = market.begin(Order::new("r1")).await;
    market.seller.called(1).await;
    let steps = [(Service::Verification, 0), (Service::Payments, 0), (Service::Signer, 100)];
    steps.iter().for_each(|(service, _)| market.proxy(*service).set(Link::Cut));
    market.seller.proceed();

    for (service, paid) in steps {
        let is_waiting_there = |reason: &str| reason.contains(service.name());
        market
            .operation_when(&id, |it| it.setback.as_ref().is_some_and(|it| is_waiting_there(&it.reason)))
            .await;
        let replay = market.buy(Order::new("r1").wait(std::time::Duration::ZERO)).await;
        assert_eq!((replay.state(), replay.operation.ending, replay.output), (Finalizing, None, None));
        assert!(market.output(&id).await.is_err());
        assert_eq!(market.balance("bob").await, (paid, 0), "while {service:?} is away");
        market.proxy(service).set(Link::Up);
    }
    assert_eq!(market.ended(&id).await.output.unwrap(), REPORT);
}

#[tokio::test]
async fn a_receipt_holds_neither_arguments_nor_output() {
    let market = Market::open().await;
    let json = format!("\"{SECRET}\"");
    market.seller.answer(Reply::json(&json));
    let purchase = market.buy(Order::new("r1").unconstrained().arguments(&json)).await;
    assert!(!purchase.ending().receipt.contains(SECRET));
    assert_eq!(purchase.output, Some(json));
}
