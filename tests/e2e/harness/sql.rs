//! Direct access to a service's tables, behind its back.

use std::time::Duration;

use rusqlite::types::FromSql;
use sqlx::{AssertSqlSafe, ConnectOptions, Decode, PgConnection, Postgres, Type, postgres::PgConnectOptions};

use super::{Deployment, Service};

pub enum Sql {
    Sqlite(rusqlite::Connection),
    Postgres(PgConnection),
}

impl Sql {
    pub(super) async fn open(deployment: &Deployment, service: Service) -> Self {
        match deployment.database_url() {
            Some(url) => {
                let options = url.parse::<PgConnectOptions>().unwrap();
                Self::Postgres(options.options([("search_path", service.name())]).connect().await.unwrap())
            }
            None => {
                let file = deployment.data().join(service.name()).with_extension("sqlite");
                let connection = rusqlite::Connection::open(file).unwrap();
                connection.busy_timeout(Duration::from_secs(30)).unwrap();
                Self::Sqlite(connection)
            }
        }
    }

    /// Runs statements, and returns how many rows they changed.
    pub async fn execute(&mut self, statements: &str) -> u64 {
        self.try_execute(statements).await.unwrap()
    }

    pub async fn try_execute(&mut self, statements: &str) -> anyhow::Result<u64> {
        match self {
            Self::Sqlite(connection) => {
                let before = connection.total_changes();
                connection.execute_batch(statements)?;
                Ok(connection.total_changes() - before)
            }
            Self::Postgres(connection) => {
                Ok(sqlx::raw_sql(AssertSqlSafe(statements)).execute(connection).await?.rows_affected())
            }
        }
    }

    /// Runs a statement whose `$1` is `bytes`, and returns how many rows it changed.
    pub async fn execute_with(&mut self, statement: &str, bytes: &[u8]) -> u64 {
        match self {
            Self::Sqlite(connection) => connection.execute(statement, [bytes]).unwrap() as u64,
            Self::Postgres(connection) => sqlx::query(AssertSqlSafe(statement))
                .bind(bytes)
                .execute(connection)
                .await
                .unwrap()
                .rows_affected(),
        }
    }

    /// The first column of each row: `i64`, `String` or `Vec<u8>`.
    pub async fn column<T>(&mut self, query: &str) -> Vec<T>
    where
        T: FromSql + for<'r> Decode<'r, Postgres> + Type<Postgres> + Send + Unpin,
    {
        match self {
            Self::Sqlite(connection) => {
                let mut statement = connection.prepare(query).unwrap();
                statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
            }
            Self::Postgres(connection) => {
                sqlx::query_scalar(AssertSqlSafe(query)).fetch_all(connection).await.unwrap()
            }
        }
    }
}
