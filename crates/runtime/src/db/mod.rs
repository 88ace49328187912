//! One body of queries for SQLite and PostgreSQL. This module alone knows the two dialects.
//!
//! Queries use `?` for parameters, and only integers, text and bytes. Schemas are written once too:
//! see [`Schema`].

mod dialect;
mod driver;
mod error;
mod health;
mod pool;
mod postgres;
mod query;
mod record;
mod schema;
mod sqlite;
mod transaction;
mod value;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use driver::{Driver, WriteConnection};
pub use error::DbError;
use pool::{Pool, Turn};
pub use query::Query;
pub use record::{Record, Table};
pub use schema::Schema;
use secrecy::SecretString;
use tokio::sync::watch;
pub use transaction::Transaction;
pub use value::{Body, Columns, FromColumn, FromColumns, Kind, ToColumn, Value};

const SCRUB_ATTEMPTS: usize = 20;
const SCRUB_RETRY_DELAY: Duration = Duration::from_millis(250);

type Rows = Result<Vec<Vec<Value>>, DbError>;

/// Where the services keep their data.
#[derive(Clone, Debug)]
pub enum Location {
    /// A folder, with one file for each service.
    Sqlite(PathBuf),
    /// A URL. Each service has a schema of its own in that database.
    Postgres(SecretString),
}

/// One service's database. Clones share their connections.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    // First, so that these close before the driver gives up its files.
    writers: Pool<WriteConnection>,
    driver: Driver,
    healthy: watch::Sender<bool>,
}

impl Shared {
    async fn open(location: &Location, schema: &Schema) -> anyhow::Result<Self> {
        let driver = match location {
            Location::Sqlite(folder) => {
                let driver = Driver::Sqlite(sqlite::Sqlite::open(folder, schema.service).await?);
                schema.migrate(driver.dialect(), &mut driver.connect_writer().await?).await?;
                driver
            }
            Location::Postgres(url) => Driver::Postgres(postgres::Postgres::open(url, schema).await?.into()),
        };
        Ok(Self { writers: Pool::new(driver.dialect().writers()), driver, healthy: watch::Sender::new(true) })
    }

    async fn turn_to_write(&self) -> Result<Turn<WriteConnection>, DbError> {
        self.writers.take(self.driver.connect_writer()).await
    }
}

impl Database {
    /// Opens the database, and brings it up to `schema`.
    pub async fn open(location: &Location, schema: &Schema) -> anyhow::Result<Self> {
        let shared = Shared::open(location, schema).await;
        let shared =
            Arc::new(shared.with_context(|| format!("cannot open the {} database", schema.service))?);
        tokio::spawn(health::monitor(Arc::downgrade(&shared)));
        if let Driver::Sqlite(sqlite) = &shared.driver {
            tokio::spawn(sqlite::keep_log_short(Arc::downgrade(&shared), sqlite.committed.clone()));
        }
        Ok(Self(shared))
    }

    /// Whether this is SQLite, which no other process can have open.
    pub fn is_embedded(&self) -> bool {
        self.0.driver.dialect() == dialect::Dialect::Sqlite
    }

    /// Reads outside any transaction. One query sees one committed state.
    pub async fn fetch<R: FromColumns>(&self, query: Query) -> Result<Vec<R>, DbError> {
        let rows = tokio::time::timeout(query.timeout, self.0.driver.read(query, R::KINDS)).await;
        rows.map_err(|_| DbError::Unavailable("a query timed out".into()))??
            .into_iter()
            .map(R::from_values)
            .collect()
    }

    pub async fn fetch_optional<R: FromColumns>(&self, query: Query) -> Result<Option<R>, DbError> {
        Ok(self.fetch(query).await?.pop())
    }

    /// Starts a write. Prefer a [`Writer`](crate::writer::Writer), which shares commits and retries conflicts.
    pub async fn begin(&self) -> Result<Transaction, DbError> {
        Transaction::begin(self.clone(), self.0.turn_to_write().await?).await
    }

    /// Commits one statement.
    pub async fn execute(&self, query: Query) -> Result<(), DbError> {
        self.transact(|mut transaction| async {
            transaction.execute(query).await?;
            transaction.commit().await
        })
        .await
    }

    /// Hands a new transaction to `work`, and runs it wherever its statements cost least.
    pub(crate) async fn transact<T: Send + 'static, Work>(
        &self,
        work: impl FnOnce(Transaction) -> Work + Send + 'static,
    ) -> Result<T, DbError>
    where
        Work: Future<Output = Result<T, DbError>> + Send + 'static,
    {
        let begin = Transaction::begin(self.clone(), self.0.turn_to_write().await?);
        let whole = Box::pin(async { work(begin.await?).await });
        if self.is_embedded() { sqlite::on_one_thread(whole).await } else { whole.await }
    }

    /// Removes what is left on disk of rows that were deleted from `table`.
    ///
    /// PostgreSQL locks the table while it does this, and its WAL is the operator's to expire.
    pub async fn scrub(&self, table: &str) -> Result<(), DbError> {
        for _ in 0..SCRUB_ATTEMPTS {
            let mut writer = self.0.turn_to_write().await?;
            let is_done = writer.connection.scrub(table).await?;
            writer.give_back();
            if is_done {
                return Ok(());
            }
            tokio::time::sleep(SCRUB_RETRY_DELAY).await;
        }
        Err(DbError::Conflict("a long read still needs the deleted bytes".into()))
    }
}
