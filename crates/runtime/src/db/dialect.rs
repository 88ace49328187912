//! The SQL that differs between the two databases.

use std::fmt::Write;

use super::{
    Columns, Table, Value,
    query::{LOCKED, NOW, SKIP_LOCKED},
};

const ROWS_PER_STATEMENT: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    Sqlite,
    Postgres,
}

/// Rows of equal width, one after another.
#[derive(Debug)]
pub(super) struct RowSet {
    pub width: usize,
    pub values: Vec<Value>,
}

impl RowSet {
    /// One set for each statement, and so none for no rows.
    pub fn of_rows(rows: Vec<impl Columns>) -> Vec<Self> {
        let set = |rows: &[_]| {
            let mut values = Vec::new();
            for (index, row) in rows.iter().enumerate() {
                Columns::append_to(row, &mut values);
                if index == 0 {
                    values.reserve_exact(values.len() * (rows.len() - 1));
                }
            }
            Self { width: values.len() / rows.len(), values }
        };
        rows.chunks(ROWS_PER_STATEMENT).map(set).collect()
    }

    /// Each key once, in order.
    pub fn of_keys(mut keys: Vec<impl Columns + Ord>) -> Vec<Self> {
        keys.sort_unstable();
        keys.dedup();
        Self::of_rows(keys)
    }
}

/// What to do with a set of rows.
#[derive(Clone, Copy)]
pub(super) enum SetStatement<'a> {
    /// Fails on a key that exists.
    Insert(&'a Table),
    /// Rewrites the `mutable` columns of rows that exist.
    Upsert(&'a Table),
    /// Deletes the rows whose `key` is in the set.
    Delete { table: &'a str, key: &'a [&'a str] },
    /// Reads `columns` of the rows whose `key` is in the set.
    Select { table: &'a str, key: &'a [&'a str], columns: &'a str, mode: Lock },
}

#[derive(Clone, Copy)]
pub(super) enum Lock {
    Exclusive,
    None,
}

impl Dialect {
    /// How many transactions one process may have open.
    pub fn writers(self) -> usize {
        match self {
            Self::Sqlite => 1,
            Self::Postgres => 4,
        }
    }

    pub fn translate(self, sql: &str) -> String {
        match self {
            // The one writer needs no row locks.
            Self::Sqlite => sql
                .replace(SKIP_LOCKED, "")
                .replace(LOCKED, "")
                .replace(NOW, "CAST(unixepoch('subsec') * 1000 AS INTEGER)"),
            Self::Postgres => {
                let sql =
                    sql.replace(NOW, "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT)");
                sql.split('?').enumerate().fold(String::new(), |mut numbered, (index, part)| {
                    let _ = if index == 0 {
                        write!(numbered, "{part}")
                    } else {
                        write!(numbered, "${index}{part}")
                    };
                    numbered
                })
            }
        }
    }
}

impl SetStatement<'_> {
    /// For SQLite, which runs it once for each row.
    pub fn for_one_row(self) -> String {
        let matches = |key| list(key, " AND ", |_, column| format!("{column} = ?"));
        let insert = |table: &Table| {
            let columns = table.columns();
            // Without `OR FAIL`, SQLite journals each page so that it could undo this one statement.
            let marks = vec!["?"; columns.len()].join(", ");
            format!("INSERT OR FAIL INTO {} ({}) VALUES ({marks})", table.name, columns.join(", "))
        };
        match self {
            Self::Insert(table) => insert(table),
            Self::Upsert(table) => insert(table) + &on_conflict(table),
            Self::Delete { table, key } => format!("DELETE FROM {table} WHERE {}", matches(key)),
            Self::Select { table, key, columns, .. } => {
                format!("SELECT {columns} FROM {table} WHERE {}", matches(key))
            }
        }
    }

    /// For PostgreSQL, which takes an array for each of the set's `width` columns.
    pub fn for_arrays(self, width: usize) -> String {
        let numbered =
            |prefix| list(&vec![prefix; width], ", ", |number, prefix| format!("{prefix}{number}"));
        let batch = format!("UNNEST({}) AS batch ({})", numbered("$"), numbered("column"));
        let insert = |table: &Table| {
            format!("INSERT INTO {} ({}) SELECT * FROM {batch}", table.name, table.columns().join(", "))
        };
        match self {
            Self::Insert(table) => insert(table),
            Self::Upsert(table) => insert(table) + &on_conflict(table),
            Self::Delete { table, key } => {
                format!("DELETE FROM {table} WHERE ({}) IN (SELECT * FROM {batch})", key.join(", "))
            }
            // This forces one index probe for each key, in the set's order, whatever the statistics say.
            Self::Select { table, key, columns, mode } => {
                let matches = list(key, " AND ", |number, column| format!("{column} = batch.column{number}"));
                let lock = match mode {
                    Lock::Exclusive => LOCKED,
                    Lock::None => "OFFSET 0",
                };
                format!(
                    "SELECT found.* FROM {batch}, LATERAL (SELECT {columns} FROM {table} WHERE {matches} {lock}) found"
                )
            }
        }
    }
}

fn on_conflict(table: &Table) -> String {
    let changes = list(table.mutable, ", ", |_, column| format!("{column} = excluded.{column}"));
    format!(" ON CONFLICT ({}) DO UPDATE SET {changes}", table.key.join(", "))
}

/// Joins what `write` makes of each item and its number, counted from 1.
fn list<T>(items: &[T], separator: &str, write: impl Fn(usize, &T) -> String) -> String {
    items.iter().zip(1..).map(|(item, number)| write(number, item)).collect::<Vec<_>>().join(separator)
}
