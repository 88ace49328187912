//! The token reader never panics, and the one grant that verifies is the one that was signed.

#![no_main]

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use quittance_formats::{
    grant::Chain,
    keys::{KeySet, KeyStatus, PublishedKey},
};

const ISSUED: &str = include_str!("../../crates/formats/tests/fixtures/grant.token");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The input serves as a token and as a token's content, which base64 would hide from the fuzzer.
    let tokens =
        [String::from_utf8_lossy(bytes), format!("qg1.{}", BASE64_URL_SAFE_NO_PAD.encode(bytes)).into()];
    for signed in tokens.iter().flat_map(|token| Chain::decode(token)) {
        let issued = Chain::decode(ISSUED).unwrap();
        let keys = KeySet {
            keys: vec![PublishedKey { public_key: issued.root.issuer_key, status: KeyStatus::Active }],
        };
        assert_eq!(signed.verify(&keys).is_ok(), signed == issued);
    }
});
