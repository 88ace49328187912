//! The embedded database: one writer, a few readers, and a sync at every commit.

mod checkpoint;
mod connection;

use std::{
    fs::{File, OpenOptions, TryLockError},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, bail};
pub(super) use checkpoint::keep_log_short;
pub(super) use connection::{Connection, on_one_thread};
use tokio::sync::Notify;

use super::{DbError, Kind, Rows, driver::Request, pool::Pool};

const READERS: usize = 4;
const READER_SETTINGS: &str = "PRAGMA query_only = ON";
/// Most commits scan the whole cache, so it is small. The log's own checkpoint stalls a commit, and is left only as
/// a bound on the log's length.
const WRITER_SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -4096;
    PRAGMA wal_autocheckpoint = 16384;
    PRAGMA journal_size_limit = 67108864";

pub(super) struct Sqlite {
    path: PathBuf,
    readers: Pool<Connection>,
    checkpointer: Connection,
    /// Kept open to the end, since closing any handle on a file drops the process's locks on it.
    file: Arc<File>,
    pub committed: Arc<Notify>,
    _sole_owner: File,
}

impl Sqlite {
    pub async fn open(folder: &Path, service: &str) -> anyhow::Result<Self> {
        let path = file_of(folder, service);
        let sole_owner = open_private(&path.with_extension("lock"))?;
        match sole_owner.try_lock() {
            Err(TryLockError::WouldBlock) => bail!(
                "another process is using {}; SQLite allows one, so stop that process, or use PostgreSQL for replicas",
                path.display()
            ),
            locked => locked?,
        }
        // SQLite would make the file readable by everyone, and gives its log the same mode.
        let file = open_private(&path)?.into();
        Ok(Self {
            checkpointer: Connection::open(&path, WRITER_SETTINGS).await?,
            readers: Pool::new(READERS),
            committed: Arc::default(),
            path,
            file,
            _sole_owner: sole_owner,
        })
    }

    pub async fn connect_writer(&self) -> Result<Connection, DbError> {
        Connection::open(&self.path, WRITER_SETTINGS).await
    }

    pub async fn read(&self, request: Request<'_>, kinds: &'static [Kind]) -> Rows {
        let reader = self.readers.take(Connection::open(&self.path, READER_SETTINGS)).await?;
        let rows = reader.connection.run(request, kinds).await?;
        reader.give_back();
        Ok(rows)
    }
}

/// A file lacks the pages that are only in its log so far, so the database is asked.
pub(super) async fn size(folder: &Path, service: &str) -> Result<i64, DbError> {
    let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    let connection = Connection::open(&file_of(folder, service), READER_SETTINGS).await?;
    connection.with(move |connection| connection.query_one(size, [], |row| row.get(0))).await
}

fn file_of(folder: &Path, service: &str) -> PathBuf {
    folder.join(service).with_extension("sqlite")
}

fn open_private(path: &Path) -> anyhow::Result<File> {
    let file = OpenOptions::new().create(true).append(true).mode(0o600).open(path);
    file.with_context(|| format!("cannot open {}", path.display()))
}
