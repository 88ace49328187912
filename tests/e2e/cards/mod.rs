//! The card rail, against a fake Stripe on loopback.

mod endings;
mod faults;
mod load;
mod settings;
mod slow;
#[path = "../../stripe/tour.rs"]
mod tour;

use std::ops::Deref;

use quittance_proto::admission::v1::{Operation, RefundRequest};

use crate::harness::{Market, Plan, STRIPE_KEY, StripeServer, fake_stripe};

/// A market where `alice` pays by card, and so her 1000 stay where they are.
struct Shop {
    market: Market,
    stripe: StripeServer,
}

impl Shop {
    async fn open() -> Self {
        Self::planned(Plan::default(), "").await
    }

    /// `settings` go under `[stripe.default]`.
    async fn planned(plan: Plan, settings: &str) -> Self {
        let stripe = StripeServer::start();
        let url = stripe.url();
        let settings = format!(
            "[stripe.default]\nurl = {url:?}\nsecret_key = {STRIPE_KEY:?}\nrequests_per_second = 5000\n{settings}"
        );
        let shop = Self { market: Market::planned(plan.setting(&settings)).await, stripe };
        shop.set_card("alice", fake_stripe::GOOD).await;
        shop
    }

    async fn set_card(&self, account: &str, payment_method: &str) {
        tour::set_card(self, account, "cus_1", payment_method).await;
    }

    async fn refund(&self, request_id: &str, call: &str, amount: Option<i64>) -> Operation {
        let request = RefundRequest {
            request_id: request_id.into(),
            operation_id: call.into(),
            amount,
            ..Default::default()
        };
        self.admission().refund(request).await.unwrap().into_inner().operation.unwrap()
    }

    /// The status and the amount received of each intent that was authorized for an operation.
    fn at_stripe(&self, operation: &str) -> Vec<(&'static str, i64)> {
        self.stripe
            .office()
            .stripe
            .authorizations(operation)
            .iter()
            .map(|it| (it.status, it.received))
            .collect()
    }

    /// Once every call has ended: Stripe's books are ours, the audit passes, and no secret is in a log.
    async fn assert_books_agree(&self) {
        let (clearing, _) = self.balance("clearing:stripe:USD").await;
        assert_eq!(-clearing, self.stripe.office().stripe.takings());
        assert!(!self.stripe.office().stripe.intents.iter().any(|intent| intent.is_held()));
        assert_eq!(self.balance("alice").await, (1000, 0));
        self.cli("audit").await.succeeds();
        for log in self.nodes().iter().map(|node| node.log()) {
            assert!(!log.contains(STRIPE_KEY) && !log.contains(fake_stripe::CLIENT_SECRET), "{log}");
        }
    }
}

impl Deref for Shop {
    type Target = Market;

    fn deref(&self) -> &Market {
        &self.market
    }
}
