//! An operator's transforms run before the hash.

use quittance_proto::admission::v1::{self as admission, OperationState::*, Transform, transform::Edit};

use super::both_protocols;
use crate::harness::{Market, Money, Order, Plan, Reply, Seller, digest_of};

const SENT: &str = r#"{"meta":{"key":"k-123","time":1700000000},"rows":[1,2]}"#;
const TRANSFORMED: &str = r#"{"meta":{"key":"[redacted]"},"rows":[1,2]}"#;

async fn configure_transforms(market: &Market) {
    let edits =
        [Edit::Remove("/meta/time".into()), Edit::Redact("/meta/key".into()), Edit::Redact("/absent".into())];
    let transforms = edits.map(|edit| Transform { edit: Some(edit) }).into();
    market.register(admission::Seller { transforms, ..market.seller.listing("acme") }).await;
}

#[tokio::test]
async fn the_digest_is_compared_with_the_transformed_output() {
    for market in both_protocols().await {
        configure_transforms(&market).await;
        market.seller.answer(Reply::json(SENT));

        let purchase = market.buy(Order::new("r1").expecting(digest_of(TRANSFORMED))).await;
        market.assert_ending(&purchase, Completed, Money::Captured(100)).await;
        assert_eq!(purchase.output.unwrap(), TRANSFORMED);

        let as_sent = market.buy(Order::new("r2").expecting(digest_of(SENT))).await;
        let receipt = market.assert_ending(&as_sent, DeniedAfterDelivery, Money::Released).await;
        assert_eq!(receipt.metadata.delivery_contract.unwrap().observed_digest, digest_of(TRANSFORMED));
    }
}

#[tokio::test]
async fn a_stream_does_not_get_around_a_redaction() {
    let market = Market::new(Plan::default(), Seller::grpc()).await;
    configure_transforms(&market).await;
    market.seller.answer(Reply::chunks([SENT, SENT]));
    let purchase = market.buy(Order::new("r1").unconstrained()).await;
    assert_eq!(purchase.output.unwrap(), format!("[{TRANSFORMED},{TRANSFORMED}]"));
}
