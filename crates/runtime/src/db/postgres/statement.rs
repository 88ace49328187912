//! Runs statements on PostgreSQL.

use std::time::{Duration, Instant};

use quittance_formats::Timestamp;
use sqlx::{
    Arguments, AssertSqlSafe, PgConnection, Row,
    postgres::{PgArguments, PgRow},
};

use crate::db::{
    DbError, Kind, Query, Rows, Value,
    dialect::{Dialect, RowSet},
    driver::Request,
};

/// On a nearly empty table, an index that only narrows a key to its tenant looks as good as the key's own.
/// A plan that chose it would then read every row for each key, so no plan is kept for long.
const PLAN_LIFETIME: Duration = Duration::from_millis(500);

/// Starts a transaction, and returns the time by the database's clock.
pub async fn begin(connection: &mut PgConnection, planned_at: &mut Instant) -> Result<Timestamp, DbError> {
    let mut sql = Dialect::Postgres.translate("BEGIN; SELECT NOW_MS");
    if planned_at.elapsed() > PLAN_LIFETIME {
        sql.push_str("; DISCARD PLANS");
        *planned_at = Instant::now();
    }
    let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(connection).await?;
    Ok(Timestamp::from_millis(rows.first().ok_or(sqlx::Error::RowNotFound)?.try_get(0)?))
}

pub async fn run_script(connection: &mut PgConnection, sql: String) -> Result<(), DbError> {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(connection).await?;
    Ok(())
}

pub async fn run(connection: &mut PgConnection, request: Request<'_>, kinds: &[Kind]) -> Rows {
    let (sql, arguments) = match request {
        Request::One(Query { sql, values, .. }) => (Dialect::Postgres.translate(&sql), scalars(values)?),
        Request::Set(statement, set) => (statement.for_arrays(set.width), arrays(set)?),
    };
    let rows = sqlx::query_with(AssertSqlSafe(sql), arguments).fetch_all(connection).await?;
    let column = |row: &PgRow, index: usize, kind: &Kind| match kind {
        Kind::Integer => row.try_get(index).map(Value::Integer),
        Kind::Text => row.try_get(index).map(Value::Text),
        Kind::Bytes => row.try_get(index).map(Value::Bytes),
    };
    let columns = |row| kinds.iter().enumerate().map(|(index, kind)| column(&row, index, kind)).collect();
    Ok(rows.into_iter().map(columns).collect::<Result<_, sqlx::Error>>()?)
}

/// One parameter for each value.
fn scalars(values: Vec<Value>) -> Result<PgArguments, DbError> {
    let mut arguments = PgArguments::default();
    for value in values {
        let added = match value {
            Value::Integer(integer) => arguments.add(integer),
            Value::Text(text) => arguments.add(text),
            Value::Bytes(bytes) => arguments.add(bytes),
        };
        added.map_err(DbError::rejected)?;
    }
    Ok(arguments)
}

/// One array for each column.
fn arrays(set: RowSet) -> Result<PgArguments, DbError> {
    let mut arguments = PgArguments::default();
    for (index, first) in set.values[..set.width].iter().enumerate() {
        macro_rules! array_of {
            ($kind:path, $borrow:expr) => {{
                let column = set.values[index..].iter().step_by(set.width);
                let cells = column.map(|value| if let $kind(cell) = value { $borrow(cell) } else { None });
                arguments.add(cells.collect::<Vec<_>>())
            }};
        }
        let added = match first {
            Value::Integer(_) => array_of!(Value::Integer, Option::clone),
            Value::Text(_) => array_of!(Value::Text, Option::as_deref),
            Value::Bytes(_) => array_of!(Value::Bytes, Option::as_deref),
        };
        added.map_err(DbError::rejected)?;
    }
    Ok(arguments)
}
