//! The SQL that differs between the two databases.

use std::fmt::Write;

use super::{
    Table, Value,
    query::{LOCKED, NOW, SKIP_LOCKED},
};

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
    pub fn rows(&self) -> usize {
        self.values.len() / self.width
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

    pub fn set_statement(self, statement: SetStatement, set: &RowSet) -> String {
        let batch = self.batch(set);
        let insert = |table: &Table| {
            let columns = [table.key, table.fixed, table.mutable].concat().join(", ");
            // Without `OR FAIL`, SQLite journals each page so that it could undo this one statement.
            let insert = if self == Self::Sqlite { "INSERT OR FAIL" } else { "INSERT" };
            format!(
                "{insert} INTO {} ({columns}) SELECT * FROM {batch} WHERE column1 IS NOT NULL",
                table.name
            )
        };
        match statement {
            SetStatement::Insert(table) => insert(table),
            SetStatement::Upsert(table) => {
                let changes = list(table.mutable, ", ", |_, column| format!("{column} = excluded.{column}"));
                format!("{} ON CONFLICT ({}) DO UPDATE SET {changes}", insert(table), table.key.join(", "))
            }
            SetStatement::Delete { table, key } => {
                format!("DELETE FROM {table} WHERE ({}) IN (SELECT * FROM {batch})", key.join(", "))
            }
            // Both forms force one index probe for each key, in the set's order, whatever the statistics say.
            SetStatement::Select { table, key, columns, mode } => {
                let matches = list(key, " AND ", |number, column| format!("{column} = batch.column{number}"));
                let lock = match mode {
                    Lock::Exclusive => LOCKED,
                    Lock::None => "OFFSET 0",
                };
                match self {
                    Self::Sqlite => format!("SELECT {columns} FROM {batch} CROSS JOIN {table} ON {matches}"),
                    Self::Postgres => format!(
                        "SELECT found.* FROM {batch}, LATERAL (SELECT {columns} FROM {table} WHERE {matches} {lock}) found"
                    ),
                }
            }
        }
    }

    /// The set as a table called `batch`, with the columns `column1`, `column2` and so on.
    fn batch(self, set: &RowSet) -> String {
        let first_row = &set.values[..set.width];
        match self {
            // Each size is a prepared statement of its own, so sizes are rounded up. What is left unbound is NULL.
            Self::Sqlite => {
                let row = format!("({})", list(first_row, ",", |_, _| "?".into()));
                format!("(VALUES {}) AS batch", vec![row.as_str(); set.rows().next_power_of_two()].join(","))
            }
            Self::Postgres => {
                let arrays = list(first_row, ", ", |number, _| format!("${number}"));
                let names = list(first_row, ", ", |number, _| format!("column{number}"));
                format!("UNNEST({arrays}) AS batch ({names})")
            }
        }
    }
}

/// Joins what `write` makes of each item and its number, counted from 1.
fn list<T>(items: &[T], separator: &str, write: impl Fn(usize, &T) -> String) -> String {
    items.iter().zip(1..).map(|(item, number)| write(number, item)).collect::<Vec<_>>().join(separator)
}
