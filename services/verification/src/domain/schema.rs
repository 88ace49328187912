//! JSON Schema, draft 2020-12, made safe for a stranger's schema and a stranger's document.
//!
//! A schema reaches for nothing outside itself, and its patterns match in linear time. References can
//! still multiply the work at every level of a document, so following one costs fuel. Without them,
//! the work is at most the schema's size times the document's.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use jsonschema::{Keyword, PatternOptions, ValidationError, Validator};
use quittance_formats::json::{Canonical, Fault, JsonError};
use serde_json::{Value, json};

use super::finding::{Finding, Outcome};

/// The most that `serde_json` reads.
const MAX_DEPTH: usize = 127;
const FUEL_FOR_A_VERDICT: u64 = 50_000_000;
/// Finding the place of a failure keeps every dead end in memory, so it gets much less.
const FUEL_FOR_A_PLACE: u64 = 100_000;
/// A long chain of references, followed at each level of a document, would overflow any stack.
const MAX_STACK_BYTES: usize = 1 << 20;
const LARGE_DOCUMENT_BYTES: usize = 256 << 10;
/// The largest product of the two sizes, in bytes.
const MOST_WORK: u64 = 1 << 36;
/// The same for a quick check, where each reference that is followed counts as a whole pass.
const QUICK_WORK: u64 = 1 << 30;

pub const MAX_SCHEMA_BYTES: usize = 256 << 10;
pub const SATISFIED: &str = "The document satisfies the schema.";

pub struct Schema {
    validator: Validator,
    size: u64,
    has_alternatives: bool,
}

impl Schema {
    /// `text` is canonical JSON.
    pub fn compile(text: &str) -> Result<Self, String> {
        let mut schema: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        add_tolls(&mut schema)?;
        let options =
            jsonschema::draft202012::options().offline().with_pattern_options(PatternOptions::regex());
        let validator = options.with_keyword(TOLL, |_, _, _| Ok(Box::new(Toll))).build(&schema);
        Ok(Self {
            validator: validator.map_err(|error| format!("at `#{}`, {error}", error.instance_path()))?,
            size: text.len() as u64,
            has_alternatives: text.contains(r#""anyOf""#) || text.contains(r#""oneOf""#),
        })
    }

    /// Evidence names a place in the schema and never quotes the document, since evidence cannot be redacted.
    pub fn check(&self, document: &[u8]) -> Finding {
        if self.work(document) > MOST_WORK {
            return Finding::new(Outcome::Inconclusive, "The document is too large for so large a schema.");
        }
        self.check_with(FUEL_FOR_A_VERDICT, document)
    }

    /// The finding of [`Schema::check`], if it is a verdict that takes little work. The same input always gets the same answer.
    pub fn check_quickly(&self, document: &[u8]) -> Option<Finding> {
        let passes = QUICK_WORK / self.work(document).max(1 << 10);
        let finding = self.check_with(passes.checked_sub(4)?, document);
        finding.outcome.is_decisive().then_some(finding)
    }

    fn work(&self, document: &[u8]) -> u64 {
        self.size.saturating_mul(document.len() as u64)
    }

    fn check_with(&self, fuel: u64, document: &[u8]) -> Finding {
        // The canonical form has no duplicate keys, which other readers might resolve the other way.
        let instance = match Canonical::parse_within(document, MAX_DEPTH) {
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
        match with_fuel(fuel, || self.validator.is_valid(&instance)) {
            None => Finding::new(
                Outcome::Inconclusive,
                "The check was stopped at its limit of fuel or call stack.",
            ),
            Some(true) => Finding::new(Outcome::Verified, SATISFIED),
            Some(false) => {
                let locate =
                    || Some(format!(" at `#{}`", self.validator.validate(&instance).err()?.schema_path()));
                let is_affordable = !self.has_alternatives || document.len() <= LARGE_DOCUMENT_BYTES;
                let place = is_affordable.then(|| with_fuel(FUEL_FOR_A_PLACE, locate)?).flatten();
                Finding::new(
                    Outcome::Refuted,
                    format!("The document fails the schema{}.", place.unwrap_or_default()),
                )
            }
        }
    }
}

const TOLL: &str = "quittance:toll";

/// Puts a toll in the `allOf` beside each reference, which the validator applies before it follows one.
fn add_tolls(schema: &mut Value) -> Result<(), String> {
    let keywords = match schema {
        Value::Array(schemas) => return schemas.iter_mut().try_for_each(add_tolls),
        Value::Object(keywords) => keywords,
        _ => return Ok(()),
    };
    for (keyword, value) in keywords.iter_mut() {
        match (keyword.as_str(), value) {
            (
                "properties" | "patternProperties" | "dependentSchemas" | "dependencies" | "$defs"
                | "definitions",
                Value::Object(named),
            ) => {
                named.values_mut().try_for_each(add_tolls)?;
            }
            // A literal must stay as it is, and yet a reference could point into it.
            ("const" | "enum", literal) => {
                let mut tolled = literal.clone();
                add_tolls(&mut tolled)?;
                if tolled != *literal {
                    return Err(format!(
                        "a value under `{keyword}` may not hold a `$ref` or an `unevaluated` keyword"
                    ));
                }
            }
            (_, value) => add_tolls(value)?,
        }
    }
    let refers = ["$ref", "$dynamicRef", "$recursiveRef"]
        .iter()
        .any(|name| keywords.get(*name).is_some_and(Value::is_string));
    // These apply their neighbours a second time, and so double the work wherever they nest.
    let repeats =
        ["unevaluatedProperties", "unevaluatedItems"].iter().any(|name| keywords.contains_key(*name));
    if (refers || repeats)
        && let Value::Array(all_of) = keywords.entry("allOf").or_insert(json!([]))
    {
        all_of.push(json!({ TOLL: true }));
    }
    Ok(())
}

thread_local! {
    static FUEL: Cell<u64> = const { Cell::new(0) };
    static STACK_BASE: Cell<usize> = const { Cell::new(0) };
}

fn stack_address() -> usize {
    (&raw const *std::hint::black_box(&Cell::new(0_u8))).addr()
}

/// A keyword that always holds. The validator cannot be told to stop, so running dry unwinds out of it.
struct Toll;

impl<'i> Keyword<'i> for Toll {
    fn is_valid(&self, _: &'i Value) -> bool {
        if FUEL.get() == 0 || STACK_BASE.get().abs_diff(stack_address()) > MAX_STACK_BYTES {
            resume_unwind(Box::new(Self));
        }
        FUEL.set(FUEL.get() - 1);
        true
    }

    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        self.is_valid(instance);
        Ok(())
    }
}

fn with_fuel<T>(fuel: u64, validate: impl FnOnce() -> T) -> Option<T> {
    FUEL.set(fuel);
    STACK_BASE.set(stack_address());
    match catch_unwind(AssertUnwindSafe(validate)) {
        Err(panic) if !panic.is::<Toll>() => resume_unwind(panic),
        finished => finished.ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(schema: Value, document: Value) -> Outcome {
        Schema::compile(&schema.to_string()).unwrap().check(document.to_string().as_bytes()).outcome
    }

    #[test]
    fn tolls_change_no_verdict() {
        let schema = || {
            json!({
                "$defs": { "const": { "properties": { "a": { "type": "integer" } } } },
                "$ref": "#/$defs/const",
                "allOf": [{ "properties": { "$ref": { "$ref": "#/$defs/const" } } }],
                "unevaluatedProperties": false,
            })
        };
        assert_eq!(outcome(schema(), json!({ "a": 1, "$ref": { "a": 2 } })), Outcome::Verified);
        for document in [json!({ "a": "1" }), json!({ "$ref": { "a": "2" } }), json!({ "b": 1 })] {
            assert_eq!(outcome(schema(), document), Outcome::Refuted);
        }
        assert!(Schema::compile(r##"{"const":{"$ref":"#"}}"##).is_err());
    }

    #[test]
    fn the_longest_chains_of_references_overflow_no_stack() {
        let check = |links: usize, wrapping: usize| {
            let link = |next: String| {
                (0..wrapping).fold(json!({ "$ref": next }), |inner, _| json!({ "not": { "not": inner } }))
            };
            let mut schema: Value =
                (0..links).map(|index| (index.to_string(), link(format!("#/{}", index + 1)))).collect();
            (schema[links.to_string()], schema["$ref"]) =
                (json!({ "items": { "$ref": "#/0" } }), json!("#/0"));
            assert!(schema.to_string().len() > 250_000);
            let document = (0..100).fold(json!(1), |inner, _| json!([inner]));
            let outcome = move || {
                Schema::compile(&schema.to_string())
                    .map(|schema| schema.check(document.to_string().as_bytes()).outcome)
            };
            let thread = std::thread::Builder::new().stack_size(crate::pool::STACK_BYTES).spawn(outcome);
            thread.unwrap().join().unwrap()
        };
        assert_eq!(check(10_500, 0), Ok(Outcome::Inconclusive));
        assert_eq!(check(265, 60), Ok(Outcome::Inconclusive));
    }

    #[test]
    fn a_quick_check_gives_the_same_finding_or_none() {
        let schema = Schema::compile(r##"{"type":"array","items":{"$ref":"#"}}"##).unwrap();
        for small in [&b"[[],[[]]]"[..], b"[[],[1]]"] {
            assert_eq!(schema.check_quickly(small), Some(schema.check(small)));
        }
        let long = json!(vec![json!([]); 10_000]).to_string();
        assert_eq!(schema.check_quickly(long.as_bytes()), None);
        assert_eq!(schema.check(long.as_bytes()).outcome, Outcome::Verified);
    }

    #[test]
    fn work_without_references_is_bounded_too() {
        let wide = json!({ "items": { "anyOf": vec![json!({ "const": 0 }); 10_000] } });
        assert_eq!(outcome(wide, json!(vec![0; 400_000])), Outcome::Inconclusive);
    }

    #[test]
    fn every_reference_that_is_followed_costs_fuel() {
        let schema = Schema::compile(r##"{"items":{"$ref":"#"}}"##).unwrap();
        let with = |fuel| with_fuel(fuel, || schema.validator.is_valid(&json!([[1], [2]])));
        assert_eq!([with(3), with(4)], [None, Some(true)]);
    }
}
