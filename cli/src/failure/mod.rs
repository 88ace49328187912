//! Tells the user what went wrong, and what to do next.

use std::process::ExitCode;

use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::output::{ClosedPipe, note};

/// What a shell reports for a program that SIGPIPE ended.
const CLOSED_PIPE: u8 = 141;

/// Prints help, or a mistake on the command line. A mistake exits 1, as every other error does.
pub fn report_usage(usage: &clap::Error) -> ExitCode {
    let _ = usage.print();
    if usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    if error.is::<ClosedPipe>() {
        return CLOSED_PIPE.into();
    }
    let causes = error.chain().take_while(|cause| !cause.is::<Status>()).map(ToString::to_string);
    let status = error.chain().find_map(|cause| cause.downcast_ref::<Status>());
    note(format_args!("error: {}", causes.chain(status.map(describe)).collect::<Vec<_>>().join(": ")));
    if let Some(advice) = status.and_then(advice) {
        note(format_args!("next: {advice}"));
    }
    ExitCode::FAILURE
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

fn advice(status: &Status) -> Option<&'static str> {
    let reason = status.get_details_error_info().map(|info| info.reason);
    let is_from_a_service = reason.is_some();
    Some(match status.code() {
        _ if reason.is_some_and(|reason| reason.contains("DELIVER")) => {
            "check that the token is this call's; `quittance operation list` shows how your calls stand"
        }
        Code::Unauthenticated => {
            "check `token`, or the certificate under `[tls]`, in the file that --config or QUITTANCE_CONFIG names"
        }
        Code::PermissionDenied => "use another token, or change this one's roles in principals.toml",
        Code::InvalidArgument => "correct the command and run it again; --help describes its options",
        Code::NotFound => "check the name; the matching `list` command shows what exists",
        Code::AlreadyExists => "repeat the first request exactly, or use a new name or --request-id",
        Code::Unavailable | Code::ResourceExhausted if is_from_a_service => {
            "run the command again shortly; `quittance status` shows how things stand"
        }
        _ if is_from_a_service => return None,
        _ => {
            "check that Quittance is running at the addresses in the file that --config or QUITTANCE_CONFIG names"
        }
    })
}
