//! Cards that stay held while a slow seller works.

use std::time::Duration;

use quittance_proto::admission::v1::{DeliverRequest, OperationState::*, deliver_request::Answer};
use serde_json::{Value, json};

use super::Shop;
use crate::{
    books::boundary,
    harness::{Order, REPORT, Reply, until},
};

const DAY: Duration = Duration::from_hours(24);

impl Shop {
    async fn with_window(window: Duration) -> Self {
        let shop = Self::open().await;
        shop.register(shop.seller.slow_listing("acme", window)).await;
        shop.seller.answer(Reply::accepted());
        shop
    }

    /// Answers the seller's first call, and does not wait for the ending.
    async fn deliver_first(&self, output: &str, cost: i64) {
        let request = DeliverRequest {
            delivery_token: self.seller.calls()[0].delivery_token(),
            answer: Some(Answer::Output(output.into())),
            cost: Some(cost),
            wait: Some(Default::default()),
        };
        self.admission().deliver(request).await.unwrap();
    }

    /// The deposits, spending, earnings, fees and closing balance of each account that has had a card's money.
    async fn books(&self, from: &str) -> Value {
        let to = boundary().await;
        let books = self.cli(&format!("books --from {from} --to {to} --json")).await.succeeds().json();
        let columns = ["account_id", "deposits", "spent", "earned", "fees", "closing"];
        let rows =
            books["accounts"].as_array().unwrap().iter().filter(|it| it["account_id"] != "clearing:USD");
        rows.map(|row| Value::from_iter(columns.map(|name| row[name].clone()))).collect()
    }
}

#[tokio::test]
async fn a_late_delivery_captures_the_card_and_the_books_show_each_stage() {
    let shop = Shop::with_window(DAY).await;
    shop.cli("seller update acme --fee-bps 1000").await.succeeds();
    shop.cli("seller update acme --fee-fixed 1").await.succeeds();
    let start = boundary().await.to_string();
    let id = shop.begin(Order::new("r1").price(900)).await;
    shop.seller.called(1).await;
    let held = shop.books(&start).await;
    assert_eq!(held[0], json!(["alice", 900, 0, 0, 0, 1900]));

    shop.deliver_first(REPORT, 7).await;
    assert_eq!(shop.ended(&id).await.state(), Completed);
    assert_eq!(shop.at_stripe(&id), [("succeeded", 50)]);
    let paid = json!([
        ["alice", 50, -50, 0, 0, 1000],
        ["bob", 0, 0, 50, -6, 44],
        ["clearing:stripe:USD", -50, 0, 0, 0, -50],
        ["fees:USD", 0, 0, 0, 6, 6],
    ]);
    assert_eq!(shop.books(&start).await, paid);
    shop.assert_books_agree().await;
}

#[tokio::test]
async fn a_window_that_outlasts_any_authorization_ends_the_call_before_dispatch() {
    let shop = Shop::with_window(8 * DAY).await;
    let purchase = shop.buy(Order::new("r1")).await;
    assert!(purchase.ending().reason.contains("would expire before"), "{purchase:?}");
    assert_eq!((purchase.state(), shop.seller.call_count()), (CompensatedBeforeDispatch, 0));
    shop.assert_books_agree().await;
}

#[tokio::test]
async fn a_capture_by_hand_does_not_turn_a_refuted_output_into_an_allowed_one() {
    let shop = Shop::with_window(DAY).await;
    std::fs::write(shop.folder().join("schema.json"), r#"{"type":"string"}"#).unwrap();
    let call = "call acme report --payer alice --price 100 --schema schema.json --request-id r1 --json";
    let operate = async {
        shop.seller.called(1).await;
        let id = {
            let intent = &mut shop.stripe.office().stripe.intents[0];
            (intent.status, intent.received) = ("succeeded", 100);
            intent.operation.clone()
        };
        shop.deliver_first(REPORT, 100).await;
        until("it is stuck", async || shop.status().await.stuck_operations == 1).await;
        shop.cli(&format!("operation resolve {id}")).await;
        shop.ended(&id).await
    };
    let (_, purchase) = tokio::join!(shop.cli(call), operate);
    assert_eq!((&purchase.output, purchase.ending().charged), (&None, 100));
    assert_eq!(purchase.receipt()["decision"]["verdict"], "incomplete");

    let refund = shop.refund("back", purchase.id(), None).await;
    assert_eq!((refund.state(), shop.stripe.office().stripe.takings()), (EconomicMutationApplied, 0));
}
