//! Everything that the service can refuse, and how the API reports it.

use std::fmt::Display;
use std::time::Duration;

use quittance_runtime::batch::Lost;
use quittance_runtime::db::DbError;
use quittance_runtime::problem::Problem;
use tonic::{Code, Status};

use crate::domain::Refusal;
use crate::domain::bounty::Unwelcome;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Request(#[from] Problem),
    #[error(transparent)]
    Database(#[from] DbError),
    #[error(transparent)]
    Stage(#[from] Refusal),
    #[error("there is no {kind} {name}")]
    NotFound { kind: &'static str, name: String },
    #[error("only {0} may do this")]
    Forbidden(&'static str),
    #[error("this belongs to a protected stage, and is withheld until label release")]
    Sealed,
    #[error("this could give away work that has not been paid for, and is withheld")]
    Unpaid,
    #[error(transparent)]
    Bounty(#[from] Unwelcome),
    #[error("this entry has won its bounty, so only an operator may withdraw it")]
    Sold,
    #[error("this is the output of a paid call, which is kept only while its run is open")]
    Delivered,
    // The message may quote the folder, and travels in a header.
    #[error("{0:.1000}")]
    BadFolder(String),
    #[error("conformance failed, so nothing was published: {}", .0.join(" | "))]
    Nonconforming(Vec<String>),
    #[error("this `request_id` was first used with a different `{0}`")]
    ChangedRequest(&'static str),
    #[error("this revision takes at most {0} submissions from each user")]
    TooManySubmissions(u32),
    #[error("the submission was withdrawn, and its artifacts are deleted")]
    Withdrawn,
    #[error("the run has not finished")]
    Unfinished,
    #[error("{what} is over the limit of {limit}")]
    TooLarge { what: String, limit: String },
    #[error("too many uploads are under way; try again")]
    Overloaded,
}

impl Error {
    pub fn not_found(kind: &'static str, name: impl ToString) -> Self {
        Self::NotFound { kind, name: name.to_string() }
    }

    /// Refuses more than `most` bytes, which is a whole number of KiB.
    pub fn check_size(what: impl Display, bytes: usize, most: usize) -> Result<()> {
        if bytes <= most {
            return Ok(());
        }
        let limit = if most.is_multiple_of(1 << 20) {
            format!("{} MiB", most >> 20)
        } else {
            format!("{} KiB", most >> 10)
        };
        Err(Self::TooLarge { what: what.to_string(), limit })
    }
}

impl From<Lost> for Error {
    fn from(lost: Lost) -> Self {
        Self::Database(lost.into())
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let problem = |code, reason| Self::new(code, reason, &error);
        match &error {
            Error::Request(problem) => problem.clone(),
            Error::Database(error) => error.clone().into(),
            Error::Stage(Refusal::NotAssigned) => problem(Code::PermissionDenied, "NOT_ASSIGNED"),
            Error::Stage(Refusal::StageNotOpen) => problem(Code::FailedPrecondition, "STAGE_NOT_OPEN"),
            Error::Stage(Refusal::AlreadyAnswered) => problem(Code::AlreadyExists, "ALREADY_ANSWERED"),
            Error::NotFound { kind, .. } => problem(Code::NotFound, "NOT_FOUND").with("kind", kind),
            Error::Forbidden(_) => problem(Code::PermissionDenied, "FORBIDDEN"),
            Error::Sealed => problem(Code::PermissionDenied, "SEALED"),
            Error::Unpaid => problem(Code::PermissionDenied, "UNPAID"),
            Error::Bounty(Unwelcome::OtherRevision(_)) => {
                problem(Code::InvalidArgument, "BOUNTY_ON_OTHER_REVISION")
            }
            Error::Bounty(_) => problem(Code::FailedPrecondition, "BOUNTY_CLOSED"),
            Error::Sold => problem(Code::FailedPrecondition, "SUBMISSION_SOLD"),
            Error::Delivered => problem(Code::FailedPrecondition, "SUBMISSION_IS_DELIVERY"),
            Error::BadFolder(_) => problem(Code::InvalidArgument, "INVALID_PROBLEM"),
            Error::Nonconforming(_) => problem(Code::FailedPrecondition, "CONFORMANCE_FAILED"),
            Error::ChangedRequest(field) => {
                problem(Code::AlreadyExists, "REQUEST_CHANGED").with("field", field)
            }
            Error::TooManySubmissions(limit) => {
                problem(Code::FailedPrecondition, "TOO_MANY_SUBMISSIONS").with("limit", limit)
            }
            Error::Withdrawn => problem(Code::FailedPrecondition, "SUBMISSION_WITHDRAWN"),
            Error::Unfinished => problem(Code::FailedPrecondition, "RUN_NOT_FINISHED"),
            Error::TooLarge { limit, .. } => {
                problem(Code::InvalidArgument, "REQUEST_TOO_LARGE").with("limit", limit)
            }
            Error::Overloaded => problem(Code::Unavailable, "OVERLOADED").retry_after(Duration::from_secs(1)),
        }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        Problem::from(error).into()
    }
}
