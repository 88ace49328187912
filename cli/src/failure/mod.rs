//! Tells the user what went wrong, and what to do next.

mod advice;
mod refusal;

use std::{path::Path, process::ExitCode};

use tonic::Status;
use tonic_types::StatusExt;

use crate::output::{ClosedPipe, note};

/// What a shell reports for a program that SIGPIPE ended.
const CLOSED_PIPE: u8 = 141;

/// Context for an error that says what to do about it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Next(pub &'static str);

/// Prints help, or a mistake on the command line. A mistake exits 1, as every other error does.
pub fn report_usage(usage: &clap::Error) -> ExitCode {
    let _ = usage.print();
    suggest(advice::on_usage(usage));
    if usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// Prints why `command` failed, when it was given the client file `config`.
pub fn report(error: &anyhow::Error, command: &str, config: &Path) -> ExitCode {
    if error.is::<ClosedPipe>() {
        return CLOSED_PIPE.into();
    }
    let given = error.downcast_ref().map(Next::to_string);
    let status = error.chain().find_map(|cause| cause.downcast_ref::<Status>());
    let causes = error.chain().take_while(|cause| !cause.is::<Status>()).map(ToString::to_string);
    let mut causes: Vec<_> =
        causes.filter(|cause| given.as_ref() != Some(cause)).chain(status.map(describe)).collect();
    // Some libraries quote their cause as well as returning it.
    causes.dedup_by(|cause, outer| outer.ends_with(cause.as_str()));
    note(format_args!("error: {}", causes.join(": ")));
    suggest(match status.map(|status| (status, status.get_details_error_info())) {
        Some((status, Some(info))) => refusal::advice(status.code(), &info, command, config),
        Some((status, None)) => Some(advice::on_no_answer(status, config)),
        None => advice::on_io(error).map(String::from).or(given),
    });
    ExitCode::FAILURE
}

pub fn suggest(next: Option<String>) {
    if let Some(next) = next {
        note(format_args!("next: {next}"));
    }
}

/// A status in one line: its message, and its stable reason if it has one.
pub fn describe(status: &Status) -> String {
    if let Some(info) = status.get_details_error_info() {
        return format!("{} ({})", status.message(), info.reason);
    }
    match anyhow::Chain::new(status).skip(1).last() {
        Some(cause) => format!("no answer from the service: {cause}"),
        None if status.message().is_empty() => status.code().description().to_lowercase(),
        None => status.message().into(),
    }
}
