//! Everything that the service can refuse, and how the API reports it.

use quittance_runtime::db::DbError;
use quittance_runtime::problem::Problem;
use tonic::{Code, Status};

use crate::domain::Refusal;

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
}

impl Error {
    pub fn not_found(kind: &'static str, name: impl ToString) -> Self {
        Self::NotFound { kind, name: name.to_string() }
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
        }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        Problem::from(error).into()
    }
}
