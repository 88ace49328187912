//! Runs statements on SQLite, which blocks, without holding up the async threads.

use std::{path::Path, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rusqlite::{InterruptHandle, OpenFlags, Row, Statement};
use tokio::runtime::Handle;

use crate::{
    db::{DbError, Kind, Query, Rows, Value, dialect::Dialect, driver::Request},
    off_thread,
};

const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// A scrub keeps other writes waiting, so it soon gives way to a long read.
const SCRUB_BUSY_TIMEOUT: Duration = Duration::from_millis(50);
const CACHED_STATEMENTS: usize = 128;

tokio::task_local! {
    static MAY_BLOCK: ();
}

/// Runs `work` on a thread that may block. Its statements then run right there, with no change of
/// thread for each, which would cost more than most statements do.
pub async fn on_one_thread<T: Send + 'static>(
    work: impl Future<Output = Result<T, DbError>> + Send + 'static,
) -> Result<T, DbError> {
    blocking(|| Handle::current().block_on(MAY_BLOCK.scope((), work))).await
}

pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    if MAY_BLOCK.try_get().is_ok() { work() } else { off_thread(work).await }
}

pub struct Connection {
    inner: Arc<Mutex<rusqlite::Connection>>,
    interrupter: InterruptHandle,
}

impl Connection {
    pub(super) async fn open(path: &Path, settings: &'static str) -> Result<Self, DbError> {
        let path = path.to_owned();
        blocking(move || {
            let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let inner = rusqlite::Connection::open_with_flags(path, flags)?;
            inner.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
            inner.busy_timeout(BUSY_TIMEOUT)?;
            inner.execute_batch(settings)?;
            Ok(Self { interrupter: inner.get_interrupt_handle(), inner: Arc::new(Mutex::new(inner)) })
        })
        .await
    }

    pub(super) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, DbError> {
        let inner = self.inner.clone();
        blocking(move || Ok(work(&inner.lock())?)).await
    }

    pub async fn run_script(&self, sql: String) -> Result<(), DbError> {
        self.with(move |connection| connection.execute_batch(&sql)).await
    }

    pub async fn run(&self, request: Request<'_>, kinds: &'static [Kind]) -> Rows {
        match request {
            Request::One(Query { sql, values, .. }) => {
                let sql = Dialect::Sqlite.translate(&sql);
                self.with(move |connection| for_each(connection, &sql, [values.as_slice()], kinds)).await
            }
            Request::Set(statement, set) => {
                let sql = statement.for_one_row();
                self.with(move |connection| {
                    // Outside a transaction, each row would take and give up the file's lock.
                    let _reading =
                        connection.is_autocommit().then(|| connection.unchecked_transaction()).transpose()?;
                    for_each(connection, &sql, set.values.chunks(set.width), kinds)
                })
                .await
            }
        }
    }

    /// `secure_delete` has zeroed the pages, and their old versions go with the log. Returns whether they did.
    pub async fn scrub(&self) -> Result<bool, DbError> {
        self.with(|connection| {
            connection.busy_timeout(SCRUB_BUSY_TIMEOUT)?;
            let is_busy: bool =
                connection.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
            connection.busy_timeout(BUSY_TIMEOUT).map(|()| !is_busy)
        })
        .await
    }
}

/// Stops a statement that nobody waits for any more.
impl Drop for Connection {
    fn drop(&mut self) {
        if self.inner.is_locked() {
            self.interrupter.interrupt();
        }
    }
}

/// Runs `sql` once for each list of parameters, and gathers the rows.
fn for_each<'a>(
    connection: &rusqlite::Connection,
    sql: &str,
    parameters: impl IntoIterator<Item = &'a [Value]>,
    kinds: &[Kind],
) -> rusqlite::Result<Vec<Vec<Value>>> {
    let (mut statement, mut found) = (connection.prepare_cached(sql)?, Vec::new());
    for values in parameters {
        values.iter().zip(1..).try_for_each(|(value, number)| bind(&mut statement, number, value))?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            found.push(read(row, kinds)?);
        }
    }
    Ok(found)
}

fn bind(statement: &mut Statement, number: usize, value: &Value) -> rusqlite::Result<()> {
    match value {
        Value::Integer(integer) => statement.raw_bind_parameter(number, integer),
        Value::Text(text) => statement.raw_bind_parameter(number, text),
        Value::Bytes(bytes) => statement.raw_bind_parameter(number, bytes),
    }
}

fn read(row: &Row, kinds: &[Kind]) -> rusqlite::Result<Vec<Value>> {
    let mut values = Vec::with_capacity(kinds.len());
    for (index, kind) in kinds.iter().enumerate() {
        values.push(match kind {
            Kind::Integer => Value::Integer(row.get(index)?),
            Kind::Text => Value::Text(row.get(index)?),
            Kind::Bytes => Value::Bytes(row.get(index)?),
        });
    }
    Ok(values)
}
