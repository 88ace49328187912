//! What the benchmark's sellers sell: reports of a chosen size, with their keys out of order.

use bytes::Bytes;
use quittance_formats::{
    Digest,
    json::{Canonical, JsonError},
};
use serde_json::json;

const ROW_BYTES: usize = 96;
const MOST_ITEMS: usize = 100;
/// Large reports come in fewer kinds, so that the catalogue stays near this size.
const CATALOGUE_BYTES: usize = 64 << 20;

pub struct Report {
    /// As the seller sends it.
    pub text: Bytes,
    /// As the buyer must get it.
    pub canonical: Canonical,
    pub digest: Digest,
}

/// A schema that describes every value in a report. No report satisfies it with a `required` key that it lacks.
pub fn schema(required: &str) -> Canonical {
    let row = json!({
        "type": "object",
        "required": ["text", "score", "n"],
        "additionalProperties": false,
        "properties": {
            "text": { "type": "string", "maxLength": 64 },
            "score": { "type": "number", "minimum": 0 },
            "n": { "type": "integer" },
        },
    });
    let properties = json!({ "title": { "type": "string" }, "item": { "type": "integer" }, "rows": { "type": "array", "items": row } });
    Canonical::of(
        &json!({ "type": "object", "required": ["title", "item", required], "properties": properties }),
    )
}

/// At least two different reports, each of about `bytes`.
pub fn catalogue(bytes: usize) -> Result<Vec<Report>, JsonError> {
    let items = (CATALOGUE_BYTES / bytes.max(1)).clamp(2, MOST_ITEMS);
    (0..items).map(|item| report(item, bytes / ROW_BYTES)).collect()
}

fn report(item: usize, rows: usize) -> Result<Report, JsonError> {
    let row = |n: usize| {
        let (text, score) = (Digest::of(format!("{item}/{n}")), n as f64 / 8.0);
        format!(r#"{{"text":"{text}","score":{score},"n":{n}}}"#)
    };
    let rows = (0..rows).map(row).collect::<Vec<_>>().join(",");
    let text = format!(r#"{{"title":"Report {item}","item":{item},"rows":[{rows}]}}"#);
    let canonical = Canonical::parse(&text)?;
    Ok(Report { text: text.into(), digest: canonical.digest(), canonical })
}
