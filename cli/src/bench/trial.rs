//! One measurement of a system that is serving: the load, what follows it, the checks and the figures.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use clap::{Args, value_parser};
use futures::future::{OptionFuture, try_join_all};
use hdrhistogram::Histogram;
use quittance_runtime::db::Location;

use super::{
    bounties::Bounties,
    job::{self, Job},
    load::{self, Pace, Tally},
    refunds::Refunds,
    revocation,
    shape::Shape,
    usage::Usage,
    watcher::Watcher,
    workload::Workload,
};
use crate::{client::Client, output::Record, server::Service};

#[derive(Args)]
pub struct Trial {
    /// Check this run's calls and balances, but skip the audit of the whole store
    #[arg(long)]
    no_audit: bool,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    shape: Shape,
    /// Follow the event stream this many times over, and report how far behind it is
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = value_parser!(u32).range(..=32))]
    watchers: u32,
    /// Afterwards, refund every call that was paid for
    #[arg(long, conflicts_with = "bounties")]
    refund: bool,
    /// Check in the sandbox, and afterwards revoke the verifier and wait until every operation is flagged
    #[arg(long, conflicts_with = "check")]
    revoke: bool,
}

/// The system that is measured.
pub struct Subject<'a> {
    pub client: Client,
    pub pids: &'a [u32],
    pub store: Option<&'a Location>,
}

impl Trial {
    pub async fn run(&self, subject: Subject<'_>) -> anyhow::Result<Record> {
        let (client, pace) = (&subject.client, self.pace.for_outputs_of(self.shape.output_bytes));
        let workload =
            Arc::new(Workload::set_up(client.clone(), &self.shape).await.context("cannot set up")?);
        let watch = |_| Watcher::open(&workload, |operation| operation.ending.is_some());
        let watchers = try_join_all((0..self.watchers).map(watch)).await?;

        let (tally, mut result) = match workload.sandbox.as_ref().filter(|_| self.shape.bounties) {
            Some(sandbox) => {
                let bounties = Bounties { workload: workload.clone(), revision: sandbox.revision };
                subject.measure(Arc::new(bounties), pace).await?
            }
            None => subject.measure(workload.clone(), pace).await?,
        };
        workload.reconcile(if self.shape.bounties { 0 } else { tally.ended }, tally.sales.len()).await?;

        let lags = try_join_all(watchers.into_iter().map(|watcher| watcher.finish(tally.ended))).await?;
        if let Some(lags) = lags.into_iter().reduce(|all, each| all + each) {
            result = result
                .with("watch_lag_p50_ms", quantile(&lags, 0.5))
                .with("watch_lag_p99_ms", quantile(&lags, 0.99));
        }
        if self.revoke {
            let took = revocation::revoke(&workload, tally.ended).await.context("cannot revoke")?;
            result = result
                .with("revoke_ms", milliseconds(took.answered))
                .with("flagged_ms", milliseconds(took.flagged));
        }
        if self.refund {
            let pace = pace.for_exactly(tally.sales.len().try_into()?);
            let job = Arc::new(Refunds { client: client.clone(), sales: tally.sales });
            let refunds = load::run(job.clone(), pace).await?;
            job::replay(&*job, client, &refunds.samples).await?;
            workload.accounts.reconcile(client, 0).await?;
            result = result
                .with("refunds", refunds.ended)
                .with_some("refunds_per_second", refunds.per_second())
                .with("refund_p50_ms", quantile(&refunds.latencies, 0.5))
                .with("refund_p99_ms", quantile(&refunds.latencies, 0.99));
        }
        if !self.no_audit {
            crate::audit::ensure_passes(client).await?;
        }
        Ok(result)
    }
}

impl Subject<'_> {
    async fn measure(&self, job: Arc<impl Job>, pace: Pace) -> anyhow::Result<(Tally, Record)> {
        let usage = || [Usage::of_families(self.pids), Usage::of(std::process::id())];
        let (stored_before, before) = (self.stored_bytes().await?, usage());
        let tally = load::run(job.clone(), pace).await?;
        let (after, stored_after) = (usage(), self.stored_bytes().await?);
        ensure!(tally.ended_in_time > 0, "no call ended while the run was measured");
        job::replay(&*job, &self.client, &tally.samples).await?;

        let [servers, own] = [0, 1].map(|which| Some(after[which]?.since(before[which]?)));
        let growth = stored_after.zip(stored_before).map(|(after, before)| after.saturating_sub(before));
        let per_call = |time: Duration| u64::try_from(time.as_micros() / u128::from(tally.ended)).ok();
        let figures = Record::default()
            .with("concurrency", pace.concurrency())
            .with_some("rate", pace.rate)
            .with_some("calls_per_second", tally.per_second())
            .with("p50_ms", quantile(&tally.latencies, 0.5))
            .with("p99_ms", quantile(&tally.latencies, 0.99))
            .with_some("rss_mb", servers.map(|usage| usage.resident_kib.div_ceil(1024)))
            .with("calls", tally.ended)
            .with("refused", tally.refused)
            .with_some("unsent", pace.rate.map(|_| tally.unsent))
            .with_some("server_cpu_us_per_call", servers.and_then(|usage| per_call(usage.processor)))
            .with_some("bench_cpu_us_per_call", own.and_then(|usage| per_call(usage.processor)))
            .with_some("disk_bytes_per_call", servers.map(|usage| usage.bytes_written / tally.ended))
            .with_some("stored_bytes_per_call", growth.map(|bytes| bytes / tally.ended));
        Ok((tally, figures))
    }

    async fn stored_bytes(&self) -> anyhow::Result<Option<u64>> {
        let services = Service::ALL.into_iter().filter(|it| *it != Service::Signer).map(Service::name);
        OptionFuture::from(self.store.map(|store| store.size(services)))
            .await
            .transpose()
            .context("cannot size the store")
    }
}

/// In milliseconds.
pub fn quantile(microseconds: &Histogram<u64>, quantile: f64) -> f64 {
    milliseconds(Duration::from_micros(microseconds.value_at_quantile(quantile)))
}

pub fn milliseconds(time: Duration) -> f64 {
    (time.as_secs_f64() * 100_000.0).round() / 100.0
}
