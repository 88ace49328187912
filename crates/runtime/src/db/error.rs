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
        match error.code().unwrap_or_default().as_bytes() {
            b"23505" | b"40001" | b"40P01" => Self::Conflict(cause),
            b"53100" => Self::Full(cause),
            [b'2', b'1'..=b'3', ..] | [b'4', b'2', ..] | [b'P', b'0', ..] | b"XX001" | b"XX002" => {
                Self::Rejected(cause)
            }
            _ => Self::Unavailable(cause),
        }
    }
}

impl From<rusqlite::Error> for DbError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::{ErrorCode::*, ffi};

        let cause = error.to_string().into();
        let Some(error) = error.sqlite_error() else { return Self::Rejected(cause) };
        match (error.code, error.extended_code.get()) {
            (_, ffi::SQLITE_CONSTRAINT_PRIMARYKEY | ffi::SQLITE_CONSTRAINT_UNIQUE) => Self::Conflict(cause),
            (DiskFull, _) => Self::Full(cause),
            (Unknown | DatabaseCorrupt | TooBig | ConstraintViolation | TypeMismatch, _) => {
                Self::Rejected(cause)
            }
            _ => Self::Unavailable(cause),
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
