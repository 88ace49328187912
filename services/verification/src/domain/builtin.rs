//! The verifiers that need no module. The digest comparison is here, and JSON Schema in `schema`.

use quittance_formats::Digest;
use quittance_formats::json::Canonical;
use serde_json::json;

use super::contract::Builtin;
use super::execution::Files;
use super::finding::{Finding, Outcome};
use super::text;

/// Where a problem's digest stage looks for the expected digest. The author's word beats the submitter's.
pub const EXPECTED_DIGEST_PATHS: [&str; 3] = ["protected/expected", "public/expected", "submission/expected"];

impl Builtin {
    /// The version goes up whenever a built-in's verdicts could change.
    pub fn content_hash(&self) -> Digest {
        Canonical::of(&json!({ "builtin": <&str>::from(self), "version": 1 })).digest()
    }
}

/// Whether an output is the one that was promised.
pub fn compare_digests(observed: Digest, expected: Digest) -> Outcome {
    if observed == expected { Outcome::Verified } else { Outcome::Refuted }
}

pub fn explain_digests(observed: Digest, expected: Digest) -> Finding {
    match compare_digests(observed, expected) {
        Outcome::Verified => {
            Finding::new(Outcome::Verified, format!("The output has the expected digest, {expected}."))
        }
        outcome => Finding::new(
            outcome,
            format!("The output has the digest {observed}, not the expected {expected}."),
        ),
    }
}

pub fn check_digest(input: &Files) -> Finding {
    let expected = EXPECTED_DIGEST_PATHS.iter().find_map(|path| input.get(*path));
    let expected = expected.and_then(|bytes| text(bytes)?.trim().to_ascii_lowercase().parse().ok());
    match (input.get("submission/output"), expected) {
        (Some(output), Some(expected)) => explain_digests(Digest::of(output), expected),
        (None, _) => Finding::new(Outcome::Inconclusive, "There is no `output` to hash."),
        (_, None) => Finding::new(Outcome::Inconclusive, "`expected` does not hold 64 hex digits."),
    }
}
