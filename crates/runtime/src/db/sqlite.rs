//! Opens the embedded database: one writer, a few readers, and a sync at every commit.

use std::{
    fs::{File, OpenOptions, TryLockError},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    time::Duration,
};

use anyhow::{Context, bail};
use sqlx::{
    ConnectOptions, Connection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use super::{Schema, dialect::Dialect, driver::Driver};

const READERS: u32 = 4;

pub(super) async fn open(folder: &Path, schema: &Schema) -> anyhow::Result<Driver> {
    let path = folder.join(schema.service).with_extension("sqlite");
    let sole_owner = create_private(&path.with_extension("lock"))?;
    match sole_owner.try_lock() {
        Err(TryLockError::WouldBlock) => bail!(
            "another process is using {}; SQLite allows one, so stop that process, or use PostgreSQL for replicas",
            path.display()
        ),
        locked => locked?,
    }
    if !path.exists() {
        // SQLite would make the file readable by everyone, and gives its log the same mode.
        create_private(&path)?;
    }

    let options = SqliteConnectOptions::new()
        .filename(&path)
        .busy_timeout(Duration::from_secs(5))
        .row_buffer_size(1024)
        .statement_cache_capacity(256)
        .disable_statement_logging();
    let writer = options
        .clone()
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .pragma("secure_delete", "ON")
        .pragma("temp_store", "MEMORY")
        .pragma("cache_size", "-16384")
        // A longer log lets one checkpoint absorb many writes of the same page.
        .pragma("wal_autocheckpoint", "8192")
        .pragma("journal_size_limit", "67108864");

    let mut connection = writer.connect().await?;
    schema.migrate(Dialect::Sqlite, &mut connection).await?;
    let readers = SqlitePoolOptions::new()
        .max_connections(READERS)
        .test_before_acquire(false)
        .connect_with(options.read_only(true))
        .await?;
    connection.close().await?;
    Ok(Driver::Sqlite { readers, writer: Box::new(writer), _sole_owner: sole_owner })
}

fn create_private(path: &Path) -> anyhow::Result<File> {
    let file = OpenOptions::new().create(true).append(true).mode(0o600).open(path);
    file.with_context(|| format!("cannot open {}", path.display()))
}
