//! Lists, fetched and printed a page at a time.

use clap::Args;

use super::{Field, Output, Record, note, write_json};

const PAGE_SIZE: u16 = 1000;

#[derive(Args, Clone, Copy)]
pub struct Limit {
    /// List at most this many
    #[arg(long, default_value_t = 100, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// List them all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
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
        mut fetch: impl AsyncFnMut(i32, String) -> anyhow::Result<Page>,
    ) -> anyhow::Result<()> {
        let most = if limit.all { usize::MAX } else { limit.limit as usize };
        let mut table = Table { columns, widths: vec![0; columns.len()] };
        let (mut listed, mut token) = (0, String::new());
        let opening = format!("{{\"{name}\":[");
        loop {
            let page = fetch((most - listed).min(PAGE_SIZE.into()).try_into()?, token).await?;
            token = page.next_page_token;
            if !page.items.is_empty() {
                if self.json {
                    let items =
                        page.items.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
                    write_json(&format!("{}{}", if listed == 0 { &opening } else { "," }, items.join(",")))?;
                } else {
                    self.say(table.rows(&page.items, listed == 0))?;
                }
            }
            listed += page.items.len();
            if token.is_empty() || listed >= most {
                break;
            }
        }

        let has_more = !token.is_empty();
        if self.json {
            write_json(&format!("{}],\"has_more\":{has_more}}}\n", if listed == 0 { &opening } else { "" }))?;
        } else if has_more {
            note("There are more: use --limit or --all.");
        } else if listed == 0 {
            note(format_args!("No {name}."));
        }
        Ok(())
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
