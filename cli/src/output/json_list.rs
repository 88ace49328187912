//! A JSON object that begins with a list too long to keep in memory.

use serde::Serialize;

use super::{Output, Record, write_json};

/// Prints `{NAME: [...], ...}` as the items come, and nothing at all without `--json`.
pub struct JsonList {
    out: Output,
    /// Held back until there is something to follow it, so that an early failure leaves stdout empty.
    opening: Option<String>,
}

impl JsonList {
    pub fn new(out: Output, name: &str) -> Self {
        Self { out, opening: Some(format!("{{\"{name}\":[")) }
    }

    pub fn add(&mut self, items: &[impl Serialize]) -> anyhow::Result<()> {
        if !self.out.json || items.is_empty() {
            return Ok(());
        }
        let items = items.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
        self.out.document(&format!("{}{}", self.opening.take().as_deref().unwrap_or(","), items.join(",")))
    }

    /// Ends the object with the fields of `summary`, which must have some.
    pub fn finish(self, summary: &Record) -> anyhow::Result<()> {
        if !self.out.json {
            return Ok(());
        }
        let ending = serde_json::to_string(summary)?.replacen('{', "],", 1);
        write_json(&format!("{}{ending}\n", self.opening.unwrap_or_default()))
    }
}
