//! Direct access to a service's tables, behind its back.

use std::time::Duration;

use sqlx::{
    AssertSqlSafe, ConnectOptions, Decode, PgConnection, Postgres, Sqlite, SqliteConnection, Type,
    postgres::PgConnectOptions, sqlite::SqliteConnectOptions,
};

use super::{Deployment, Service};

pub enum Sql {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

/// Evaluates one expression on either kind of connection.
macro_rules! on_either {
    ($sql:expr, $connection:ident => $expression:expr) => {
        match $sql {
            Sql::Sqlite($connection) => $expression,
            Sql::Postgres($connection) => $expression,
        }
    };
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
                let options = SqliteConnectOptions::new().filename(file);
                Self::Sqlite(options.busy_timeout(Duration::from_secs(30)).connect().await.unwrap())
            }
        }
    }

    /// Runs statements, and returns how many rows they changed.
    pub async fn execute(&mut self, statements: &str) -> u64 {
        self.try_execute(statements).await.unwrap()
    }

    pub async fn try_execute(&mut self, statements: &str) -> sqlx::Result<u64> {
        let statements = sqlx::raw_sql(AssertSqlSafe(statements));
        Ok(on_either!(self, connection => statements.execute(connection).await?.rows_affected()))
    }

    /// Runs a statement whose `$1` is `bytes`, and returns how many rows it changed.
    pub async fn execute_with(&mut self, statement: &str, bytes: &[u8]) -> u64 {
        on_either!(self, connection => {
            sqlx::query(AssertSqlSafe(statement)).bind(bytes).execute(connection).await.unwrap().rows_affected()
        })
    }

    /// The first column of each row: `i64`, `String` or `Vec<u8>`.
    pub async fn column<T>(&mut self, query: &str) -> Vec<T>
    where
        T: for<'r> Decode<'r, Sqlite> + for<'r> Decode<'r, Postgres> + Type<Sqlite> + Type<Postgres>,
        T: Send + Unpin,
    {
        on_either!(self, connection => sqlx::query_scalar(AssertSqlSafe(query)).fetch_all(connection).await.unwrap())
    }
}
