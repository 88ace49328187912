//! Calls that wait for an approver.

use futures::future::join_all;
use quittance_proto::admission::v1::{
    DecideApprovalRequest, Decision, ListApprovalsRequest, OperationState::*,
};
use tonic::Code;

use super::{APPROVER, assert_refused, costly};
use crate::harness::{Market, Money, Order, Plan, Service, digest_of, refusal};

#[tokio::test]
async fn a_call_waits_with_no_money_held_until_someone_else_approves_it() {
    let market = Market::open().await;
    let token = market.issue(costly("g").grant(2)).await;
    let order = Order::new("r1").arguments(r#"{"pages": 3}"#).under(&[&token]);
    let id = market.begin(order.clone()).await;
    market.node(Service::Admission).kill();
    market.node(Service::Admission).restart().await;

    let approver = market.principal("finance", &["approver"]).await;
    let listed =
        approver.admission().list_approvals(ListApprovalsRequest::default()).await.unwrap().into_inner();
    let [proposal] = &listed.proposals[..] else { panic!("{listed:?}") };
    let waiting = proposal.operation.as_ref().unwrap();
    assert_eq!(
        (waiting.state(), waiting.price, &*proposal.arguments),
        (ApprovalRequired, 100, r#"{"pages":3}"#)
    );
    assert_eq!(
        (market.hold(&id).await, market.left(&token).await, market.seller.call_count()),
        (None, (2, 200), 0)
    );
    assert_eq!(
        refusal(market.decide(&id, Decision::Allow).await, Code::PermissionDenied).reason,
        "OWN_REQUEST"
    );

    let approved = approver.decide(&id, Decision::Allow).await.unwrap();
    let receipt = market.assert_ending(&market.buy(order).await, Completed, Money::Captured(100)).await;
    assert_eq!(receipt.metadata.quittance.approved_by.unwrap().as_str(), approved.approval.unwrap().user);
    assert_eq!(market.seller.calls()[0].arguments, r#"{"pages":3}"#);
}

#[tokio::test]
async fn a_price_at_the_threshold_needs_no_approval() {
    assert_eq!(Market::open().await.buy(costly("r1").price(99)).await.state(), Completed);
}

#[tokio::test]
async fn an_approval_is_for_one_call_with_those_arguments_and_that_price() {
    let market = Market::open().await;
    let (id, approver) = (market.begin(costly("r1")).await, market.acting_for(APPROVER));
    let decision = DecideApprovalRequest {
        operation_id: id.clone(),
        decision: Decision::Allow.into(),
        ..Default::default()
    };
    let others = [
        DecideApprovalRequest { price: Some(99), ..decision.clone() },
        DecideApprovalRequest { arguments_sha256: digest_of("[]").to_string(), ..decision },
    ];
    for other in others {
        assert_eq!(
            refusal(approver.admission().decide_approval(other).await, Code::FailedPrecondition).reason,
            "OTHER_PROPOSAL"
        );
    }
    refusal(market.invoke(costly("r1").arguments("[]")).await, Code::AlreadyExists);

    join_all((0..8).map(|_| market.approve(&id))).await;
    assert_eq!((market.ended(&id).await.state(), market.seller.call_count()), (Completed, 1));
    assert_eq!(
        refusal(approver.decide(&id, Decision::Deny).await, Code::FailedPrecondition).reason,
        "ALREADY_DECIDED"
    );
    assert_eq!(market.operation(&market.begin(costly("r2")).await).await.state(), ApprovalRequired);
}

#[tokio::test]
async fn a_call_that_is_rejected_cancelled_or_left_to_expire_never_reaches_payments() {
    let (market, hasty) = futures::join!(
        Market::open(),
        Market::planned(Plan::default().setting(r#"approval_timeout = "200ms""#))
    );
    let (rejected, cancelled) = (market.begin(costly("r1")).await, market.begin(costly("r2")).await);
    market.acting_for(APPROVER).decide(&rejected, Decision::Deny).await.unwrap();
    market.cancel(&cancelled).await.unwrap();
    let expired = hasty.begin(costly("r3")).await;

    let endings = [
        (&market, &rejected, "approval", "rejected"),
        (&market, &cancelled, "cancelled", "cancelled"),
        (&hasty, &expired, "approval", "in time"),
    ];
    for (market, id, guard, cause) in endings {
        let purchase = market.ended(id).await;
        assert_refused(&purchase.operation, guard, cause);
        market.assert_ending(&purchase, CompensatedBeforeDispatch, Money::Untouched).await;
        refusal(market.acting_for(APPROVER).decide(id, Decision::Allow).await, Code::FailedPrecondition);
        assert_eq!((market.hold(id).await, market.seller.call_count()), (None, 0));
    }
}

#[tokio::test]
async fn an_approval_cannot_outrun_a_cap_or_a_revocation() {
    let market = Market::open().await;
    let token = market.issue(costly("g").grant(1)).await;
    let ids = join_all(["r1", "r2", "r3"].map(|id| market.begin(Order::new(id).under(&[&token])))).await;

    market.approve(&ids[0]).await;
    market.approve(&ids[1]).await;
    market.revoke_grant(&token).await;
    market.approve(&ids[2]).await;
    assert_eq!(market.ended(&ids[0]).await.state(), Completed);
    assert_refused(&market.ended(&ids[1]).await.operation, "budget", "no invocation left");
    assert_refused(&market.ended(&ids[2]).await.operation, "grant", "revoked");
}

#[tokio::test]
async fn an_approver_sees_only_calls_that_asked_for_one_a_page_at_a_time() {
    let market = Market::open().await;
    let (plain, large) = (market.buy(Order::new("plain")).await, format!("{:?}", "x".repeat(900_000)));
    refusal(market.acting_for(APPROVER).decide(plain.id(), Decision::Allow).await, Code::NotFound);
    let mut ids = join_all(["a", "b", "c", "d"].map(|id| market.begin(costly(id).arguments(&large)))).await;

    let first =
        market.admission().list_approvals(ListApprovalsRequest::default()).await.unwrap().into_inner();
    let request = ListApprovalsRequest { page_token: first.next_page_token, page_size: 0 };
    let second = market.admission().list_approvals(request).await.unwrap().into_inner();
    assert_eq!((first.proposals.len(), &*second.next_page_token), (3, ""));
    let listed =
        first.proposals.into_iter().chain(second.proposals).map(|it| it.operation.unwrap().operation_id);
    ids.sort();
    assert_eq!(Vec::from_iter(listed.rev()), ids);
}
