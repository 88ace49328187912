//! What the benchmark's sellers sell, in a chosen size: reports with their keys out of order, or SAT solutions.

use bytes::Bytes;
use quittance_formats::{
    Digest,
    json::{Canonical, JsonError},
};
use serde_json::json;

const MOST_ITEMS: usize = 100;
/// Large goods come in fewer kinds, so that the catalogue stays near this size.
const CATALOGUE_BYTES: usize = 16 << 20;

pub struct Good {
    /// As the seller sends it.
    pub text: Bytes,
    /// As the buyer must get it.
    pub canonical: Canonical,
    pub digest: Digest,
}

/// Goods by their item number. Each passes its check, but for the last.
pub struct Catalogue(Vec<Good>);

impl Catalogue {
    /// `write` is given an item's number, or none for the faulty one, and a size to stay within.
    pub fn new(bytes: usize, write: fn(Option<usize>, usize) -> String) -> Result<Self, JsonError> {
        let sound = (CATALOGUE_BYTES / bytes.max(1)).clamp(1, MOST_ITEMS);
        let goods = (0..sound).map(Some).chain([None]).map(|item| {
            let text = write(item, bytes);
            let canonical = Canonical::parse(&text)?;
            Ok(Good { text: text.into(), digest: canonical.digest(), canonical })
        });
        goods.collect::<Result<_, _>>().map(Self)
    }

    pub fn goods(&self) -> &[Good] {
        &self.0
    }

    /// Goes round the sound items.
    pub fn sound_item(&self, turn: usize) -> usize {
        turn % self.faulty_item()
    }

    pub fn faulty_item(&self) -> usize {
        self.0.len() - 1
    }
}

/// As many rows as fit. The faulty report has a negative number, which [`report_schema`] forbids.
pub fn report(item: Option<usize>, bytes: usize) -> String {
    const END: &str = "]}";
    let item = item.map_or("-1".into(), |item| item.to_string());
    let start =
        |padding: usize| format!(r#"{{"title":"Report {item}{:padding$}","item":{item},"rows":["#, "");
    let mut text = start(0);
    for n in 0_u32.. {
        let (comma, digest) = (if n == 0 { "" } else { "," }, Digest::of(format!("{item}/{n}")));
        let row = format!(r#"{comma}{{"text":"{digest}","score":{},"n":{n}}}"#, f64::from(n) / 8.0);
        if text.len() + row.len() + END.len() > bytes {
            // A report with no room for a row has a longer title.
            if n == 0 {
                text = start(bytes.saturating_sub(text.len() + END.len()));
            }
            break;
        }
        text += &row;
    }
    text + END
}

/// An answer to the SAT example, after a long comment. The faulty one leaves a clause false.
pub fn assignment(item: Option<usize>, bytes: usize) -> String {
    let (start, last) =
        (format!(r#"{{"assignment":"c {}"#, item.unwrap_or_default()), item.map_or(3, |_| -3));
    let end = format!(r#"\nv 1 2 {last} 0\n"}}"#);
    let padding = ".".repeat(bytes.saturating_sub(start.len() + end.len()));
    [start, padding, end].concat()
}

/// Describes every value in a report.
pub fn report_schema() -> Canonical {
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
    Canonical::of(&json!({
        "type": "object",
        "required": ["title", "item", "rows"],
        "properties": {
            "title": { "type": "string" },
            "item": { "type": "integer", "minimum": 0 },
            "rows": { "type": "array", "items": row },
        },
    }))
}
