//! The backend's references, and lists that are filtered by them and by time.

use quittance_proto::admission::v1::{ListOperationsRequest, OperationState, RefundRequest};
use tonic::Code;

use crate::harness::{Market, Order, refusal, until};

const ORDER: &str = "=Bestellung Nr. 7, 'größer' 100%";

fn referring(request_id: &str, reference: &str) -> Order {
    Order::new(request_id).with(|call| call.reference = reference.into())
}

#[tokio::test]
async fn a_reference_finds_its_calls_and_refunds_and_is_part_of_a_replay() {
    let market = Market::open().await;
    let call = market.buy(referring("paid", ORDER)).await;
    market.buy(referring("poor", ORDER).price(5000)).await;
    market.buy(referring("other", "8")).await;
    market.buy(Order::new("bare")).await;
    for (request_id, reference) in [("inherited", ""), ("renamed", "8")] {
        let refund = RefundRequest {
            request_id: request_id.into(),
            operation_id: call.id().into(),
            amount: Some(1),
            reference: reference.into(),
            ..Default::default()
        };
        market.admission().refund(refund).await.unwrap();
    }

    let by = |reference: &str| ListOperationsRequest { reference: reference.into(), ..Default::default() };
    assert_eq!(market.listed(by(ORDER)).await, ["inherited", "poor", "paid"]);
    assert_eq!(market.listed(by("8")).await, ["renamed", "other"]);
    assert_eq!(market.listed(by("%")).await, [""; 0]);
    let narrow = ListOperationsRequest {
        payer: "alice".into(),
        seller: "acme".into(),
        state: OperationState::Completed.into(),
        ..by(ORDER)
    };
    assert_eq!(market.listed(narrow).await, ["paid"]);

    assert_eq!(call.operation.reference, ORDER);
    assert!(!format!("{} {:?}", call.ending().receipt, market.seller.calls()).contains("Bestellung"));
    assert_eq!(market.buy(referring("paid", ORDER)).await, call);
    let changed = refusal(market.invoke(referring("paid", "9")).await, Code::AlreadyExists);
    assert_eq!(changed.metadata["field"], "reference");
    refusal(market.invoke(referring("new", "two\nlines")).await, Code::InvalidArgument);

    let (holder, grant) =
        (market.principal("agent", &["holder"]).await, market.issue(Order::new("g").grant(1)).await);
    refusal(holder.invoke(referring("new", ORDER).under(&[&grant])).await, Code::PermissionDenied);
}

#[tokio::test]
async fn a_period_takes_in_its_start_and_leaves_out_its_end() {
    let market = Market::open().await;
    let mut times = Vec::new();
    for id in ["a", "b", "c"] {
        let line = format!("call acme report --payer alice --price 1 --request-id {id} --reference r-{id}");
        market.cli(&line).await.succeeds();
        let list = market.cli(&format!("operation list --reference r-{id} --json")).await.succeeds().json();
        times.push(list["operations"][0]["create_time"].as_str().unwrap().to_owned());
        let ended = quittance_runtime::now();
        until("the clock has moved", async || quittance_runtime::now() > ended).await;
    }
    let listed = async |options: String| {
        let list = market.cli(&format!("operation list --json {options}")).await.succeeds().json();
        let operations = list["operations"].as_array().unwrap().iter();
        operations.map(|it| it["request_id"].as_str().unwrap()).collect::<String>()
    };
    assert_eq!(listed(format!("--from {}", times[1])).await, "cb");
    assert_eq!(listed(format!("--to {}", times[1])).await, "a");
    assert_eq!(listed(format!("--from {} --to {} --payer alice", times[0], times[2])).await, "ba");
    assert_eq!(listed("--from 1900-01 --to 9999-01".into()).await, "cba");

    let to_time = Some(prost_types::Timestamp { seconds: i64::MAX, nanos: 0 });
    let first = ListOperationsRequest { page_size: 2, to_time, ..Default::default() };
    let page_token =
        market.admission().list_operations(first.clone()).await.unwrap().into_inner().next_page_token;
    assert_eq!(market.listed(ListOperationsRequest { page_token, ..first }).await, ["a"]);
}
