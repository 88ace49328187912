//! Limits of size and nesting: what is at one passes, and what is past one is refused by name.

use futures::future::join_all;
use quittance_formats::Digest;
use quittance_proto::admission::v1::OperationState::*;
use tonic::Code;

use super::{both_protocols, sellers::gzip};
use crate::harness::{Market, Money, Order, Plan, Reply, Seller, refusal};

const MIB: usize = 1 << 20;

/// A JSON string of exactly `size` bytes.
fn text_of(size: usize) -> String {
    format!("\"{}\"", "x".repeat(size - 2))
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[tokio::test]
async fn thirty_two_outputs_at_the_limit_are_allowed_and_one_a_byte_over_fails_alone() {
    let market = Market::open().await;
    let output = text_of(16 * MIB);
    let (digest, at_limit, over) =
        (Digest::of(&output), Reply::json(output), Reply::json(text_of(16 * MIB + 1)));
    market.seller.script(move |call| if call.tool == "over" { over.clone() } else { at_limit.clone() });

    let neighbours = join_all((0..32).map(async |index| {
        let purchase = market.buy(Order::new(index).price(1).expecting(digest)).await;
        (purchase.state(), purchase.output.map(|output| output.len()))
    }));
    let (neighbours, over) =
        futures::join!(neighbours, market.buy(Order::new("over").tool("over").unconstrained()));

    assert_eq!(neighbours, [(Completed, Some(16 * MIB)); 32]);
    market.assert_ending(&over, DeniedAfterDelivery, Money::Released).await;
    assert!(over.ending().reason.contains("16777216"), "{}", over.ending().reason);
}

#[tokio::test]
async fn an_output_is_cut_off_at_the_limit_however_it_is_sent() {
    let plan = || Plan::default().setting("max_output_bytes = 50000");
    let (http, grpc) = futures::join!(Market::planned(plan()), Market::new(plan(), Seller::grpc()));
    let grows_when_canonical = format!("[{}0]", "1e20,".repeat(5000));
    let cases = [
        (&http, Reply::chunks([" ".repeat(1000)]).for_ever()),
        (&http, Reply::json(gzip(text_of(MIB))).header("content-encoding", "gzip")),
        (&http, Reply::json(&grows_when_canonical)),
        (&grpc, Reply::json(text_of(50_001))),
        (&grpc, Reply::json(text_of(5 * MIB))),
        (&grpc, Reply::chunks([text_of(1000)]).for_ever()),
    ];
    for (index, (market, reply)) in cases.into_iter().enumerate() {
        market.seller.answer(reply);
        let purchase = market.buy(Order::new(index).unconstrained()).await;
        market.assert_ending(&purchase, DeniedAfterDelivery, Money::Released).await;
        assert!(purchase.ending().reason.contains("50000"), "{index}: {}", purchase.ending().reason);
    }
}

#[tokio::test]
async fn a_grpc_seller_can_deliver_up_to_the_limit() {
    let market = Market::new(Plan::default(), Seller::grpc()).await;
    let output = text_of(16 * MIB);
    market.seller.answer(Reply::json(&output));
    let purchase = market.buy(Order::new("r1").expecting(Digest::of(&output))).await;
    market.assert_ending(&purchase, Completed, Money::Captured(100)).await;
}

#[tokio::test]
async fn arguments_stop_at_their_limit() {
    for market in both_protocols().await {
        assert_eq!(market.buy(Order::new("r1").arguments(text_of(MIB))).await.state(), Completed);
        let refused =
            refusal(market.invoke(Order::new("r2").arguments(text_of(MIB + 1))).await, Code::InvalidArgument);
        assert!(refused.message.contains("1048576"), "{refused:?}");
        let refused =
            refusal(market.invoke(Order::new("r3").arguments(text_of(8 * MIB))).await, Code::InvalidArgument);
        assert!(refused.message.contains("limit"), "{refused:?}");
        assert_eq!(market.seller.call_count(), 1);
    }
}

#[tokio::test]
async fn nesting_stops_at_its_limit_in_both_directions() {
    for (plan, limit) in [(Plan::default(), 128), (Plan::default().setting("max_depth = 1024"), 1024)] {
        let market = Market::planned(plan).await;
        let order = |id| Order::new(id).unconstrained();
        market.seller.answer(Reply::json(nested(limit)));
        assert_eq!(market.buy(order("r1").arguments(nested(limit))).await.output, Some(nested(limit)));

        let refused =
            refusal(market.invoke(order("r2").arguments(nested(limit + 1))).await, Code::InvalidArgument);
        assert!(refused.message.contains(&format!("limit of {limit}")), "{refused:?}");
        market.seller.answer(Reply::json("[".repeat(MIB)));
        let too_deep = market.buy(order("r3")).await;
        market.assert_ending(&too_deep, DeniedAfterDelivery, Money::Released).await;
        assert!(too_deep.ending().reason.contains(&limit.to_string()), "{}", too_deep.ending().reason);
    }
}
