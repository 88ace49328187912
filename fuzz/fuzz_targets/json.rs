//! The parser agrees with serde_json on what is JSON and what it means, and its output is a fixed point.

#![no_main]

use quittance_formats::json::{Canonical, Fault};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let theirs = serde_json::from_slice::<Value>(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
    // serde_json stops one level short of our default.
    match Canonical::parse_within(text, 127) {
        Ok(ours) => {
            assert_eq!(Canonical::parse(ours.as_bytes()).as_ref(), Ok(&ours));
            assert_eq!(Canonical::of(&theirs.expect("it is JSON")), ours);
            for pointer in ["/0", "/a", "/1/a", "/a/1"].into_iter().flat_map(str::parse) {
                let edited = ours.clone().remove(&pointer);
                assert_eq!(Canonical::parse(edited.as_bytes()), Ok(edited));
            }
        }
        Err(error) => {
            assert!(theirs.is_err() || matches!(error.fault, Fault::DuplicateKey | Fault::InexactInteger));
        }
    }
});
