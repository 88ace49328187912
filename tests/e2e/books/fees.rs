//! The platform's fee, from a seller's registration to a refund's receipt.

use futures::future::join_all;
use quittance_proto::{
    admission::v1::{RegisterSellerRequest, Seller},
    common::v1::{FeeRate, Rail},
};
use serde_json::json;
use tonic::Code;

use crate::{
    audit::{assert_fails, mismatch, reissue},
    harness::{Market, Order, REPORT, Reply, refusal},
};

/// What alice, bob and the platform have.
async fn shares(market: &Market) -> Vec<i64> {
    join_all(["alice", "bob", "fees:USD"].map(async |name| market.balance(name).await.0)).await
}

#[tokio::test]
async fn a_fee_is_frozen_at_admission_and_taken_from_the_realized_cost() {
    let market = Market::open().await;
    market.set_fee(1000, 5).await;
    market.seller.answer(Reply::json(REPORT).cost(89));
    market.seller.stall();
    let id = market.begin(Order::new("r1")).await;
    market.seller.called(1).await;
    market.set_fee(5000, 0).await;
    market.seller.proceed();

    let call = market.ended(&id).await;
    market.verified_receipt(&call).await;
    let fee = json!({"amount": 13, "basis_points": 1000, "fixed": 5});
    assert_eq!((&call.receipt()["metadata"]["quittance"]["fee"], call.ending().fee), (&fee, 13));
    assert_eq!(shares(&market).await, [911, 76, 13]);

    let prepaid = market.buy(Order::new("r2").unconstrained().rail(Rail::PrepaidFinal)).await;
    let denied = market.buy(mismatch("r3")).await;
    assert_eq!((prepaid.ending().fee, denied.ending().fee), (50, 0));
    assert_eq!(shares(&market).await, [811, 126, 63]);
    assert_fails(&market, &[]).await;

    reissue(&market, &call, |receipt| receipt.metadata.quittance.fee = None).await;
    assert_fails(&market, &[(&id, "FEE_DIFFERS")]).await;

    for (basis_points, fixed) in [(10_001, 0), (-1, 0), (0, -1)] {
        let seller = Seller { fee: Some(FeeRate { basis_points, fixed }), ..market.seller.listing("new") };
        let request = RegisterSellerRequest { seller: Some(seller), ..Default::default() };
        let refused = refusal(market.admission().register_seller(request).await, Code::InvalidArgument);
        assert_eq!(refused.metadata["field"], "seller.fee");
    }
}

#[tokio::test]
async fn refunds_return_the_whole_fee_between_them() {
    let market = Market::open().await;
    market.set_fee(1000, 5).await;
    let call = market.buy(Order::new("r1")).await;
    let refund = |options| format!("refund {} {options}", call.id());

    let first = market.ask(&refund("--amount 33")).await;
    assert_eq!(first["receipt"]["metadata"]["quittance"]["refund"]["fee_returned"], 4);
    assert_eq!(market.ask(&refund("--amount 33")).await["fee_returned"], 5);

    market.ask("account withdraw fees:USD 1").await;
    assert!(market.cli(&refund("")).await.exits(3).stdout.contains("deposit to `fees:CURRENCY`"));
    market.ask("account deposit fees:USD 1").await;
    let last = market.ask(&refund("")).await;
    assert_eq!((&last["refunded"], &last["fee_returned"]), (&json!(34), &json!(6)));
    assert_eq!(shares(&market).await, [1000, 0, 0]);
    assert_fails(&market, &[]).await;

    let last = market.ended(last["operation_id"].as_str().unwrap()).await;
    reissue(&market, &last, |it| it.metadata.quittance.refund.as_mut().unwrap().fee_returned = None).await;
    assert_fails(&market, &[(last.id(), "FEE_DIFFERS")]).await;
}
