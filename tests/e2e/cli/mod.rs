//! The command line, as its users run it.

mod bench;
mod commands;
mod files;
mod mistakes;
mod servers;
mod tour;

use std::{fs, path::Path, process::Command};

pub use tour::shell_blocks;

use crate::harness::{Process, Ran, eventually, quittance, run};

/// `quittance` with the words of `line`, in `folder`, and with no deployment.
fn command_in(folder: &Path, line: &str) -> Command {
    let mut command = quittance();
    command.current_dir(folder).args(line.split_whitespace());
    command
}

async fn run_in(folder: &Path, line: &str) -> Ran {
    run(command_in(folder, line)).await
}

/// Starts a server, and waits for the first line of its log that has `marker`.
async fn start(mut command: Command, log: &Path, marker: &str) -> (Process, String) {
    let mut process = Process::spawn(&mut command, log);
    let line = eventually(marker, async || {
        let (has_exited, printed) = (process.exit_status().is_some(), fs::read_to_string(log).unwrap());
        assert!(!has_exited, "{command:?} exited:\n{printed}");
        printed
            .split_inclusive('\n')
            .find(|line| line.contains(marker) && line.ends_with('\n'))
            .map(String::from)
    });
    let line = line.await;
    (process, line)
}

/// Checks that a command failed with a message that has `cause`, and printed no result.
#[track_caller]
fn assert_fails(ran: Ran, cause: &str) {
    let ran = ran.exits(1);
    assert!(ran.stderr.contains(cause), "expected `{cause}` in: {}", ran.stderr);
    assert_eq!(ran.stdout, "");
}
