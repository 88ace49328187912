//! One call of each kind, for the fake and for Stripe's test mode alike.

use quittance_proto::{
    admission::v1::{OperationState::*, RefundRequest},
    payments::v1::{Card, GetHoldRequest, SetCardRequest},
};

use crate::harness::{Client, Market, Order, REPORT, Reply};

pub async fn set_card(client: &Client, account: &str, customer: &str, payment_method: &str) {
    let card = Some(Card { customer: customer.into(), payment_method: payment_method.into() });
    client.payments().set_card(SetCardRequest { account_id: account.into(), card }).await.unwrap();
}

pub async fn intent_of(client: &Client, operation: &str) -> String {
    let hold = client.payments().get_hold(GetHoldRequest { hold_id: operation.into() }).await.unwrap();
    hold.into_inner().hold.unwrap().card_payment.unwrap().payment_intent
}

/// Returns the intent that was captured for 650 and refunded 200, and then three that were cancelled.
pub async fn tour(market: &Market, customer: &str, [good, declined, challenged]: [&str; 3]) -> Vec<String> {
    let mut intents = Vec::new();
    market.seller.answer(Reply::json(REPORT).cost(650));
    let calls = [
        (good, Order::new("paid"), Completed, ""),
        (good, Order::new("wrong").expecting("0".repeat(64)), DeniedAfterDelivery, "digest"),
        (declined, Order::new("declined"), CompensatedBeforeDispatch, "declined"),
        (challenged, Order::new("challenged"), CompensatedBeforeDispatch, "authenticate"),
    ];
    for (card, order, state, reason) in calls {
        set_card(market, "alice", customer, card).await;
        let purchase = market.buy(order.price(900)).await;
        assert!(purchase.state() == state && purchase.ending().reason.contains(reason), "{purchase:#?}");
        intents.push(intent_of(market, purchase.id()).await);
        if state == Completed {
            let refund = RefundRequest {
                request_id: "refund".into(),
                operation_id: purchase.id().into(),
                amount: Some(200),
                ..Default::default()
            };
            let refund = market.admission().refund(refund).await.unwrap().into_inner().operation.unwrap();
            assert_eq!(refund.state(), EconomicMutationApplied, "{refund:#?}");
        }
    }
    assert_eq!(market.balance("alice").await, (1000, 0));
    assert_eq!(market.balance("bob").await, (450, 0));
    assert_eq!(market.balance("clearing:stripe:USD").await, (-450, 0));
    market.cli("audit").await.succeeds();
    intents
}
