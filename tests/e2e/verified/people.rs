//! Calls that park until reviewers or an attester have spoken.

use std::time::Duration;

use quittance_proto::{
    admission::v1::OperationState,
    verification::v1::{ReviewDecision::*, RunResult},
};
use serde_json::Value;
use tonic::Code;

use crate::{
    harness::{Market, Order, REPORT, Service, refusal},
    verification::lab::{BOB, CAROL, DAVE, Folder},
};

impl Market {
    /// Bob, who is also a reviewer and an attester, buys. Returns the operation and its open run.
    async fn parked(&self, request_id: &str, revision: &str) -> (String, Value) {
        let id = self.acting_for(BOB).begin(Order::new(request_id).verified_by(revision)).await;
        let operation = self.operation_when(&id, |operation| !operation.pending_run_id.is_empty()).await;
        assert_eq!((operation.state(), &operation.setback), (OperationState::Finalizing, &None));
        let run = self.run(&operation.pending_run_id).await.unwrap();
        self.acting_for(CAROL).awaited(&run).await;
        (id, run)
    }
}

#[tokio::test]
async fn the_hold_covers_a_review_that_the_buyer_has_no_part_in() {
    let market = Market::open().await;
    let revision = market.publish(&Folder::new("reviewed").panel("3days")).await;
    let [bob, carol, dave] = [BOB, CAROL, DAVE].map(|user| market.acting_for(user));

    let (id, run) = market.parked("accepted", &revision).await;
    let remaining = market.hold(&id).await.unwrap().remaining.unwrap();
    assert!(Duration::try_from(remaining).unwrap() > Duration::from_hours(72));
    assert_eq!(carol.artifact(&run).await.unwrap(), REPORT.as_bytes());
    for outsider in [&bob, &**market] {
        refusal(outsider.artifact(&run).await, Code::PermissionDenied);
        refusal(outsider.withdraw(&run).await, Code::FailedPrecondition);
    }
    refusal(bob.respond(&run, Reject).await, Code::PermissionDenied);
    carol.respond(&run, Accept).await.unwrap();
    market.node(Service::Admission).restart().await;
    dave.respond(&run, Accept).await.unwrap();
    market.assert_paid(&market.ended(&id).await).await;
    assert_eq!(bob.process(&run).await.unwrap().responses.len(), 2);

    let (id, run) = market.parked("rejected", &revision).await;
    for reviewer in [carol, dave] {
        reviewer.respond(&run, Reject).await.unwrap();
    }
    market.assert_unpaid(&market.ended(&id).await, "verification", "refuted").await;
    assert_eq!(refusal(bob.process(&run).await, Code::PermissionDenied).reason, "UNPAID");
    market.cli("audit").await.succeeds();
}

#[tokio::test]
async fn an_attestation_decides_and_silence_blames_nobody() {
    let market = Market::open().await;
    let [bob, carol] = [BOB, CAROL].map(|user| market.acting_for(user));
    let (id, run) =
        market.parked("assayed", &market.publish(&Folder::new("assayed").assay(None, "1h")).await).await;
    refusal(bob.attest(&run, RunResult::Refuted, "").await, Code::PermissionDenied);
    carol.attest(&run, RunResult::Refuted, "what the output says").await.unwrap();
    market.assert_unpaid(&market.ended(&id).await, "verification", "refuted").await;
    refusal(bob.attested_document(&run).await, Code::PermissionDenied);
    assert!(!bob.again(&run).await.to_string().contains("what the output says"));

    let hasty = market.publish(&Folder::new("hasty").assay(None, "200ms")).await;
    let unheard = market.buy(Order::new("unheard").verified_by(&hasty)).await;
    market.assert_unpaid(&unheard, "verification_inconclusive", "inconclusive").await;
}

#[tokio::test]
async fn a_grants_issuer_cannot_review_what_its_holder_buys() {
    let market = Market::open().await;
    let revision = market.publish(&Folder::new("reviewed").panel("3days")).await;
    let [issuer, carol] = [BOB, CAROL].map(|user| market.acting_for(user));
    let token = issuer.issue(Order::new("g1").verified_by(&revision).grant(1)).await;
    let id = market.principal("holder", &["holder"]).await.begin(Order::new("r1").under(&[&token])).await;

    let operation = market.operation_when(&id, |operation| !operation.pending_run_id.is_empty()).await;
    let run = market.run(&operation.pending_run_id).await.unwrap();
    carol.awaited(&run).await;
    refusal(issuer.artifact(&run).await, Code::PermissionDenied);
    refusal(issuer.respond(&run, Reject).await, Code::PermissionDenied);
}
