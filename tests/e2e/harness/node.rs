//! One `quittance` server process, which can be killed and started again at the same addresses.

use std::{
    net::SocketAddr,
    path::PathBuf,
    process::{Command, ExitStatus},
    sync::Mutex,
};

use rustix::process::{Pid, Signal};
use tonic::transport::Endpoint;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::{Process, quittance, until};

/// In the order of their ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Service {
    Admission,
    Payments,
    Verification,
    Signer,
}

impl Service {
    pub const ALL: [Self; 4] = [Self::Admission, Self::Payments, Self::Verification, Self::Signer];

    pub fn name(self) -> &'static str {
        ["admission", "payments", "verification", "signer"][self as usize]
    }
}

pub struct Node {
    arguments: Vec<String>,
    pub(super) serves: Vec<(Service, SocketAddr)>,
    log: PathBuf,
    process: Mutex<Option<Process>>,
}

impl Node {
    pub(super) fn new(arguments: Vec<String>, serves: Vec<(Service, SocketAddr)>, log: PathBuf) -> Self {
        Self { arguments, serves, log, process: Mutex::default() }
    }

    /// Where it listens; for `quittance up`, where admission does.
    pub fn address(&self) -> SocketAddr {
        self.serves[0].1
    }

    /// The command that starts it.
    pub fn command(&self) -> Command {
        let mut command = quittance();
        command.args(&self.arguments);
        command
    }

    /// Starts it, and does not wait.
    pub fn launch(&self) {
        self.launch_as(self.command());
    }

    /// Starts a variation on [`Node::command`].
    pub fn launch_as(&self, mut command: Command) {
        self.kill();
        *self.process.lock().unwrap() = Some(Process::spawn(&mut command, &self.log));
    }

    /// Starts it, after a `kill -9` if it is running, and waits until it serves.
    pub async fn restart(&self) {
        self.launch();
        self.ready().await;
    }

    pub async fn ready(&self) {
        until("the server is ready", async || {
            assert!(self.is_running(), "the server exited:\n{}", self.log());
            self.is_serving().await
        })
        .await;
    }

    pub async fn is_serving(&self) -> bool {
        for (service, _) in &self.serves {
            if self.health(*service).await != Some(ServingStatus::Serving) {
                return false;
            }
        }
        true
    }

    /// What `service` says of its health, if it answers.
    pub async fn health(&self, service: Service) -> Option<ServingStatus> {
        let (_, address) = self.serves.iter().find(|(served, _)| *served == service)?;
        let channel = Endpoint::from_shared(format!("http://{address}")).unwrap().connect().await.ok()?;
        Some(HealthClient::new(channel).check(HealthCheckRequest::default()).await.ok()?.get_ref().status())
    }

    pub fn is_running(&self) -> bool {
        self.process.lock().unwrap().as_mut().is_some_and(|process| process.exit_status().is_none())
    }

    pub fn pid(&self) -> Pid {
        self.process.lock().unwrap().as_ref().expect("it was started").pid()
    }

    pub fn signal(&self, signal: Signal) {
        self.process.lock().unwrap().as_mut().expect("it was started").signal(signal);
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.process.lock().unwrap().take();
    }

    /// Sends SIGTERM, and waits for the exit.
    pub async fn stop(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.exited().await
    }

    pub async fn exited(&self) -> ExitStatus {
        let mut process = self.process.lock().unwrap().take().expect("it was started");
        process.exited().await
    }

    /// All that it has printed, over all its lives.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let last = lines[lines.len().saturating_sub(15)..].join("\n");
            eprintln!("--- the last lines of {}\n{last}", self.log.display());
        }
    }
}
