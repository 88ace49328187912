//! One body of queries for SQLite and PostgreSQL. This module alone knows the two dialects.
//!
//! Queries use `?` for parameters, and only integers, text and bytes. Schemas are written once too:
//! see [`Schema`].

mod dialect;
mod driver;
mod error;
mod health;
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
pub use query::Query;
pub use record::{Record, Table};
pub use schema::Schema;
use secrecy::SecretString;
use tokio::sync::{Semaphore, watch};
pub use transaction::Transaction;
pub use value::{Body, Columns, FromColumn, FromColumns, Kind, ToColumn, Value};

const SCRUB_ATTEMPTS: usize = 20;
const SCRUB_RETRY_DELAY: Duration = Duration::from_millis(250);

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
    driver: Driver,
    /// One permit for each transaction that may be open.
    turns: Arc<Semaphore>,
    idle: parking_lot::Mutex<Vec<WriteConnection>>,
    healthy: watch::Sender<bool>,
}

impl Database {
    /// Opens the database, and brings it up to `schema`.
    pub async fn open(location: &Location, schema: &Schema) -> anyhow::Result<Self> {
        let driver = match location {
            Location::Sqlite(folder) => sqlite::open(folder, schema).await,
            Location::Postgres(url) => postgres::open(url, schema).await,
        };
        let driver = driver.with_context(|| format!("cannot open the {} database", schema.service))?;
        let turns = Arc::new(Semaphore::new(driver.dialect().writers()));
        let shared =
            Arc::new(Shared { driver, turns, idle: Default::default(), healthy: watch::Sender::new(true) });
        tokio::spawn(health::monitor(Arc::downgrade(&shared)));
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
        Transaction::begin(self.clone()).await
    }

    /// Removes what is left on disk of rows that were deleted from `table`.
    ///
    /// PostgreSQL locks the table while it does this, and its WAL is the operator's to expire.
    pub async fn scrub(&self, table: &str) -> Result<(), DbError> {
        for _ in 0..SCRUB_ATTEMPTS {
            let mut writer = transaction::Turn::take(self.clone()).await?;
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
