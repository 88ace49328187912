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
use dialect::{Lock, RowSet, SetStatement};
use driver::{Driver, Request, WriteConnection};
pub use error::DbError;
use futures::future::try_join_all;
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

impl Location {
    /// How many bytes the `services` have stored, without the write-ahead logs, which are reused.
    ///
    /// For a process that does not have them open. On PostgreSQL, it counts the whole database.
    pub async fn size(&self, services: impl IntoIterator<Item = &str>) -> anyhow::Result<u64> {
        let bytes = match self {
            Self::Sqlite(folder) => {
                try_join_all(services.into_iter().map(|it| sqlite::size(folder, it))).await?.into_iter().sum()
            }
            Self::Postgres(url) => postgres::size(url).await?,
        };
        Ok(u64::try_from(bytes)?)
    }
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
        let patience = query.timeout;
        self.read(query.into(), patience).await
    }

    /// Like [`Transaction::look_up`], outside any transaction. Two rows may be from different committed states.
    pub async fn look_up<R: FromColumns>(
        &self,
        (table, key): (&'static str, &[&'static str]),
        columns: &'static str,
        keys: Vec<impl Columns + Ord>,
    ) -> Result<Vec<R>, DbError> {
        let (select, mut found) =
            (SetStatement::Select { table, key, columns, mode: Lock::None }, Vec::new());
        for set in RowSet::of_keys(keys) {
            found.extend(self.read(Request::Set(select, set), query::TIMEOUT).await?);
        }
        Ok(found)
    }

    async fn read<R: FromColumns>(
        &self,
        request: Request<'_>,
        patience: Duration,
    ) -> Result<Vec<R>, DbError> {
        let rows = tokio::time::timeout(patience, self.0.driver.read(request, R::KINDS)).await;
        let rows = rows.map_err(|_| DbError::Unavailable("a query timed out".into()))??;
        rows.into_iter().map(R::from_values).collect()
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

    /// Scrubs where that holds up no other work. PostgreSQL's dead rows are left to vacuum.
    pub async fn scrub_if_cheap(&self, table: &str) -> Result<(), DbError> {
        if self.is_embedded() { self.scrub(table).await } else { Ok(()) }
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
