//! Updating, pausing and removing a seller while its calls are under way.

use std::time::Duration;

use quittance_proto::{
    admission::v1::{self as admission, OperationState::*},
    convert,
};
use serde_json::json;
use tonic::Code;

use super::with_header;
use crate::{
    contract::{costly, refund_of},
    harness::{Market, Money, Order, Service, refusal},
};

impl Market {
    /// One call that its seller is working on, and one that waits for an approver.
    async fn two_open_calls(&self) -> [String; 2] {
        self.seller.stall();
        let open = [self.begin(Order::new("working")).await, self.begin(costly("waiting")).await];
        self.seller.called(1).await;
        open
    }

    async fn assert_both_are_paid(&self, open: [String; 2]) {
        self.seller.proceed();
        self.approve(&open[1]).await;
        for id in open {
            self.assert_ending(&self.ended(&id).await, Completed, Money::Captured(100)).await;
        }
        assert_eq!(self.balance("bob").await, (200, 0));
    }
}

#[tokio::test]
async fn an_update_changes_what_it_names_for_new_calls_only() {
    let market = Market::open().await;
    market.open_account("carol", 0).await;
    market.cli("seller update acme --timeout 50s --idempotent").await.succeeds();
    let open = market.two_open_calls().await;

    let updated =
        market.cli("seller update acme --payee carol --remove /pages --json").await.succeeds().json();
    assert_eq!((&updated["timeout"], &updated["idempotent"]), (&json!("50s"), &json!(true)));
    market.assert_both_are_paid(open).await;
    let edited = market.buy(Order::new("after").unconstrained()).await;
    assert_eq!(
        (edited.output.unwrap(), market.balance("carol").await),
        (r#"{"title":"Quarterly report"}"#.into(), (100, 0))
    );

    let edits = async |options: &str| {
        let seller = market.cli(&format!("seller update acme {options} --json")).await.succeeds().json();
        Vec::from_iter(seller["transforms"].as_array().unwrap().iter().map(|it| it["pointer"].clone()))
    };
    assert_eq!(edits("--redact /title").await, ["/title", "/pages"]);
    assert_eq!(edits("--remove /draft").await, ["/title", "/draft"]);

    let cleared =
        market.cli("seller update acme --clear transforms --clear idempotent --json").await.succeeds().json();
    assert_eq!((&cleared["transforms"], &cleared["idempotent"]), (&json!([]), &json!(false)));
    let mistakes = [
        ("acme", "give a setting"),
        ("acme --clear colour", "one or more of url, "),
        ("acme --clear url", "http://"),
        ("acme --timeout 1s --clear timeout", "both given and cleared"),
        ("acme --fee-bps 1 --clear fee", "both given and cleared"),
        ("acme --mcp http://127.0.0.1:1 --delivery-window 1h", "not MCP"),
        ("acme --payee nobody", "has no account"),
        ("acme --mcp-text-is-json", "must be MCP"),
        ("nobody --idempotent", "no seller `nobody`"),
    ];
    for (options, cause) in mistakes {
        let refused = market.cli(&format!("seller update {options}")).await.exits(1);
        assert!(refused.stderr.contains(cause), "{refused:?}");
    }
    assert_eq!(market.cli("seller show acme --json").await.json(), cleared);
}

#[tokio::test]
async fn concurrent_updates_of_different_fields_all_take_effect() {
    let market = Market::open().await;
    let timeout = Some(convert::duration(Duration::from_secs(7)));
    let signing_secrets = vec![format!("whsec_{}", "A".repeat(32))];
    let wanted = admission::Seller { timeout, idempotent: true, signing_secrets, ..Default::default() };
    let wanted = with_header("X-Key", "key", wanted);
    let update = async |field| market.update_acme(&[field], wanted.clone()).await.unwrap();
    futures::future::join_all(["timeout", "idempotent", "headers", "signing_secrets"].map(update)).await;

    let seller = update("paused").await;
    assert_eq!((seller.timeout, seller.idempotent, seller.signed), (timeout, true, true));
    assert_eq!(seller.header_names, ["x-key"]);
    refusal(market.update_acme(&[], wanted.clone()).await, Code::InvalidArgument);
}

#[tokio::test]
async fn a_paused_seller_finishes_its_open_calls_and_takes_no_new_one() {
    let market = Market::open().await;
    market.register(market.seller.listing("other")).await;
    let open = market.two_open_calls().await;
    market.cli("seller pause acme").await.succeeds();
    market.register(market.seller.listing("acme")).await;

    assert_eq!(refusal(market.invoke(Order::new("new")).await, Code::Unavailable).reason, "SELLER_PAUSED");
    market.assert_both_are_paid(open).await;
    for order in [Order::new("working"), Order::new("elsewhere").seller("other")] {
        assert_eq!(market.buy(order).await.state(), Completed);
    }
    market.cli("seller resume acme").await.succeeds();
    assert_eq!(market.buy(Order::new("new")).await.state(), Completed);
}

#[tokio::test]
async fn a_removed_seller_finishes_its_open_calls_and_its_past_ones_are_replayed_and_refunded() {
    let market = Market::open().await;
    market.register(with_header("X-Key", "key", market.seller.listing("acme"))).await;
    let open = market.two_open_calls().await;
    market.cli("seller remove acme").await.succeeds();
    assert_eq!(market.cli("seller list --json").await.succeeds().json()["sellers"], json!([]));
    market.assert_both_are_paid(open).await;
    assert_eq!(market.seller.calls()[1].header("x-key"), "key");

    let first = market.buy(Order::new("working")).await;
    assert_eq!(refusal(market.invoke(Order::new("new")).await, Code::NotFound).reason, "SELLER_NOT_FOUND");
    market.node(Service::Admission).restart().await;
    assert_eq!(market.buy(Order::new("working")).await, first);
    assert_eq!(
        market.refund(refund_of(&first, "back", None)).await.unwrap().state(),
        EconomicMutationApplied
    );
    market.cli("audit").await.succeeds();

    market.register(market.seller.listing("acme")).await;
    market.buy(Order::new("new")).await;
    assert_eq!(market.seller.calls()[2].header("x-key"), "", "a namesake inherits nothing");
}
