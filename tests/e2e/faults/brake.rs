//! Pause and SIGTERM stop new calls, and let open ones finish.

use std::time::Instant;

use quittance_proto::admission::v1::{OperationState::*, PauseRequest, ResumeRequest};
use quittance_runtime::server::DRAIN_TIMEOUT;
use rustix::process::Signal;
use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus;

use crate::harness::{Market, Money, Order, REPORT, Service, refusal, until};

#[tokio::test]
async fn a_pause_refuses_new_calls_until_resumed_even_across_a_restart() {
    let market = Market::open().await;
    market.seller.stall();
    let open = market.begin(Order::new("open")).await;
    market.admission().pause(PauseRequest {}).await.unwrap();
    refusal(market.invoke(Order::new("new")).await, Code::Unavailable);

    market.seller.proceed();
    let purchase = market.ended(&open).await;
    market.assert_ending(&purchase, Completed, Money::Captured(100)).await;
    market.node(Service::Admission).restart().await;
    assert!(market.status().await.paused);
    assert_eq!(market.buy(Order::new("open")).await, purchase);
    refusal(market.invoke(Order::new("new")).await, Code::Unavailable);

    market.admission().resume(ResumeRequest {}).await.unwrap();
    assert_eq!(market.buy(Order::new("new")).await.state(), Completed);
    assert_eq!(market.seller.call_count(), 2);
}

#[tokio::test]
async fn sigterm_refuses_new_calls_answers_open_ones_and_exits_cleanly() {
    let market = Market::open().await;
    let server = market.node(Service::Admission);
    market.seller.stall();
    let terminate = async {
        market.seller.called(1).await;
        server.signal(Signal::TERM);
        let is_draining = async || server.health(Service::Admission).await == Some(ServingStatus::NotServing);
        until("it reports not serving", is_draining).await;
        refusal(market.invoke(Order::new("new")).await, Code::Unavailable);
        market.seller.proceed();
        server.exited().await
    };

    let (purchase, exit) = futures::join!(market.buy(Order::new("open")), terminate);
    assert!(exit.success(), "{exit}");
    assert_eq!((purchase.output.as_deref(), market.seller.call_count()), (Some(REPORT), 1));
}

#[tokio::test]
async fn sigterm_does_not_wait_for_ever_on_a_seller() {
    let market = Market::open().await;
    market.register_with_timeout("acme", 3600).await;
    market.seller.stall();
    let id = market.begin(Order::new("r1")).await;
    market.seller.called(1).await;

    let signalled = Instant::now();
    assert!(market.node(Service::Admission).stop().await.success());
    assert!(signalled.elapsed() < DRAIN_TIMEOUT * 3 / 2, "{:?}", signalled.elapsed());
    market.node(Service::Admission).restart().await;
    market.assert_ending(&market.ended(&id).await, OutcomeUnknownAfterDispatch, Money::Released).await;
}
