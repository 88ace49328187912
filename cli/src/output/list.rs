//! Lists, fetched and printed a page at a time.

use clap::Args;

use super::{Field, Output, Record, note, write_json};

const PAGE_SIZE: u16 = 1000;
const DEFAULT_LIMIT: u32 = 100;

#[derive(Args, Clone, Copy)]
pub struct Limit {
    /// List at most this many [default: 100, or all in an export]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// List them all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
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
        mut fetch: impl AsyncFnMut(i32, String) -> anyhow::Result<Page>,
        mut print: impl FnMut(&[Field], usize) -> anyhow::Result<()>,
    ) -> anyhow::Result<(usize, bool)> {
        let most = if self.all { usize::MAX } else { self.limit.unwrap_or(DEFAULT_LIMIT) as usize };
        let (mut listed, mut token) = (0, String::new());
        loop {
            let page = fetch((most - listed).min(PAGE_SIZE.into()).try_into()?, token).await?;
            token = page.next_page_token;
            if !page.items.is_empty() {
                print(&page.items, listed)?;
            }
            listed += page.items.len();
            if token.is_empty() || listed >= most {
                return Ok((listed, !token.is_empty()));
            }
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
        let opening = format!("{{\"{name}\":[");
        let print = |items: &[Field], listed: usize| {
            if !self.json {
                return self.say(table.rows(items, listed == 0));
            }
            let items = items.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
            write_json(&format!("{}{}", if listed == 0 { &opening } else { "," }, items.join(",")))
        };
        let (listed, has_more) = limit.each_page(fetch, print).await?;
        if self.json {
            write_json(&format!("{}],\"has_more\":{has_more}}}\n", if listed == 0 { &opening } else { "" }))?;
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
        limit: Limit,
        fetch: impl AsyncFnMut(i32, String) -> anyhow::Result<Page>,
    ) -> anyhow::Result<usize> {
        let print = |items: &[Field], _: usize| {
            let lines = items.iter().map(|item| serde_json::to_string(item).map(|json| json + "\n"));
            write_json(&lines.collect::<Result<String, _>>()?)
        };
        Ok(limit.for_export().each_page(fetch, print).await?.0)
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
                *width = cell.chars().count().max(*width);
            }
        }
        let line = |row: &Vec<String>| {
            let padded = row.iter().zip(&self.widths).map(|(cell, width)| format!("{cell:width$}  "));
            padded.collect::<String>().trim_end().to_owned()
        };
        rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}
