//! Receipts: what is signed, and that nothing else passes.

use std::assert_matches;

use quittance_formats::{
    Digest,
    keys::SignatureError,
    receipt::{Receipt, ReceiptError},
};
use serde_json::Value;

use crate::support::{Key, tamperings};

/// Signed once by `Key(7)`. Receipts are kept for ever, so this must always verify.
const SIGNED: &str = include_str!("../fixtures/receipt.json");

fn verify(text: &str) -> Result<Receipt, ReceiptError> {
    Receipt::verify(text, &Key(7).trusted()).map(|(_, receipt)| receipt)
}

fn tree() -> Value {
    serde_json::from_str(SIGNED).unwrap()
}

#[test]
fn the_format_of_a_receipt_does_not_change() {
    assert_eq!(verify(SIGNED).unwrap().sign(&Key(7)).to_string(), SIGNED.trim());
}

#[test]
fn a_receipt_verifies_however_it_was_saved() {
    let saved = format!("\u{feff}{:#}\n", tree()).replace('\n', "\r\n");
    assert_eq!(verify(&saved).unwrap(), verify(SIGNED).unwrap());
}

#[test]
fn a_change_to_any_field_is_refused() {
    for receipt in tamperings(&tree()) {
        assert!(verify(&receipt.to_string()).is_err(), "{receipt}");
    }
}

#[test]
fn a_change_is_refused_even_with_the_id_made_to_fit() {
    let mut receipt = tree();
    receipt["metadata"]["financial"]["cost_charged"] = 1.into();
    let mut body = receipt.clone();
    body.as_object_mut().unwrap().retain(|key, _| key != "id" && key != "signature");
    receipt["id"] = quittance_formats::json::Canonical::of(&body).digest().to_string().into();
    assert_matches!(verify(&receipt.to_string()), Err(ReceiptError::Signature(SignatureError::Mismatch)));
}

#[test]
fn a_second_copy_of_a_field_is_refused() {
    let doubled = SIGNED.replacen('{', r#"{"decision":{"verdict":"allow"},"#, 1);
    assert_matches!(verify(&doubled), Err(ReceiptError::Json(_)));
}

#[test]
fn the_key_inside_a_receipt_is_not_trusted() {
    let forged = verify(SIGNED).unwrap().sign(&Key(8)).to_string();
    assert_matches!(verify(&forged), Err(ReceiptError::Signature(SignatureError::UntrustedKey(_))));
}

#[test]
fn a_signed_receipt_with_a_wrong_parameter_hash_is_refused() {
    let mut receipt = verify(SIGNED).unwrap();
    receipt.action.parameter_hash = Digest::of("other");
    assert_matches!(verify(&receipt.sign(&Key(7)).to_string()), Err(ReceiptError::ParameterHash));
}
