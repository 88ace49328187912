//! Paid calls while things break.

mod backlog;
mod brake;
mod crashes;
mod expiry;
mod overload;
mod replicas;
mod retention;
mod storage;
mod stuck;
mod verdicts;

use std::time::Duration;

use quittance_proto::{admission::v1 as admission, convert::duration};

use crate::harness::{Link, Market, Order, Plan, Service};

/// Separate services, which take over an abandoned operation after a second.
fn apart() -> Plan {
    Plan::default().apart().setting("lease = \"1s\"")
}

impl Market {
    /// Registers the seller under `name`, with a timeout of `seconds`.
    async fn register_with_timeout(&self, name: &str, seconds: u64) {
        let timeout = Some(duration(Duration::from_secs(seconds)));
        self.register(admission::Seller { timeout, ..self.seller.listing(name) }).await;
    }

    /// Sets admission's link to every replica of `service`.
    fn link(&self, service: Service, link: Link) {
        self.proxies(service).for_each(|proxy| proxy.set(link));
    }

    /// Starts a call and lets its seller answer, once the link to `service` is as given.
    async fn deliver_under(&self, order: Order, service: Service, link: Link) -> String {
        let called = self.seller.call_count();
        self.seller.stall();
        let id = self.begin(order).await;
        self.seller.called(called + 1).await;
        self.link(service, link);
        self.seller.proceed();
        id
    }

    /// Waits until the operation has failed at a step.
    async fn set_back(&self, id: &str) {
        self.operation_when(id, |operation| operation.setback.is_some()).await;
    }
}
