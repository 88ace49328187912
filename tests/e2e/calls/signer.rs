//! The signer signs receipts and grants, and nothing else.

use std::os::unix::fs::PermissionsExt;

use quittance_proto::signer::v1::{SignItem, SignRequest, sign_item::Document, sign_result};
use serde_json::{Value, json};

use crate::harness::{Deployment, Market, Order};

/// Asks for a signature as admission would. A refusal gives its reason.
pub(super) async fn sign(deployment: &Deployment, document: Document) -> Result<String, String> {
    let items =
        vec![SignItem { tenant: deployment.tenant(), document: Some(document), ..Default::default() }];
    let answer = deployment.as_admission().signer().sign(SignRequest { items }).await.unwrap();
    match answer.into_inner().results.remove(0).result.unwrap() {
        sign_result::Result::Signed(signed) => Ok(signed),
        sign_result::Result::Error(error) => Err(error.reason),
    }
}

#[tokio::test]
async fn only_a_well_formed_document_of_the_named_tenant_is_signed() {
    let market = Market::open().await;
    let purchase = market.buy(Order::new("r1")).await;
    let mut body = purchase.receipt();
    body.as_object_mut().unwrap().retain(|key, _| !["id", "kernel_key", "signature"].contains(&key.as_str()));
    let with = |key: &str, value: Value| {
        let mut changed = body.clone();
        changed[key] = value;
        Document::Receipt(changed.to_string())
    };

    assert_eq!(sign(&market, Document::Receipt(body.to_string())).await.unwrap(), purchase.ending().receipt);
    let refused = [
        (Document::Receipt("any bytes".into()), "MALFORMED_DOCUMENT"),
        (Document::Grant(body.to_string()), "MALFORMED_DOCUMENT"),
        (with("note", json!("extra")), "MALFORMED_DOCUMENT"),
        (with("tenant_id", json!("another")), "WRONG_TENANT"),
    ];
    for (document, reason) in refused {
        assert_eq!(sign(&market, document).await, Err(reason.into()));
    }
}

#[tokio::test]
async fn keys_credentials_and_data_are_for_their_owner_alone() {
    let market = Market::open().await;
    market.buy(Order::new("r1")).await;
    assert!(market.data().join("signing-keys.toml").exists());
    for file in std::fs::read_dir(market.data()).unwrap().map(Result::unwrap) {
        let is_private = file.metadata().unwrap().permissions().mode() & 0o077 == 0;
        // The harness wrote the settings, and a lock has no content.
        let is_exempt = file.file_name() == "quittance.toml" || file.metadata().unwrap().len() == 0;
        assert!(is_private || is_exempt, "{file:?}");
    }
}
