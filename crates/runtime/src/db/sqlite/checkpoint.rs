//! Moves the log into the database while commits go on, so that none of them waits for the bulk of it.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use rusqlite::{ffi::SQLITE_IOERR_FSYNC, wal::CheckpointMode};
use tokio::sync::Notify;

use super::{Sqlite, connection::blocking};
use crate::db::{DbError, Shared, driver::Driver};

/// Commits queue at the disk behind a checkpoint's writes, so it makes few at a time.
const CHECKPOINT_PAGES: i32 = 1024;
/// Starting the log over makes the writer wait, so that is done less often.
const LOG_PAGES: i32 = 4096;
const INTERVAL: Duration = Duration::from_millis(20);

pub async fn keep_log_short(shared: Weak<Shared>, committed: Arc<Notify>) {
    loop {
        committed.notified().await;
        tokio::time::sleep(INTERVAL).await;
        let Some(shared) = shared.upgrade() else { return };
        let Driver::Sqlite(sqlite) = &shared.driver else { return };
        // The log keeps what a checkpoint could not write, and a commit reports a full disk.
        if let Err(error) = checkpoint_if_long(&shared, sqlite).await {
            tracing::debug!(%error, "a checkpoint failed");
        }
    }
}

async fn checkpoint_if_long(shared: &Shared, sqlite: &Sqlite) -> Result<(), DbError> {
    let checkpoint = |mode| {
        sqlite.checkpointer.with(move |connection| {
            connection.wal_checkpoint_v2(Some("main"), mode).inspect_err(|error| {
                if error.sqlite_extended_error_code() == Some(SQLITE_IOERR_FSYNC) {
                    halt(error);
                }
            })
        })
    };
    let (written, moved) = checkpoint(CheckpointMode::NOOP).await?;
    if written - moved < CHECKPOINT_PAGES {
        return Ok(());
    }
    checkpoint(CheckpointMode::PASSIVE).await?;
    // SQLite syncs only once it has caught up, and by then the writer would be waiting.
    let file = sqlite.file.clone();
    blocking(move || file.sync_data().unwrap_or_else(|error| halt(&error))).await;
    if written < LOG_PAGES {
        return Ok(());
    }

    // The log starts over only if a commit finds all of it moved.
    let turn = shared.turn_to_write().await?;
    let caught_up = checkpoint(CheckpointMode::PASSIVE).await;
    turn.give_back();
    caught_up.map(drop)
}

/// After a failed sync, pages that count as moved may be lost, and a later sync would not say so. Only the log
/// still has them. The next start reads all of it again, provided that nothing empties it first.
fn halt(error: &dyn std::error::Error) -> ! {
    eprintln!("stopping, because the disk failed to sync a database: {error}; mend the disk and start again");
    std::process::abort()
}

/// Lets the task above see that its database is gone.
impl Drop for Sqlite {
    fn drop(&mut self) {
        self.committed.notify_one();
    }
}
