//! `problem bench`: how many durable verdicts a second a running service gives on one answer.

use std::time::{Duration, Instant};

use anyhow::ensure;
use clap::Args;
use futures::future::try_join_all;
use hdrhistogram::Histogram;
use quittance_proto::verification::v1::SubmitRequest;
use quittance_verification::domain::{Outcome, ids::RevisionId};
use serde::Deserialize;

use crate::{
    Context,
    bench::trial::quantile,
    output::Record,
    request::new_id,
    run::longest_wait,
    upload::{self, Work},
};

#[derive(Args)]
pub struct Bench {
    /// The revision. Every submission is a real one, and is kept
    revision: RevisionId,
    #[command(flatten)]
    work: Work,
    /// How many submissions are in flight
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u32).range(1..=4096))]
    concurrency: u32,
    /// How long to keep submitting
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

#[derive(Deserialize)]
struct Finished {
    result: Option<Outcome>,
    evidence_md: String,
}

impl Bench {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (client, answer) = (context.connect()?, self.work.read()?);
        let verdict = async || {
            let first = SubmitRequest {
                request_id: new_id().to_string(),
                problem_revision_id: self.revision.to_string(),
                wait: longest_wait(),
                ..Default::default()
            };
            let started = Instant::now();
            let response =
                client.verification().submit(tokio_stream::iter(upload::submission(first, &answer))).await?;
            let run: Finished = serde_json::from_str(&response.get_ref().run)?;
            ensure!(
                run.result.is_some_and(Outcome::is_decisive),
                "a run gave no verdict: {}",
                run.evidence_md
            );
            Ok(started.elapsed())
        };
        verdict().await?; // The first may have to compile the module.

        let started = Instant::now();
        let submitter = async |_| {
            let mut latencies = Vec::new();
            while started.elapsed() < Duration::from_secs(self.seconds.into()) {
                latencies.push(verdict().await?);
            }
            anyhow::Ok(latencies)
        };
        let latencies = try_join_all((0..self.concurrency).map(submitter)).await?.concat();
        let rate = latencies.len() as f64 / started.elapsed().as_secs_f64();
        let mut micros = Histogram::<u64>::new(3)?;
        for latency in latencies {
            micros.record(latency.as_micros().try_into()?)?;
        }
        let record =
            Record::default().with("verdicts", micros.len()).with("verdicts_per_second", rate.round());
        context
            .out
            .record(&record.with("p50_ms", quantile(&micros, 0.5)).with("p99_ms", quantile(&micros, 0.99)))
    }
}
