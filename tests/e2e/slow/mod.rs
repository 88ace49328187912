//! Sellers that accept a call now and deliver later.

mod deliveries;
mod faults;
mod waiting;

use std::time::Duration;

use quittance_proto::admission::v1::{DeliverRequest, Operation, deliver_request::Answer};
use tonic::Status;

use crate::harness::{Client, Market, Order, Plan, Reply, Seller};

const HOURS: Duration = Duration::from_hours(6);

/// A market whose seller accepts every call, and has hours to deliver.
async fn slow_market(plan: Plan, seller: Seller) -> Market {
    let market = Market::new(plan, seller).await;
    market.register(market.seller.slow_listing("acme", HOURS)).await;
    market.seller.answer(Reply::accepted());
    market
}

fn delivery(token: &str, output: &str) -> DeliverRequest {
    DeliverRequest {
        delivery_token: token.into(),
        answer: Some(Answer::Output(output.into())),
        ..Default::default()
    }
}

fn is_waiting(operation: &Operation) -> bool {
    operation.deferral.is_some_and(|deferral| deferral.waiting)
}

impl Market {
    /// Starts a call, and returns its id and its token once the seller has them.
    async fn dispatch(&self, order: Order) -> (String, String) {
        let called = self.seller.call_count();
        let id = self.begin(order).await;
        self.seller.called(called + 1).await;
        (id, self.seller.calls()[called].delivery_token())
    }

    /// The same, once the call waits for its delivery.
    async fn defer(&self, order: Order) -> (String, String) {
        let (id, token) = self.dispatch(order).await;
        self.operation_when(&id, is_waiting).await;
        (id, token)
    }
}

impl Client {
    async fn hand_over(&self, delivery: DeliverRequest) -> Result<Operation, Status> {
        Ok(self.admission().deliver(delivery).await?.into_inner().operation.unwrap())
    }
}
