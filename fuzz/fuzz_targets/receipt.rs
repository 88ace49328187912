//! The receipt readers never panic, and the one receipt that verifies is the one that was signed.

#![no_main]

use std::sync::LazyLock;

use quittance_formats::{
    json::Canonical,
    keys::{KeySet, KeyStatus, PublishedKey},
    receipt::{Receipt, Seal},
};

static SIGNED: LazyLock<(Canonical, KeySet)> = LazyLock::new(|| {
    let receipt = Canonical::parse(include_str!("../../crates/formats/tests/fixtures/receipt.json")).unwrap();
    let seal: Seal = serde_json::from_slice(receipt.as_bytes()).unwrap();
    (receipt, KeySet { keys: vec![PublishedKey { public_key: seal.kernel_key, status: KeyStatus::Active }] })
});

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let (signed, keys) = &*SIGNED;
    assert_eq!(Receipt::verify(text, keys).is_ok(), Canonical::parse(text).as_ref() == Ok(signed));

    // The signer reads a body that has no seal yet, and signs what it writes back.
    if let Ok(body) = serde_json::from_slice::<Receipt>(text) {
        assert_eq!(serde_json::from_slice::<Receipt>(Canonical::of(&body).as_bytes()).unwrap(), body);
    }
});
