//! Runs the command line.

use std::{
    fs::File,
    io::{Seek, Write},
    process::{Command, Stdio},
};

use super::PATIENCE;

/// The binary under test, free of the settings of whoever runs the tests.
/// `QUITTANCE_TEST_BINARY` names another build, such as a release.
pub fn quittance() -> Command {
    let built = env!("CARGO_BIN_EXE_quittance");
    let mut command = Command::new(std::env::var_os("QUITTANCE_TEST_BINARY").unwrap_or(built.into()));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("QUITTANCE_"))
    {
        command.env_remove(name);
    }
    command
}

/// What a command did.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\nstdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// Runs any command to its end.
pub async fn run(command: Command) -> Ran {
    finish(command, Stdio::null()).await
}

pub async fn run_with_input(command: Command, input: impl AsRef<[u8]>) -> Ran {
    let mut file: File = tempfile::tempfile().unwrap();
    file.write_all(input.as_ref()).and_then(|()| file.rewind()).unwrap();
    finish(command, file.into()).await
}

async fn finish(command: Command, input: Stdio) -> Ran {
    let shown = format!("{command:?}");
    let output = tokio::process::Command::from(command).stdin(input).kill_on_drop(true).output();
    let output = tokio::time::timeout(2 * PATIENCE, output).await.unwrap_or_else(|_| panic!("{shown} hangs"));
    let output = output.unwrap_or_else(|error| panic!("cannot run {shown}: {error}"));
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}
