//! Money that waits on a VerificationRun: paid calls under a verifier or a schema, and bounties.

mod bounties;
mod calls;
mod people;
mod sat;
mod schemas;
mod secrecy;

use quittance_proto::admission::v1::OperationState;
use serde_json::{Value, json};

use crate::{
    harness::{Client, Market, Money, Order, Purchase, Reply},
    verification::lab::valid,
};

/// Outputs that tell the puppet verifier what to find.
const PASSES: &str = r#"{"result":"verified","score":1}"#;
const FAILS: &str = r#"{"result":"refuted"}"#;

impl Order {
    /// With a verified run on `revision` as its only constraint.
    pub fn verified_by(self, revision: &str) -> Self {
        self.unconstrained().constraint("require_verified_run", json!({ "problem_revision_id": revision }))
    }

    fn scoring(self, revision: &str, min_score: f64) -> Self {
        let requirement = json!({ "problem_revision_id": revision, "min_score": min_score });
        self.unconstrained().constraint("require_verified_run", requirement)
    }
}

impl Market {
    async fn deliver(&self, output: &str, order: Order) -> Purchase {
        self.seller.answer(Reply::json(output));
        self.buy(order).await
    }
}

impl Client {
    /// The run that the receipt cites.
    async fn deciding_run(&self, purchase: &Purchase) -> Value {
        let id = &purchase.ending().run_id;
        assert_eq!(&purchase.receipt()["metadata"]["quittance"]["run_id"], id);
        valid(&self.run(id).await.unwrap().to_string())
    }

    async fn assert_paid(&self, purchase: &Purchase) {
        let receipt = self.assert_ending(purchase, OperationState::Completed, Money::Captured(100)).await;
        let run = self.deciding_run(purchase).await;
        assert_eq!(run["result"], "verified");
        assert_eq!(run["inputs"]["artifacts"][0]["content_hash"], format!("sha256:{}", receipt.content_hash));
    }

    async fn assert_unpaid(&self, purchase: &Purchase, guard: &str, result: &str) {
        self.assert_ending(purchase, OperationState::DeniedAfterDelivery, Money::Released).await;
        let (ending, run) = (purchase.ending(), self.deciding_run(purchase).await);
        assert_eq!((ending.guard.as_str(), &run["result"]), (guard, &result.into()), "{}", ending.reason);
        let is_blameless = matches!(result, "inconclusive" | "error");
        assert_eq!(ending.reason.contains("the seller is not at fault"), is_blameless, "{}", ending.reason);
    }
}
