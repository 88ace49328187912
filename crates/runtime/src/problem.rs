//! Errors as the API reports them: a status code, a stable reason, and a message for people.

use std::{collections::HashMap, fmt::Display, str::FromStr, time::Duration};

use quittance_proto::common::v1::ItemError;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

pub const DOMAIN: &str = "quittance";

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    code: Code,
    reason: &'static str,
    message: String,
    metadata: Vec<(&'static str, String)>,
    retry_after: Option<Duration>,
}

impl Problem {
    pub fn new(code: Code, reason: &'static str, message: impl Display) -> Self {
        Self { code, reason, message: message.to_string(), metadata: Vec::new(), retry_after: None }
    }

    /// A request's field is malformed. `rule` continues the sentence: "must not be negative".
    pub fn invalid(field: &str, rule: impl Display) -> Self {
        Self::new(Code::InvalidArgument, "INVALID_FIELD", format_args!("`{field}` {rule}"))
            .with("field", field)
    }

    pub fn missing(field: &str) -> Self {
        Self::invalid(field, "is required")
    }

    /// Adds a variable part of the message, for programs to read.
    pub fn with(mut self, key: &'static str, value: impl Display) -> Self {
        self.metadata.push((key, value.to_string()));
        self
    }

    pub fn retry_after(self, delay: Duration) -> Self {
        Self { retry_after: Some(delay), ..self }
    }
}

impl From<Problem> for Status {
    fn from(problem: Problem) -> Self {
        let metadata: HashMap<_, _> =
            problem.metadata.into_iter().map(|(key, value)| (key.into(), value)).collect();
        let mut details = ErrorDetails::with_error_info(problem.reason, DOMAIN, metadata);
        if problem.retry_after.is_some() {
            details.set_retry_info(problem.retry_after);
        }
        Self::with_error_details(problem.code, problem.message, details)
    }
}

impl From<Problem> for ItemError {
    fn from(problem: Problem) -> Self {
        Self { reason: problem.reason.into(), message: problem.message }
    }
}

/// Reads a required text field.
pub fn required<T: FromStr<Err: Display>>(field: &str, text: &str) -> Result<T, Problem> {
    optional(field, text)?.ok_or_else(|| Problem::missing(field))
}

/// Reads a text field that may be left empty.
pub fn optional<T: FromStr<Err: Display>>(field: &str, text: &str) -> Result<Option<T>, Problem> {
    (!text.is_empty()).then(|| text.parse()).transpose().map_err(|rule| Problem::invalid(field, rule))
}

/// Reads a field that is not text, such as an amount, a duration or an enum.
pub fn checked<T: TryFrom<V, Error: Display>, V>(field: &str, value: V) -> Result<T, Problem> {
    T::try_from(value).map_err(|cause| Problem::invalid(field, format_args!("is not valid: {cause}")))
}
