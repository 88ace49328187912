//! `bench`: paid calls through the public API, timed, and then checked against the books.
//!
//! The buyers and the seller share one thread, to leave the rest of the machine to the services.

mod goods;
mod load;
mod observer;
mod seller;
mod usage;
mod workload;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context as _, ensure};
use clap::Args;
use load::{Pace, Tally};
use observer::Observer;
use quittance_runtime::files;
use secrecy::SecretString;
use usage::Usage;
use workload::{Shape, Workload};

use crate::{Context, client::Client, output::Record, server};

#[derive(Args)]
pub struct Command {
    /// Run the services in this folder, and keep it [default: a scratch folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Run the services on this PostgreSQL database. To use it twice, keep its keys with --data
    #[arg(long, value_name = "URL")]
    database: Option<SecretString>,
    /// Use the system that --config names, on this machine. Its records of the run stay for good
    #[arg(long, conflicts_with_all = ["data", "database"])]
    running: bool,
    /// Count this process and its descendants too, such as PostgreSQL. May be repeated
    #[arg(long = "pid", value_name = "PID")]
    pids: Vec<u32>,
    /// Check this run's calls and balances, but skip the audit of the whole store
    #[arg(long)]
    no_audit: bool,
    /// Turn on metrics and traces, scrape every second, and receive this share of the calls' traces
    #[arg(long, value_name = "RATIO", num_args = 0..=1, default_missing_value = "0.01", conflicts_with = "running")]
    telemetry: Option<f64>,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    shape: Shape,
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let result = if self.running {
            self.measure(context.connect()?, &self.pids).await?
        } else {
            let scratch;
            let data = match &self.data {
                Some(data) => data.as_path(),
                None => {
                    scratch = scratch_folder()?;
                    scratch.path()
                }
            };
            files::create_private_dir(data)?;
            ensure!(
                self.database.is_some() || !is_in_memory(data),
                "{} is in memory, where a sync costs nothing; give --data a folder on a disk",
                data.display()
            );
            let observer = self.telemetry.map(Observer::start).transpose()?;
            let measure = async |client, pid| {
                let servers = [&self.pids[..], &[pid]].concat();
                match &observer {
                    Some(observer) => observer.watch(self.measure(client, &servers)).await,
                    None => self.measure(client, &servers).await,
                }
            };
            let settings = observer.as_ref().map(Observer::settings);
            let result = server::with_own_server(data, self.database.as_ref(), settings, measure).await?;
            result.with_some("spans", observer.as_ref().map(Observer::spans))
        };
        context.out.record(&result)
    }

    async fn measure(&self, client: Client, servers: &[u32]) -> anyhow::Result<Record> {
        let workload =
            Arc::new(Workload::set_up(client.clone(), &self.shape).await.context("cannot set up")?);
        let usage = || [Usage::of_families(servers), Usage::of(std::process::id())];
        let before = usage();
        let tally = load::run(workload.clone(), self.pace).await?;
        let after = usage();
        let [servers, own] = [0, 1].map(|which| Some(after[which]?.since(before[which]?)));

        ensure!(!tally.latencies.is_empty(), "no call ended while the run was measured");
        workload.replay(&tally.samples).await?;
        workload.reconcile(tally.ended, tally.matched).await?;
        if !self.no_audit {
            crate::audit::ensure_passes(&client).await?;
        }
        Ok(describe(self.pace, &tally, servers, own))
    }
}

fn describe(pace: Pace, tally: &Tally, servers: Option<Usage>, own: Option<Usage>) -> Record {
    let milliseconds = |quantile| (tally.latencies.value_at_quantile(quantile) as f64 / 10.0).round() / 100.0;
    let per_second = u128::from(tally.latencies.len()) * 1_000_000 / tally.measured_for.as_micros().max(1);
    let per_call = |time: Duration| u64::try_from(time.as_micros() / u128::from(tally.ended)).ok();
    Record::default()
        .with("concurrency", pace.concurrency())
        .with_some("rate", pace.rate)
        .with_some("calls_per_second", u64::try_from(per_second).ok())
        .with("p50_ms", milliseconds(0.5))
        .with("p99_ms", milliseconds(0.99))
        .with_some("rss_mb", servers.map(|usage| usage.resident_kib.div_ceil(1024)))
        .with("calls", tally.ended)
        .with("refused", tally.refused)
        .with_some("unsent", pace.rate.map(|_| tally.unsent))
        .with_some("server_cpu_us_per_call", servers.and_then(|usage| per_call(usage.processor)))
        .with_some("bench_cpu_us_per_call", own.and_then(|usage| per_call(usage.processor)))
        .with_some("disk_bytes_per_call", servers.map(|usage| usage.bytes_written / tally.ended))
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
