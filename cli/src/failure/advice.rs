//! What to do about a failure that no service reported.

use std::{
    error::Error,
    io::{self, ErrorKind},
    path::Path,
};

use clap::error::ContextKind;
use tonic::{Code, Status};

use crate::kind::KINDS;

pub fn on_usage(usage: &clap::Error) -> Option<String> {
    let argument = usage.get(ContextKind::InvalidArg)?.to_string();
    if argument == "--data" {
        return Some("this command talks to running services; name their folder with --config DIR".into());
    }
    let value = usage.get(ContextKind::InvalidValue)?.to_string();
    if argument.ends_with("<DURATION>") {
        return Some("give a length of time with its unit, such as 250ms, 2s, 1h or 30days".into());
    }
    if argument.starts_with("--config") {
        return Some("give --config a file, or unset QUITTANCE_CONFIG if it is empty".into());
    }
    let rule = usage.source()?.to_string();
    let wanted = KINDS.iter().find(|kind| rule.contains(&format!("`{}`", kind.prefix)))?;
    Some(match KINDS.iter().find(|kind| value.starts_with(kind.prefix) && kind.prefix != wanted.prefix) {
        Some(given) => format!("that is the id of the {}; {}", given.noun, wanted.where_to_look()),
        None => wanted.where_to_look(),
    })
}

pub fn on_io(error: &anyhow::Error) -> Option<&'static str> {
    Some(match error.chain().find_map(|cause| cause.downcast_ref::<io::Error>())?.kind() {
        ErrorKind::NotFound => "check the path, and the folder that you are in",
        ErrorKind::IsADirectory => "give a file, not a folder",
        ErrorKind::NotADirectory => "give a folder, not a file",
        ErrorKind::AlreadyExists => "give another path, since nothing is overwritten",
        ErrorKind::PermissionDenied => "run this as a user who has that permission",
        ErrorKind::AddrInUse => "stop the program that has that port, or use another",
        ErrorKind::AddrNotAvailable => "listen on one of this machine's own addresses",
        ErrorKind::ConnectionRefused => "check that the server is running, and that its address is right",
        _ => return None,
    })
}

/// The request reached nothing, or something other than the service that it was for.
pub fn on_no_answer(status: &Status, config: &Path) -> String {
    let (cause, config) = (super::describe(status), config.display());
    if cause.contains("certificate") {
        format!("check `[tls]` in {config}, and that the services' certificates are for its addresses")
    } else if status.code() == Code::Unimplemented {
        format!("check that each address in {config} is that service's own")
    } else if cause.contains("corrupt message") || cause.contains("frame with invalid size") {
        format!("check the addresses in {config}: https:// if the services have `[tls]`, and else http://")
    } else {
        format!(
            "check that Quittance is running at the addresses in {config}; \
             `quittance status` tries each, and `quittance up` starts it"
        )
    }
}
