//! Every state, reached by something that a user does.

use std::collections::BTreeSet;

use quittance_formats::State::{self, *};
use strum::VariantArray;

use super::{costly, refund_of};
use crate::harness::{Market, Order, REPORT, Reply};

#[tokio::test]
async fn each_of_the_18_states_is_reached_through_the_public_api() {
    let market = Market::open().await;
    market.seller.script(|call| match call.tool.as_str() {
        "wrong" => Reply::json("[]"),
        "broken" => Reply::json(REPORT).status(500),
        "cut" => Reply::json(REPORT).then_cut(),
        _ => Reply::json(REPORT),
    });
    let call = async |tool| market.buy(Order::new(tool).tool(tool)).await;
    let paid = call("report").await;
    let refund = async |id| market.refund(refund_of(&paid, id, None)).await.unwrap();
    let approved = market.begin(costly("approved")).await;
    market.approve(&approved).await;

    let admitted = |rest: &[State]| [&[Prepared, BrokerAttemptRegistered], rest].concat();
    let dispatched = |rest: &[State]| {
        admitted(&[&[BudgetAuthorized, ReadyToDispatch, CapturePending, DispatchCommitted], rest].concat())
    };
    let after_approval = [
        ApprovalRequired,
        BudgetAuthorized,
        ApprovalReserved,
        ReadyToDispatch,
        CapturePending,
        DispatchCommitted,
        Finalizing,
        Completed,
    ];
    let journeys = [
        (paid.clone(), dispatched(&[Finalizing, Completed])),
        (call("wrong").await, dispatched(&[Finalizing, DeniedAfterDelivery])),
        (call("broken").await, dispatched(&[NotAcceptedAfterDispatchCommit])),
        (call("cut").await, dispatched(&[OutcomeUnknownAfterDispatch])),
        (
            market.buy(Order::new("poor").price(5000)).await,
            admitted(&[BudgetAuthorized, CompensatedBeforeDispatch]),
        ),
        (market.ended(&approved).await, admitted(&after_approval)),
        (refund("first").await, vec![Prepared, MutationReady, MutationSubmitted, EconomicMutationApplied]),
        (
            refund("second").await,
            vec![Prepared, MutationReady, MutationSubmitted, EconomicMutationNotApplied],
        ),
    ];

    let mut reached = BTreeSet::new();
    for (purchase, expected) in journeys {
        let history = Vec::from_iter(purchase.operation.history.iter().map(|it| it.state().known().unwrap()));
        assert_eq!(history, expected);
        assert_eq!(Some(&market.verified_receipt(&purchase).await.metadata.quittance.state), history.last());
        reached.extend(history);
    }
    assert_eq!(Vec::from_iter(reached), State::VARIANTS);
    market.cli("audit").await.succeeds();
}
