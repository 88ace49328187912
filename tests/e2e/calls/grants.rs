//! Grants: what they allow, and their caps.

use quittance_formats::grant::Chain;
use quittance_proto::{
    admission::v1::{IssueGrantRequest, OperationState::*},
    payments::v1::DepositRequest,
};
use tonic::Code;

use crate::harness::{Market, Money, Order, REPORT, Reply, refusal};

#[tokio::test]
async fn a_mismatch_spends_an_invocation_and_no_budget() {
    let market = Market::open().await;
    let token = market.issue(Order::new("g1").grant(2)).await;
    let call = async |id| market.buy(Order::new(id).under(&[&token])).await;

    market.seller.answer(Reply::json("0"));
    let receipt = market.assert_ending(&call("r1").await, DeniedAfterDelivery, Money::Released).await;
    assert_eq!(receipt.capability_id, Chain::decode(&token).unwrap().leaf().id().to_string());
    let budget = receipt.metadata.financial;
    assert_eq!((budget.budget_remaining.units(), budget.budget_total.units()), (200, 200));

    market.seller.answer(Reply::json(REPORT));
    market.assert_ending(&call("r2").await, Completed, Money::Captured(100)).await;
    market.assert_ending(&call("r3").await, CompensatedBeforeDispatch, Money::Untouched).await;
    assert_eq!(market.seller.call_count(), 2);
}

#[tokio::test]
async fn every_ending_after_dispatch_spends_its_invocation() {
    let market = Market::open().await;
    let token = market.issue(Order::new("g1").grant(2)).await;
    let steps = [
        (Reply::json(REPORT).status(500), NotAcceptedAfterDispatchCommit),
        (Reply::json(REPORT).then_cut(), OutcomeUnknownAfterDispatch),
        (Reply::json(REPORT), CompensatedBeforeDispatch),
    ];
    for (index, (reply, state)) in steps.into_iter().enumerate() {
        market.seller.answer(reply);
        assert_eq!(market.buy(Order::new(index).under(&[&token])).await.state(), state);
    }
}

#[tokio::test]
async fn a_refusal_before_dispatch_returns_its_invocation_and_budget() {
    let market = Market::open().await;
    let token = market.issue(Order::new("g1").price(1500).grant(1)).await;
    let too_poor = market.buy(Order::new("r1").under(&[&token])).await;
    market.assert_ending(&too_poor, CompensatedBeforeDispatch, Money::Untouched).await;

    let deposit = DepositRequest {
        request_id: "d2".into(),
        account_id: "alice".into(),
        amount: 500,
        ..Default::default()
    };
    market.payments().deposit(deposit).await.unwrap();
    market
        .assert_ending(&market.buy(Order::new("r2").under(&[&token])).await, Completed, Money::Captured(1500))
        .await;
}

#[tokio::test]
async fn the_total_cap_counts_what_was_charged() {
    let market = Market::open().await;
    let token = market.issue(IssueGrantRequest { max_total: Some(200), ..Order::new("g1").grant(10) }).await;
    market.seller.answer(Reply::json(REPORT).cost(50));
    for remaining in [150, 100, 50] {
        let purchase = market.buy(Order::new(remaining).under(&[&token])).await;
        let receipt = market.assert_ending(&purchase, Completed, Money::Captured(50)).await;
        assert_eq!(receipt.metadata.financial.budget_remaining.units(), remaining);
    }
    let over = market.buy(Order::new("over").under(&[&token])).await;
    market.assert_ending(&over, CompensatedBeforeDispatch, Money::Untouched).await;
}

#[tokio::test]
async fn issuing_a_grant_again_gives_no_new_budget_even_under_a_new_key() {
    let market = Market::open().await;
    let request = Order::new("g1").grant(1);
    let first = market.issue(request.clone()).await;
    assert_eq!(market.issue(request.clone()).await, first);
    market.rotate_key().await;
    let second = market.issue(request).await;
    assert_ne!(second, first);

    assert_eq!(market.buy(Order::new("r1").under(&[&first])).await.state(), Completed);
    assert_eq!(market.buy(Order::new("r2").under(&[&second])).await.state(), CompensatedBeforeDispatch);
}

#[tokio::test]
async fn the_first_grant_for_the_seller_and_tool_is_used() {
    let market = Market::open().await;
    let other_tool = market.issue(Order::new("g1").tool("search").price(1).grant(1)).await;
    let dear = market.issue(Order::new("g2").price(300).grant(1)).await;
    let cheap = market.issue(Order::new("g3").price(200).grant(1)).await;

    assert!(market.invoke(Order::new("r0").under(&[&other_tool])).await.is_err());
    let purchase = market.buy(Order::new("r1").under(&[&other_tool, &dear, &cheap])).await;
    let receipt = market.assert_ending(&purchase, Completed, Money::Captured(300)).await;
    assert_eq!((receipt.metadata.financial.grant_index, market.seller.call_count()), (1, 1));
}

#[tokio::test]
async fn a_token_that_we_did_not_sign_for_this_tenant_buys_nothing() {
    let (market, elsewhere) = futures::join!(Market::open(), Market::open());
    let genuine = market.issue(Order::new("g1").grant(1)).await;
    let foreign = elsewhere.issue(Order::new("g1").grant(1)).await;
    for token in ["qg1.e30", &genuine[..genuine.len() - 4]] {
        refusal(market.invoke(Order::new("r1").under(&[token])).await, Code::InvalidArgument);
    }
    refusal(market.invoke(Order::new("r1").under(&[&foreign])).await, Code::PermissionDenied);

    let rival = market.principal_of("rival", "rival", &["backend", "operator"]).await;
    rival.open_account("alice", 1000).await;
    rival.open_account("bob", 0).await;
    rival.register(market.seller.listing("acme")).await;
    refusal(rival.invoke(Order::new("r1").under(&[&genuine])).await, Code::PermissionDenied);
    assert_eq!(market.seller.call_count(), 0);
}
