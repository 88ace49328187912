//! Child processes that never outlive their test.

use std::{
    fs::File,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use super::eventually;

/// A child that is ended when this is dropped, or when the test binary itself is killed.
pub struct Process {
    child: Child,
    last_signal: Signal,
    /// A shell that signals the child once our end of its standard input closes.
    watchdog: Child,
}

impl Process {
    /// Starts `command`, and appends all that it prints to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        Self::ended_by(Signal::KILL, command, log)
    }

    pub(super) fn ended_by(last_signal: Signal, command: &mut Command, log: &Path) -> Self {
        let log = File::options().create(true).append(true).open(log).unwrap();
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let watchdog = Command::new("sh")
            .args(["-c", &format!("read _; kill -{} {}", last_signal.as_raw(), child.id())])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Self { child, last_signal, watchdog: watchdog.unwrap() }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Sends `signal`, unless the process has exited.
    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            kill_process(self.pid(), signal).unwrap();
        }
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub async fn exited(&mut self) -> ExitStatus {
        eventually("the process exits", async || self.exit_status()).await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.watchdog.kill();
        let _ = self.watchdog.wait();
        self.signal(self.last_signal);
        let _ = self.child.wait();
    }
}
