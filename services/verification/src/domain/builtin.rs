//! The verifiers that need no module: a digest comparison, and JSON Schema.

use std::collections::BTreeSet;

use jsonschema::{PatternOptions, Validator};
use quittance_formats::Digest;
use quittance_formats::json::{Canonical, Fault, JsonError};
use serde_json::{Value, json};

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

/// A JSON Schema, draft 2020-12, that reaches for nothing outside itself and matches patterns in linear time.
pub struct Schema(Validator);

impl Schema {
    pub fn compile(text: &str) -> Result<Self, String> {
        let schema: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let options =
            jsonschema::draft202012::options().offline().with_pattern_options(PatternOptions::regex());
        options.build(&schema).map(Self).map_err(|error| error.to_string())
    }

    /// Evidence names places in the schema and never quotes the document, since evidence cannot be redacted.
    pub fn check(&self, document: &[u8]) -> Finding {
        const MOST_NAMED: usize = 10;
        /// Naming every failure takes memory for each, so a larger document has only its first named.
        const SMALL_DOCUMENT_BYTES: usize = 64 << 10;

        // The canonical form has no duplicate keys, which other readers might resolve the other way.
        let instance = match Canonical::parse_within(document, 127) {
            Ok(canonical) => serde_json::from_slice::<Value>(canonical.as_bytes()),
            Err(error @ JsonError { fault: Fault::TooDeep(_), .. }) => {
                return Finding::new(Outcome::Inconclusive, format!("The document has {error}."));
            }
            Err(error) => {
                return Finding::new(Outcome::Refuted, format!("The document is not JSON: {error}."));
            }
        };
        let Ok(instance) = instance else {
            return Finding::new(Outcome::Error, "The document could not be read.");
        };
        let Err(first) = self.0.validate(&instance) else {
            return Finding::new(Outcome::Verified, "The document satisfies the schema.");
        };
        let others = (document.len() <= SMALL_DOCUMENT_BYTES).then(|| self.0.iter_errors(&instance));
        let failures = [first].into_iter().chain(others.into_iter().flatten());
        let places: BTreeSet<_> = failures.map(|failure| format!("`#{}`", failure.schema_path())).collect();
        let places: Vec<_> = places.into_iter().take(MOST_NAMED).collect();
        Finding::new(Outcome::Refuted, format!("The document fails the schema at {}.", places.join(", ")))
    }
}
