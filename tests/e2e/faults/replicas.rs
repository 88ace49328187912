//! Several processes for one service.

use futures::future::join_all;
use quittance_proto::admission::v1::{OperationState::*, PauseRequest};
use rustix::process::Signal;
use tonic::Code;

use super::apart;
use crate::harness::{Link, Market, Money, Order, Plan, Seller, Service, eventually, refusal, until};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn calls_go_on_while_either_replica_of_each_service_is_down() {
    let market = Market::planned(apart().replicas(2)).await;
    let mut earlier = Vec::new();
    for (down, up) in [(0, 1), (1, 0)] {
        Service::ALL.iter().for_each(|service| market.replica(*service, down).kill());
        let client = market.via(up);
        for index in 0..5 {
            let order = Order::new(format!("{up}-{index}"));
            earlier.push((order.clone(), client.buy(order).await));
        }
        for (order, purchase) in &earlier {
            assert_eq!(&client.buy(order.clone()).await, purchase);
            client.assert_ending(purchase, Completed, Money::Captured(100)).await;
        }
        join_all(Service::ALL.map(|service| market.replica(service, down).restart())).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_wakes_after_a_takeover_changes_nothing() {
    let market = Market::planned(apart().replicas(2)).await;
    let (sleeper, other) = (market.node(Service::Admission), market.via(1));
    let steps = [
        ("hold", Service::Payments),
        ("check", Service::Verification),
        ("capture", Service::Payments),
        ("sign", Service::Signer),
    ];
    for (calls, (step, service)) in (1..).zip(steps) {
        let order = || Order::new(step);
        let id = if step == "hold" {
            market.link(service, Link::Stalled);
            market.begin(order()).await
        } else {
            let id = market.deliver_under(order(), service, Link::Stalled).await;
            market.operation_when(&id, |operation| operation.state() == Finalizing).await;
            id
        };
        sleeper.signal(Signal::STOP);
        market.link(service, Link::Up);
        let ending = other.ended(&id).await;

        sleeper.signal(Signal::CONT);
        assert_eq!(market.buy(order()).await, ending, "{step}");
        // An orderly stop waits for whatever the sleeper still meant to do.
        assert!(sleeper.stop().await.success());
        sleeper.restart().await;
        assert_eq!(market.ended(&id).await, ending, "{step}");
        market.assert_ending(&ending, Completed, Money::Captured(100)).await;
        assert_eq!(market.seller.call_count(), calls, "{step}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_frozen_replica_cannot_capture_an_output_that_it_gets_too_late() {
    let market = Market::planned(apart().replicas(2)).await;
    market.register_with_timeout("acme", 2).await;
    market.seller.stall();
    let id = market.begin(Order::new("r1")).await;
    market.seller.called(1).await;
    let sleeper = market.node(Service::Admission);
    sleeper.signal(Signal::STOP);
    market.seller.proceed();
    let ending = market.via(1).ended(&id).await;

    sleeper.signal(Signal::CONT);
    assert!(sleeper.stop().await.success());
    assert_eq!(market.via(1).ended(&id).await, ending);
    market.via(1).assert_ending(&ending, OutcomeUnknownAfterDispatch, Money::Released).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_operators_change_on_one_replica_reaches_the_other() {
    let market = Market::planned(Plan::default().replicas(2)).await;
    let (other, successor) = (market.via(1), Seller::http());
    let mut orders = (0..).map(|index| Order::new(index).price(0));
    other.buy(orders.next().unwrap()).await;

    market.register(successor.listing("acme")).await;
    until("the new address is called", async || {
        other.buy(orders.next().unwrap()).await;
        successor.call_count() > 0
    })
    .await;
    market.admission().pause(PauseRequest {}).await.unwrap();
    let refused = eventually("it is paused", async || other.invoke(orders.next().unwrap()).await.err()).await;
    refusal(Err::<(), _>(refused), Code::Unavailable);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn of_two_reconcilers_that_read_one_operation_the_paused_one_does_nothing() {
    let market = Market::planned(apart().replicas(2)).await;
    market.link(Service::Payments, Link::Cut);
    let id = market.begin(Order::new("r1")).await;
    market.set_back(&id).await;

    // While its row is locked, each reconciler reads the operation as due and then waits to claim it.
    let (mut lock, mut watch) = (market.sql(Service::Admission).await, market.sql(Service::Admission).await);
    lock.execute("BEGIN; SELECT id FROM operations FOR UPDATE").await;
    let waiting = "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() \
                   AND application_name = 'quittance-admission' AND wait_event_type = 'Lock'";
    until("both wait to claim it", async || watch.column::<i64>(waiting).await == [2]).await;
    let sleeper = market.node(Service::Admission);
    sleeper.signal(Signal::STOP);
    market.link(Service::Payments, Link::Up);
    lock.execute("ROLLBACK").await;
    let ending = market.via(1).ended(&id).await;

    sleeper.signal(Signal::CONT);
    assert!(sleeper.stop().await.success());
    assert_eq!(market.via(1).ended(&id).await, ending);
    market.via(1).assert_ending(&ending, Completed, Money::Captured(100)).await;
    assert_eq!(market.seller.call_count(), 1);
}
