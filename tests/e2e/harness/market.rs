//! The scene of most tests.

use std::ops::Deref;

use super::{Deployment, Plan, Reply, Seller};

/// What the seller delivers unless a test says otherwise. It is canonical.
pub const REPORT: &str = r#"{"pages":3,"title":"Quarterly report"}"#;

/// A deployment where `alice` has 1000, and `bob` has nothing and is paid for the seller `acme`.
pub struct Market {
    pub deployment: Deployment,
    pub seller: Seller,
}

impl Market {
    /// `quittance up`, with an HTTP seller.
    pub async fn open() -> Self {
        Self::planned(Plan::default()).await
    }

    pub async fn planned(plan: Plan) -> Self {
        Self::new(plan, Seller::http()).await
    }

    pub async fn new(plan: Plan, seller: Seller) -> Self {
        let deployment = plan.start().await;
        deployment.open_account("alice", 1000).await;
        deployment.open_account("bob", 0).await;
        deployment.register(seller.listing("acme")).await;
        seller.answer(Reply::json(REPORT));
        Self { deployment, seller }
    }
}

impl Deref for Market {
    type Target = Deployment;

    fn deref(&self) -> &Deployment {
        &self.deployment
    }
}
