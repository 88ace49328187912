//! Lists, fetched and printed a page at a time.

use clap::Args;
use futures::FutureExt;

use super::{Field, JsonList, Output, Record, note, progress, write_json};

const PAGE_SIZE: u16 = 1000;
const DEFAULT_LIMIT: u32 = 100;
/// A longer cell is printed whole, but shifts only its own row. `format!` panics on a width above 65,535.
const WIDEST_COLUMN: usize = 200;

#[derive(Args, Clone, Copy)]
pub struct Limit {
    /// List at most this many [default: 100, or all in an export]
    #[arg(long, value_name = "N", value_parser = read_limit)]
    limit: Option<u32>,
    /// List them all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

fn read_limit(text: &str) -> Result<u32, &'static str> {
    text.parse().ok().filter(|limit| *limit > 0).ok_or("must be a number from 1; use --all for no limit")
}

impl Limit {
    pub const NONE: Self = Self { limit: None, all: true };

    /// An export that stopped short unasked would pass for a whole one.
    pub(super) fn for_export(self) -> Self {
        Self { all: self.limit.is_none(), ..self }
    }

    /// Hands each page to `print`, with how many items came before it. Returns how many there were in
    /// all, and whether the limit left any out.
    pub(super) async fn each_page(
        self,
        name: &str,
        mut fetch: impl AsyncFnMut(i32, String) -> anyhow::Result<Page>,
        mut print: impl FnMut(&[Field], usize) -> anyhow::Result<()>,
    ) -> anyhow::Result<(usize, bool)> {
        let most = if self.all { usize::MAX } else { self.limit.unwrap_or(DEFAULT_LIMIT) as usize };
        let size_after = |listed: usize| i32::try_from((most - listed).min(PAGE_SIZE.into()));
        let progress = progress::spinner().with_message(format!("Listed 0 {name}"));
        let mut show = |items: Vec<Field>, before: usize| {
            progress.set_message(format!("Listed {} {name}", before + items.len()));
            if items.is_empty() { Ok(()) } else { progress.suspend(|| print(&items, before)) }
        };
        let (mut before, mut page) = (0, fetch(size_after(0)?, String::new()).await?);
        loop {
            let Page { items, next_page_token } = page;
            let listed = before + items.len();
            if next_page_token.is_empty() || listed >= most {
                return show(items, before).map(|()| (listed, !next_page_token.is_empty()));
            }
            // Yielding lets the request go out first, so that the service works while this page is printed.
            let shown = tokio::task::yield_now().map(|()| show(items, before));
            let (next, shown) = futures::join!(fetch(size_after(listed)?, next_page_token), shown);
            shown?;
            (before, page) = (listed, next?);
        }
    }
}

/// How a list looks. As JSON it is `{NAME: [...], "has_more": false}`.
pub struct Listing<'a> {
    pub name: &'a str,
    /// The fields that people see, in a table.
    pub columns: &'a [&'a str],
    pub limit: Limit,
}

pub struct Page {
    pub items: Vec<Field>,
    pub next_page_token: String,
}

impl Page {
    pub fn of<T>(items: &[T], describe: impl Fn(&T) -> Record, next_page_token: String) -> Self {
        Self { items: items.iter().map(|item| describe(item).into()).collect(), next_page_token }
    }
}

impl Output {
    /// Prints what `fetch(page_size, page_token)` returns, until the list or the limit ends.
    pub async fn list(
        self,
        Listing { name, columns, limit }: Listing<'_>,
        fetch: impl AsyncFnMut(i32, String) -> anyhow::Result<Page>,
    ) -> anyhow::Result<()> {
        let mut table = Table { columns, widths: vec![0; columns.len()] };
        let mut json = JsonList::new(self, name);
        let print = |items: &[Field], listed: usize| {
            if self.json { json.add(items) } else { self.say(table.rows(items, listed == 0)) }
        };
        let (listed, has_more) = limit.each_page(name, fetch, print).await?;
        if self.json {
            json.finish(&Record::default().with("has_more", has_more))?;
        } else if has_more {
            note("There are more: use --limit or --all.");
        } else if listed == 0 {
            note(format_args!("No {name}."));
        }
        Ok(())
    }

    /// Prints a whole list as JSON Lines, and returns how many there were.
    pub async fn json_lines(
        self,
        name: &str,
        limit: Limit,
        fetch: impl AsyncFnMut(i32, String) -> anyhow::Result<Page>,
    ) -> anyhow::Result<usize> {
        let print = |items: &[Field], _: usize| {
            let lines = items.iter().map(|item| serde_json::to_string(item).map(|json| json + "\n"));
            write_json(&lines.collect::<Result<String, _>>()?)
        };
        Ok(limit.for_export().each_page(name, fetch, print).await?.0)
    }
}

/// Columns that only ever widen, so that later pages line up with earlier ones where they can.
struct Table<'a> {
    columns: &'a [&'a str],
    widths: Vec<usize>,
}

impl Table<'_> {
    fn rows(&mut self, items: &[Field], with_heading: bool) -> String {
        let heading = self.columns.iter().map(|name| name.replace('_', " ").to_uppercase()).collect();
        let cells = |item: &Field| match item {
            Field::Record(record) => self
                .columns
                .iter()
                .map(|name| record.get(name).map_or("-".into(), Field::to_string))
                .collect(),
            other => vec![other.to_string()],
        };
        let rows: Vec<Vec<String>> =
            with_heading.then_some(heading).into_iter().chain(items.iter().map(cells)).collect();
        for row in &rows {
            for (width, cell) in self.widths.iter_mut().zip(row) {
                let length = cell.chars().count();
                if length <= WIDEST_COLUMN {
                    *width = length.max(*width);
                }
            }
        }
        let line = |row: &Vec<String>| {
            let padded = row.iter().zip(&self.widths).map(|(cell, width)| format!("{cell:width$}  "));
            padded.collect::<String>().trim_end().to_owned()
        };
        rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}
