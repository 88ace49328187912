//! A private system in child processes, for the demo and the benchmark.

use std::{
    env,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, ensure};
use futures::future::select_all;
use secrecy::{ExposeSecret, SecretString};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{Service, Signals, environment};
use crate::client::{Client, ClientConfig};

pub struct OwnServer<'a> {
    pub data: &'a Path,
    pub database: Option<&'a SecretString>,
    pub settings: Option<&'a Path>,
    /// Whether each service has a process of its own.
    pub apart: bool,
}

pub struct Started {
    pub client: Client,
    pub pids: Vec<u32>,
    /// From the first process's launch until all four services served.
    pub took: Duration,
}

impl<'a> OwnServer<'a> {
    /// One process on SQLite, with default settings.
    pub fn in_folder(data: &'a Path) -> Self {
        Self { data, database: None, settings: None, apart: false }
    }

    /// Starts the services and does `work`. They are stopped however it ends.
    pub async fn run<T>(self, work: impl AsyncFnOnce(Started) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let (mut signals, launch) = (Signals::catch()?, Instant::now());
        let mut servers = self.spawn().context("cannot start the services")?;
        let lifelines: Vec<_> = servers.iter_mut().map(|server| server.stdin.take()).collect();
        let pids = servers.iter().filter_map(Child::id).collect();
        let stdout = servers.first_mut().and_then(|admission| admission.stdout.take());
        let work = async {
            let announcement = BufReader::new(stdout.context("no stdout")?).lines().next_line().await?;
            ensure!(announcement.is_some(), "the services did not start");
            let took = launch.elapsed();
            work(Started { client: ClientConfig::read(self.data)?.connect(None)?, pids, took }).await
        };
        let mut outcome = tokio::select! {
            biased;
            outcome = work => outcome,
            () = signals.next() => Err(anyhow!("interrupted")),
            (exit, ..) = select_all(servers.iter_mut().map(|server| Box::pin(server.wait()))) => {
                Err(anyhow!("the services stopped ({})", exit?))
            }
        };
        // Admission is first, since its open calls need the others.
        for (mut server, lifeline) in servers.into_iter().zip(lifelines) {
            drop(lifeline);
            let exit = server.wait().await?;
            if outcome.is_ok() && !exit.success() {
                outcome = Err(anyhow!("the services did not stop cleanly ({exit})"));
            }
        }
        outcome
    }

    fn spawn(&self) -> anyhow::Result<Vec<Child>> {
        if !self.apart {
            return Ok(vec![self.command(&["up", "--port", "0"])?.spawn()?]);
        }
        // Admission must know where its peers will be, so free ports are picked here.
        let free = Service::ALL.map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let addresses = free.into_iter().map(|free| free?.local_addr()).collect::<Result<Vec<_>, _>>()?;
        let places = || Service::ALL.into_iter().zip(&addresses);
        let serve = |(service, address): (Service, &SocketAddr)| {
            let peers = places().filter(|(peer, _)| *peer != Service::Admission).map(|(peer, address)| {
                (format!("QUITTANCE_PEERS__{}", peer.name().to_uppercase()), format!("http://{address}"))
            });
            Ok(self
                .command(&["serve", service.name(), "--listen", &address.to_string()])?
                .envs(peers)
                .spawn()?)
        };
        places().map(serve).collect()
    }

    fn command(&self, arguments: &[&str]) -> anyhow::Result<Command> {
        let mut command = Command::new(env::current_exe()?);
        command.args(arguments).args(["--json", "--until-stdin-closes", "--data"]).arg(self.data);
        if let Some(file) = self.settings {
            command.arg("--settings").arg(file);
        }
        // Settings in the environment are probably a real system's, which is no place for made-up money.
        for (name, _) in environment::variables() {
            command.env_remove(name);
        }
        command.envs(self.database.map(|url| ("QUITTANCE_DATABASE", url.expose_secret())));
        command.env("RUST_LOG", env::var_os("RUST_LOG").unwrap_or("warn".into()));
        // In a group of its own, it does not hear Ctrl-C twice: from the terminal, and then from us.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        Ok(command)
    }
}
