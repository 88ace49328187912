//! Sends each request to whichever database is in use.

use std::time::Instant;

use quittance_formats::Timestamp;
use sqlx::PgConnection;

use super::{
    DbError, Kind, Query, Rows,
    dialect::{Dialect, RowSet, SetStatement},
    postgres::{Postgres, statement},
    sqlite::{self, Sqlite},
};

pub(super) enum Driver {
    Sqlite(Sqlite),
    Postgres(Box<Postgres>),
}

pub(super) enum Request<'a> {
    One(Query),
    Set(SetStatement<'a>, RowSet),
}

impl<Q: Into<Query>> From<Q> for Request<'_> {
    fn from(query: Q) -> Self {
        Self::One(query.into())
    }
}

pub(super) enum WriteConnection {
    Sqlite(sqlite::Connection),
    Postgres { connection: PgConnection, planned_at: Instant },
}

impl Driver {
    pub fn dialect(&self) -> Dialect {
        match self {
            Self::Sqlite(_) => Dialect::Sqlite,
            Self::Postgres(_) => Dialect::Postgres,
        }
    }

    pub async fn read(&self, request: Request<'_>, kinds: &'static [Kind]) -> Rows {
        match self {
            Self::Sqlite(sqlite) => sqlite.read(request, kinds).await,
            Self::Postgres(postgres) => Box::pin(postgres.read(request, kinds)).await,
        }
    }

    pub fn note_commit(&self) {
        if let Self::Sqlite(sqlite) = self {
            sqlite.committed.notify_one();
        }
    }

    pub async fn connect_writer(&self) -> Result<WriteConnection, DbError> {
        match self {
            Self::Sqlite(sqlite) => sqlite.connect_writer().await.map(WriteConnection::Sqlite),
            Self::Postgres(postgres) => Box::pin(postgres.connect_writer()).await.map(WriteConnection::from),
        }
    }
}

impl From<PgConnection> for WriteConnection {
    fn from(connection: PgConnection) -> Self {
        Self::Postgres { connection, planned_at: Instant::now() }
    }
}

impl WriteConnection {
    /// Starts a transaction, and returns the time by the database's clock.
    pub async fn begin(&mut self) -> Result<Timestamp, DbError> {
        match self {
            // An embedded database's clock is this machine's.
            Self::Sqlite(connection) => {
                connection.run("BEGIN IMMEDIATE".into(), &[]).await.map(|_| crate::now())
            }
            Self::Postgres { connection, planned_at } => statement::begin(connection, planned_at).await,
        }
    }

    /// Runs any number of statements, as they are written.
    pub async fn run_script(&mut self, sql: String) -> Result<(), DbError> {
        match self {
            Self::Sqlite(connection) => connection.run_script(sql).await,
            Self::Postgres { connection, .. } => statement::run_script(connection, sql).await,
        }
    }

    pub async fn run(&mut self, request: Request<'_>, kinds: &'static [Kind]) -> Rows {
        match self {
            Self::Sqlite(connection) => connection.run(request, kinds).await,
            Self::Postgres { connection, .. } => statement::run(connection, request, kinds).await,
        }
    }

    /// Returns whether it is done.
    pub async fn scrub(&mut self, table: &str) -> Result<bool, DbError> {
        match self {
            Self::Sqlite(connection) => connection.scrub().await,
            Self::Postgres { .. } => self.run_script(format!("VACUUM FULL {table}")).await.map(|()| true),
        }
    }
}
