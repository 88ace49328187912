//! When our own checking fails, nothing is captured and the seller is not blamed.

use std::collections::HashSet;

use axum::{Router, routing::post};
use quittance_formats::{Digest, OperationId, RunId};
use quittance_proto::{
    admission::v1::OperationState::*,
    verification::v1::{
        CheckItem, CheckRequest, CheckResponse, CheckResult, RunResult, Verdict, check_result,
    },
};
use tonic::{Request, Response, server::Grpc, transport::Server};

use super::apart;
use crate::harness::{Market, Money, Order, REPORT, Reply, Service, digest_of};

/// The output is the verdict's number and whether to misreport its digest, as in `[3,false]`.
fn dictated_verdict(item: CheckItem) -> CheckResult {
    let (result, misreports): (i32, bool) = serde_json::from_slice(&item.output).unwrap();
    let run_id: RunId = item.operation_id.parse::<OperationId>().unwrap().derive();
    let observed = if misreports { Digest::of("other bytes") } else { Digest::of(&item.output) };
    let verdict =
        Verdict { run_id: run_id.to_string(), result, observed_digest: observed.to_string(), score: None };
    CheckResult { result: Some(check_result::Result::Verdict(verdict)) }
}

async fn check(request: axum::extract::Request) -> impl axum::response::IntoResponse {
    let answer = tower::service_fn(async |request: Request<CheckRequest>| {
        let results = request.into_inner().items.into_iter().map(dictated_verdict).collect();
        Ok(Response::new(CheckResponse { results }))
    });
    Grpc::new(tonic_prost::ProstCodec::default()).unary(answer, request).await
}

#[tokio::test]
async fn only_a_passing_verdict_on_the_same_bytes_is_paid() {
    let market = Market::planned(apart()).await;
    let verification = market.node(Service::Verification);
    verification.kill();
    let stand_in = Router::new().route("/quittance.verification.v1.VerificationService/Check", post(check));
    tokio::spawn(Server::builder().serve(verification.address(), stand_in));
    market.seller.script(|call| Reply::json(&call.arguments));
    let buy = async |result: RunResult, misreports: bool| {
        let output = format!("[{},{misreports}]", i32::from(result));
        market.buy(Order::new(&output).arguments(&output).expecting(digest_of(&output))).await
    };

    market.assert_ending(&buy(RunResult::Verified, false).await, Completed, Money::Captured(100)).await;
    let mut guards = HashSet::from(["delivery_contract".to_owned()]);
    for (result, misreports) in
        [(RunResult::Verified, true), (RunResult::Inconclusive, false), (RunResult::Error, false)]
    {
        let purchase = buy(result, misreports).await;
        market.assert_ending(&purchase, DeniedAfterDelivery, Money::Released).await;
        assert!(guards.insert(purchase.ending().guard.clone()), "{result:?} has no guard of its own");
    }
}

#[tokio::test]
async fn a_passing_verdict_on_a_wrong_output_is_not_believed() {
    let market = Market::planned(apart()).await;
    market.seller.answer(Reply::json("\"wrong\""));
    market.seller.stall();
    let id = market.begin(Order::new("r1")).await;
    // Check repeats its first verdict, which this makes a pass.
    let item = CheckItem {
        tenant: market.tenant(),
        operation_id: id.clone(),
        expected_digest: digest_of(REPORT).to_string(),
        output: REPORT.into(),
        requested_by: market.operation(&id).await.requested_by,
        ..Default::default()
    };
    market.as_admission().verification().check(CheckRequest { items: vec![item] }).await.unwrap();

    market.seller.proceed();
    market.assert_ending(&market.ended(&id).await, DeniedAfterDelivery, Money::Released).await;
}
