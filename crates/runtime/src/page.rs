//! Paging by key, so that a late page costs no more than the first.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use quittance_formats::Digest;
use serde::{Serialize, de::DeserializeOwned};

use crate::problem::Problem;

const DEFAULT_SIZE: u16 = 100;
const MAX_SIZE: u16 = 1000;
const FULL_BYTES: usize = 2 << 20;

/// A request for one page of a list that is ordered by `Cursor`.
pub struct Page<Cursor> {
    /// The last row of the page before.
    pub after: Option<Cursor>,
    size: u16,
    filters: [u8; 4],
}

impl<Cursor: Serialize + DeserializeOwned> Page<Cursor> {
    /// A token is good only with the `filters` that it was made under.
    pub fn read(page_size: i32, page_token: &str, filters: impl Serialize) -> Result<Self, Problem> {
        let size = match page_size {
            ..0 => return Err(Problem::invalid("page_size", "must not be negative")),
            0 => DEFAULT_SIZE,
            _ => page_size.try_into().unwrap_or(MAX_SIZE).min(MAX_SIZE),
        };
        let digest = Digest::of(rmp_serde::to_vec(&filters).unwrap_or_default());
        let filters = std::array::from_fn(|index| digest.as_bytes()[index]);
        let decode = || {
            let token = BASE64_URL_SAFE_NO_PAD.decode(page_token).ok()?;
            rmp_serde::from_slice(token.strip_prefix(&filters)?).ok()
        };
        let foreign = || Problem::invalid("page_token", "must come from this list, under the same filters");
        let after = (!page_token.is_empty()).then(|| decode().ok_or_else(foreign)).transpose()?;
        Ok(Self { after, size, filters })
    }

    /// How many rows to ask for: one more than fit, which tells whether another page follows.
    pub fn limit(&self) -> i64 {
        i64::from(self.size) + 1
    }

    /// Ends a page of large rows early, so that it fits the 4 MiB that gRPC clients accept by default.
    pub fn fitting<Row>(self, rows: &[Row], bytes: impl Fn(&Row) -> usize) -> Self {
        let mut total = 0;
        let full_at = rows.iter().position(|row| {
            total += bytes(row);
            total >= FULL_BYTES
        });
        let size = full_at.and_then(|last| u16::try_from(last + 1).ok());
        Self { size: size.map_or(self.size, |size| size.min(self.size)), ..self }
    }

    /// Cuts `rows` down to the page, and returns its `next_page_token`.
    pub fn finish<Row>(&self, rows: &mut Vec<Row>, cursor: impl FnOnce(&Row) -> Cursor) -> String {
        let has_more = rows.len() > self.size.into();
        rows.truncate(self.size.into());
        let Some(last) = rows.last().filter(|_| has_more) else { return String::new() };
        let position = rmp_serde::to_vec(&cursor(last)).unwrap_or_default();
        BASE64_URL_SAFE_NO_PAD.encode([&self.filters, position.as_slice()].concat())
    }
}
