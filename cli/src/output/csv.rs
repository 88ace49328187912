//! Lists as CSV, with text that a spreadsheet keeps as text.

use std::io::{self, IsTerminal};

use anyhow::ensure;
use clap::Args;

use super::{Field, Listing, Output, Page};

/// Without it, Excel reads the file in a local code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";
const MONTHS: &str = "january february march april may june july august september october november december";

#[derive(Args, Clone, Copy)]
pub struct Csv {
    /// Export as CSV, for a spreadsheet
    #[arg(long)]
    csv: bool,
}

impl Output {
    /// Like [`Output::list`], unless CSV is asked for. That has the listing's columns, and then `more`.
    pub async fn list_or_csv(
        self,
        Csv { csv }: Csv,
        listing: Listing<'_>,
        more: &[&str],
        fetch: impl AsyncFnMut(i32, String) -> anyhow::Result<Page>,
    ) -> anyhow::Result<()> {
        if !csv {
            return self.list(listing, fetch).await;
        }
        ensure!(!self.json, "give either --csv or --json");
        let columns = [listing.columns, more].concat();
        let mark = if io::stdout().is_terminal() { "" } else { BYTE_ORDER_MARK };
        // The heading waits for the first page, so that a refusal leaves no file that looks whole.
        let heading = format!("{mark}{}\n", columns.join(","));
        let print = |items: &[Field], listed: usize| {
            let mut text = if listed == 0 { heading.clone() } else { String::new() };
            text.extend(items.iter().map(|item| row(item, &columns)));
            self.bytes(text.as_bytes())
        };
        let (listed, _) = listing.limit.for_export().each_page(listing.name, fetch, print).await?;
        if listed == 0 { self.bytes(heading.as_bytes()) } else { Ok(()) }
    }
}

fn row(item: &Field, columns: &[&str]) -> String {
    let Field::Record(record) = item else { return cell(item) + "\n" };
    let cells = columns.iter().map(|name| record.get(name).map_or_default(cell));
    cells.collect::<Vec<_>>().join(",") + "\n"
}

fn cell(field: &Field) -> String {
    let quoted =
        |text: &str| format!("\"{}{}\"", if stays_text(text) { "" } else { "'" }, text.replace('"', "\"\""));
    match field {
        Field::Integer(_) | Field::Measure(_) | Field::Flag(_) | Field::Time(_) => field.to_string(),
        Field::Text(text) => quoted(text),
        Field::Json(_) | Field::Record(_) | Field::List(_) => quoted(&field.to_string()),
    }
}

/// Quotes alone do not keep a spreadsheet from taking text for a formula, a number, a date or a truth value.
fn stays_text(text: &str) -> bool {
    let word = text.split(|it: char| !it.is_alphabetic()).next().unwrap_or_default().to_lowercase();
    let is_month = word.len() >= 3 && MONTHS.split(' ').any(|month| month.starts_with(&word));
    let is_date = is_month && text.contains(|it: char| it.is_ascii_digit());
    let is_truth = ["true", "false"].iter().any(|truth| text.trim().eq_ignore_ascii_case(truth));
    !word.is_empty() && !is_date && !is_truth
}
