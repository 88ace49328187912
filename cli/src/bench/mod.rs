//! `bench`: paid calls through the public API, timed, and then checked against the books.
//!
//! The buyers and the seller share one thread, to leave the rest of the machine to the services.

mod accounts;
mod bounties;
mod goods;
mod grants;
mod job;
mod load;
mod observer;
mod refunds;
mod refusal;
mod revocation;
mod seller;
mod shape;
pub mod trial;
mod usage;
mod watcher;
mod workload;

use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::Args;
use observer::Observer;
use quittance_runtime::{db::Location, files};
use secrecy::SecretString;
use trial::{Subject, Trial};

use crate::{
    Context,
    output::Record,
    server::{OwnServer, Started},
};

#[derive(Args)]
pub struct Command {
    /// Run the services in this folder, and keep it [default: a scratch folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Run the services on this PostgreSQL database. To use it twice, keep its keys with --data
    #[arg(long, value_name = "URL")]
    database: Option<SecretString>,
    /// Run each of the four services in a process of its own
    #[arg(long, conflicts_with = "telemetry")]
    apart: bool,
    /// Use the system that --config names, on this machine. Its records of the run stay for good
    #[arg(long, conflicts_with_all = ["data", "database", "apart"])]
    running: bool,
    /// Count this process and its descendants too, such as PostgreSQL. May be repeated
    #[arg(long = "pid", value_name = "PID")]
    pids: Vec<u32>,
    /// Turn on metrics and traces, scrape every second, and receive this share of the calls' traces
    #[arg(long, value_name = "RATIO", num_args = 0..=1, default_missing_value = "0.01", conflicts_with = "running")]
    #[arg(value_parser = read_ratio)]
    telemetry: Option<f64>,
    #[command(flatten)]
    trial: Trial,
}

fn read_ratio(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio)).ok_or("must be a number from 0 to 1")
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let result = if self.running {
            self.trial.run(Subject { client: context.connect()?, pids: &self.pids, store: None }).await?
        } else if let Some(data) = &self.data {
            self.measure_own_server(data).await?
        } else {
            self.measure_own_server(scratch_folder()?.path()).await?
        };
        context.out.record(&result)
    }

    async fn measure_own_server(&self, data: &Path) -> anyhow::Result<Record> {
        files::create_private_dir(data)?;
        ensure!(
            self.database.is_some() || !is_in_memory(data),
            "{} is in memory, where a sync costs nothing; give --data a folder on a disk",
            data.display()
        );
        let store = self.database.clone().map_or_else(|| Location::Sqlite(data.into()), Location::Postgres);
        let observer = self.telemetry.map(Observer::start).transpose()?;
        let measure = async |Started { client, pids, took }| {
            let pids = [&self.pids[..], &pids].concat();
            let measured = self.trial.run(Subject { client, pids: &pids, store: Some(&store) });
            let result = match &observer {
                Some(observer) => observer.watch(measured).await?,
                None => measured.await?,
            };
            Ok(result.with("startup_ms", trial::milliseconds(took)))
        };
        let settings = observer.as_ref().map(Observer::settings);
        let server = OwnServer { data, database: self.database.as_ref(), settings, apart: self.apart };
        Ok(server.run(measure).await?.with_some("spans", observer.as_ref().map(Observer::spans)))
    }
}

/// Many systems keep their temporary files in memory, and then the current folder serves.
fn scratch_folder() -> anyhow::Result<tempfile::TempDir> {
    let parent = Some(std::env::temp_dir()).filter(|folder| !is_in_memory(folder)).unwrap_or(".".into());
    Ok(tempfile::Builder::new().prefix("quittance-bench-").tempdir_in(parent)?)
}

fn is_in_memory(folder: &Path) -> bool {
    const TMPFS: i128 = 0x0102_1994;
    const RAMFS: i128 = 0x8584_58f6;
    rustix::fs::statfs(folder).is_ok_and(|system| matches!(system.f_type.into(), TMPFS | RAMFS))
}
