//! Database errors, sorted by what a caller can do about them.

use std::{sync::Arc, time::Duration};

use tonic::{Code, Status};

use crate::{batch::Lost, problem::Problem};

const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, thiserror::Error)]
pub enum DbError {
    /// Another transaction got there first. Trying again will see its rows.
    #[error("a concurrent write got in the way: {0}")]
    Conflict(Arc<str>),
    /// A write that fails so may or may not have been committed.
    #[error("the database is unavailable: {0}")]
    Unavailable(Arc<str>),
    #[error("the database's disk is full: {0}")]
    Full(Arc<str>),
    /// A constraint was broken or a row is unreadable. Trying again will not help.
    #[error("the database holds or was given a bad record: {0}")]
    Rejected(Arc<str>),
}

impl DbError {
    pub fn rejected(cause: impl std::fmt::Display) -> Self {
        Self::Rejected(cause.to_string().into())
    }
}

impl From<sqlx::Error> for DbError {
    fn from(error: sqlx::Error) -> Self {
        let cause = error.to_string().into();
        let sqlx::Error::Database(error) = error else {
            let is_unreadable = matches!(error, sqlx::Error::ColumnDecode { .. } | sqlx::Error::Decode(_));
            return if is_unreadable { Self::Rejected(cause) } else { Self::Unavailable(cause) };
        };
        let code = error.code().unwrap_or_default();
        if error.is_unique_violation() {
            Self::Conflict(cause)
        } else if error.try_downcast_ref::<sqlx::sqlite::SqliteError>().is_some() {
            // The low byte of SQLite's extended code is its primary code.
            match code.parse::<u32>().unwrap_or_default() & 0xFF {
                13 => Self::Full(cause),
                1 | 11 | 18 | 19 | 20 => Self::Rejected(cause),
                _ => Self::Unavailable(cause),
            }
        } else {
            match code.as_bytes() {
                b"40001" | b"40P01" => Self::Conflict(cause),
                b"53100" => Self::Full(cause),
                [b'2', b'1'..=b'3', ..] | [b'4', b'2', ..] | [b'P', b'0', ..] => Self::Rejected(cause),
                _ => Self::Unavailable(cause),
            }
        }
    }
}

impl From<Lost> for DbError {
    fn from(lost: Lost) -> Self {
        Self::Unavailable(lost.to_string().into())
    }
}

/// The cause goes to the log and not to the caller, since it may name the database's host or its rows.
impl From<DbError> for Problem {
    fn from(error: DbError) -> Self {
        let unavailable =
            |reason, message| Self::new(Code::Unavailable, reason, message).retry_after(RETRY_DELAY);
        match error {
            DbError::Conflict(_) => {
                unavailable("DATABASE_BUSY", "a concurrent write got in the way; try again")
            }
            DbError::Unavailable(_) => {
                unavailable("DATABASE_UNAVAILABLE", "the database is unavailable; try again")
            }
            DbError::Full(_) => {
                unavailable("DISK_FULL", "the database's disk is full; try again once it has room")
            }
            DbError::Rejected(_) => {
                tracing::error!(%error);
                Self::new(
                    Code::Internal,
                    "BAD_RECORD",
                    "a stored record is damaged; the service's log has the cause",
                )
            }
        }
    }
}

impl From<DbError> for Status {
    fn from(error: DbError) -> Self {
        Problem::from(error).into()
    }
}
