//! SQL text with its parameters. The text is always the program's own, so no input can become SQL.

use std::time::Duration;

use super::{ToColumn, Value};

/// A connection can go silent, and a loop that reads must not wait on it for long.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
const SCAN_TIMEOUT: Duration = Duration::from_mins(10);

/// Marks the place of the database's clock, in milliseconds.
pub(super) const NOW: &str = "NOW_MS";
/// Ends a `SELECT` that locks its rows, passing over those that another transaction holds.
pub(super) const SKIP_LOCKED: &str = "FOR UPDATE SKIP LOCKED";
/// Ends a `SELECT` that locks its rows.
pub(super) const LOCKED: &str = "FOR UPDATE";

/// SQL that both databases run. It may use `NOW_MS`, `FOR UPDATE` and `FOR UPDATE SKIP LOCKED`.
#[derive(Clone, Debug)]
pub struct Query {
    pub(super) sql: String,
    pub(super) values: Vec<Value>,
    pub(super) timeout: Duration,
}

impl Query {
    pub fn new(sql: &'static str) -> Self {
        Self::with_values(sql.into(), Vec::new())
    }

    pub(super) fn with_values(sql: String, values: Vec<Value>) -> Self {
        Self { sql, values, timeout: TIMEOUT }
    }

    /// Marks a read that may pass over a whole table, and gives it the time.
    pub fn scan(self) -> Self {
        Self { timeout: SCAN_TIMEOUT, ..self }
    }

    /// Gives the value of the next `?`.
    pub fn bind(mut self, value: impl ToColumn) -> Self {
        self.values.push(value.to_value());
        self
    }

    /// Adds more text.
    pub fn then(mut self, sql: &'static str) -> Self {
        self.sql.push(' ');
        self.sql.push_str(sql);
        self
    }

    /// Adds `AND condition`, which has one `?`, if there is a value for it.
    pub fn and(self, condition: &'static str, value: Option<impl ToColumn>) -> Self {
        match value {
            Some(value) => self.then("AND").then(condition).bind(value),
            None => self,
        }
    }

    /// Adds `AND column IN (values)`. Each number of values is a statement of its own to prepare.
    pub fn and_among(self, column: &'static str, values: impl IntoIterator<Item: ToColumn>) -> Self {
        let opened = self.then("AND").then(column).then("IN (NULL");
        values.into_iter().fold(opened, |query, value| query.then(", ?").bind(value)).then(")")
    }
}

impl From<&'static str> for Query {
    fn from(sql: &'static str) -> Self {
        Self::new(sql)
    }
}
