//! Runs statements on whichever sqlx driver is in use.

use std::{fs::File, time::Duration};

use quittance_formats::Timestamp;
use scopeguard::ScopeGuard;
use sqlx::{
    Arguments, AssertSqlSafe, ColumnIndex, ConnectOptions, Decode, Encode, Executor, IntoArguments,
    PgConnection, PgPool, Row, SqliteConnection, SqlitePool, Type,
    postgres::{PgArguments, PgConnectOptions},
    sqlite::SqliteConnectOptions,
};

use super::{
    DbError, Kind, Query, Value,
    dialect::{Dialect, RowSet, SetStatement},
    postgres::rereading_certificates,
};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

type Rows = Result<Vec<Vec<Value>>, DbError>;

pub(super) enum Driver {
    Sqlite { readers: SqlitePool, writer: Box<SqliteConnectOptions>, _sole_owner: File },
    Postgres { readers: PgPool, writer: Box<PgConnectOptions> },
}

pub(super) enum WriteConnection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

impl Driver {
    pub fn dialect(&self) -> Dialect {
        match self {
            Self::Sqlite { .. } => Dialect::Sqlite,
            Self::Postgres { .. } => Dialect::Postgres,
        }
    }

    pub async fn read(&self, query: Query, kinds: &[Kind]) -> Rows {
        let sql = self.dialect().translate(&query.sql);
        match self {
            Self::Sqlite { readers, .. } => {
                run(readers, sql, scalars::<sqlx::Sqlite>(query.values)?, kinds).await
            }
            Self::Postgres { readers, .. } => {
                // A read that is abandoned may be stuck on a silent connection, which must not be used again.
                let mut reader = scopeguard::guard(readers.acquire().await?, |it| drop(it.detach()));
                let rows = run(&mut **reader, sql, scalars::<sqlx::Postgres>(query.values)?, kinds).await;
                drop(ScopeGuard::into_inner(reader));
                rows
            }
        }
    }

    /// Has the readers that connect from now on use the certificates that are on disk by then.
    pub fn follow_certificates(&self) {
        if let Self::Postgres { readers, .. } = self {
            readers.set_connect_options(rereading_certificates(&readers.connect_options()));
        }
    }

    pub async fn connect_writer(&self) -> Result<WriteConnection, DbError> {
        Ok(match self {
            Self::Sqlite { writer, .. } => WriteConnection::Sqlite(writer.connect().await?),
            Self::Postgres { writer, .. } => {
                let writer = rereading_certificates(writer);
                let connection = tokio::time::timeout(CONNECT_TIMEOUT, writer.connect()).await;
                WriteConnection::Postgres(connection.map_err(|_| DbError::Unavailable("no answer".into()))??)
            }
        })
    }
}

impl WriteConnection {
    /// Starts a transaction, and returns the time by the database's clock.
    pub async fn begin(&mut self) -> Result<Timestamp, DbError> {
        match self {
            // An embedded database's clock is this machine's.
            Self::Sqlite(_) => self.run("BEGIN IMMEDIATE".into(), &[]).await.map(|_| crate::now()),
            Self::Postgres(connection) => {
                let sql = Dialect::Postgres.translate("BEGIN; SELECT NOW_MS");
                let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(connection).await?;
                Ok(Timestamp::from_millis(rows.first().ok_or(sqlx::Error::RowNotFound)?.try_get(0)?))
            }
        }
    }

    pub async fn run(&mut self, query: Query, kinds: &[Kind]) -> Rows {
        let Query { sql, values, .. } = query;
        match self {
            Self::Sqlite(connection) => {
                run(connection, Dialect::Sqlite.translate(&sql), scalars::<sqlx::Sqlite>(values)?, kinds)
                    .await
            }
            Self::Postgres(connection) => {
                run(connection, Dialect::Postgres.translate(&sql), scalars::<sqlx::Postgres>(values)?, kinds)
                    .await
            }
        }
    }

    pub async fn run_set(&mut self, statement: SetStatement<'_>, set: RowSet, kinds: &[Kind]) -> Rows {
        match self {
            Self::Sqlite(connection) => {
                let sql = Dialect::Sqlite.set_statement(statement, &set);
                run(connection, sql, scalars::<sqlx::Sqlite>(set.values)?, kinds).await
            }
            Self::Postgres(connection) => {
                run(connection, Dialect::Postgres.set_statement(statement, &set), arrays(set)?, kinds).await
            }
        }
    }

    /// Returns whether it is done. It keeps other writes waiting, so it gives way to a long read.
    pub async fn scrub(&mut self, table: &str) -> Result<bool, DbError> {
        match self {
            // `secure_delete` has zeroed the pages. Their old versions go with the log.
            Self::Sqlite(connection) => {
                let patience: i64 =
                    sqlx::query_scalar("PRAGMA busy_timeout").fetch_one(&mut *connection).await?;
                connection.execute("PRAGMA busy_timeout = 50").await?;
                let checkpoint = sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)");
                let is_busy: bool = checkpoint.fetch_one(&mut *connection).await?;
                connection.execute(AssertSqlSafe(format!("PRAGMA busy_timeout = {patience}"))).await?;
                Ok(!is_busy)
            }
            Self::Postgres(connection) => {
                sqlx::raw_sql(AssertSqlSafe(format!("VACUUM FULL {table}"))).execute(connection).await?;
                Ok(true)
            }
        }
    }
}

async fn run<'c, Db>(
    executor: impl Executor<'c, Database = Db>,
    sql: String,
    arguments: Db::Arguments,
    kinds: &[Kind],
) -> Rows
where
    Db: sqlx::Database<Arguments: IntoArguments<Db>>,
    usize: ColumnIndex<Db::Row>,
    i64: for<'r> Decode<'r, Db> + Type<Db>,
    String: for<'r> Decode<'r, Db> + Type<Db>,
    Vec<u8>: for<'r> Decode<'r, Db> + Type<Db>,
{
    let rows = sqlx::query_with::<Db, _>(AssertSqlSafe(sql), arguments).fetch_all(executor).await?;
    let column = |row: &Db::Row, index: usize, kind: &Kind| match kind {
        Kind::Integer => row.try_get(index).map(Value::Integer),
        Kind::Text => row.try_get(index).map(Value::Text),
        Kind::Bytes => row.try_get(index).map(Value::Bytes),
    };
    let columns =
        |row: Db::Row| kinds.iter().enumerate().map(|(index, kind)| column(&row, index, kind)).collect();
    Ok(rows.into_iter().map(columns).collect::<Result<_, sqlx::Error>>()?)
}

/// One parameter for each value.
fn scalars<Db: sqlx::Database>(values: Vec<Value>) -> Result<Db::Arguments, DbError>
where
    Option<i64>: for<'q> Encode<'q, Db> + Type<Db>,
    Option<String>: for<'q> Encode<'q, Db> + Type<Db>,
    Option<Vec<u8>>: for<'q> Encode<'q, Db> + Type<Db>,
{
    let mut arguments = Db::Arguments::default();
    arguments.reserve(values.len(), 0);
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
