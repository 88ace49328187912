//! A private `quittance up`, for the demo and the benchmark.

use std::{env, path::Path, process::Stdio};

use anyhow::{Context, ensure};
use secrecy::{ExposeSecret, SecretString};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{Signals, environment};
use crate::client::{Client, ClientConfig};

/// Runs `work` against a server of its own in `data`, giving it the server's process id. The server is
/// stopped however the work ends.
pub async fn with_own_server<T>(
    data: &Path,
    database: Option<&SecretString>,
    settings: Option<&Path>,
    work: impl AsyncFnOnce(Client, u32) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let mut signals = Signals::catch()?;
    let mut server = spawn(data, database, settings)?;
    let (lifeline, stdout, pid) = (server.stdin.take(), server.stdout.take(), server.id());
    let work = async {
        let announcement = BufReader::new(stdout.context("no stdout")?).lines().next_line().await?;
        ensure!(announcement.is_some(), "the services did not start");
        work(ClientConfig::read(data)?.connect(None)?, pid.context("no process id")?).await
    };
    let outcome = tokio::select! {
        biased;
        outcome = work => outcome,
        () = signals.next() => Err(anyhow::anyhow!("interrupted")),
        exit = server.wait() => Err(anyhow::anyhow!("the services stopped ({})", exit?)),
    };
    drop(lifeline);
    let exit = server.wait().await?;
    let result = outcome?;
    ensure!(exit.success(), "the services did not stop cleanly ({exit})");
    Ok(result)
}

fn spawn(data: &Path, database: Option<&SecretString>, settings: Option<&Path>) -> anyhow::Result<Child> {
    let mut up = Command::new(env::current_exe()?);
    up.args(["up", "--json", "--port", "0", "--until-stdin-closes", "--data"]).arg(data);
    if let Some(file) = settings {
        up.arg("--settings").arg(file);
    }
    // Settings in the environment are probably a real system's, which is no place for made-up money.
    for (name, _) in environment::variables() {
        up.env_remove(name);
    }
    up.envs(database.map(|url| ("QUITTANCE_DATABASE", url.expose_secret())));
    up.env("RUST_LOG", env::var_os("RUST_LOG").unwrap_or("warn".into()));
    // In a group of its own, it does not hear Ctrl-C twice: from the terminal, and then from us.
    up.process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start the services")
}
