//! Sends the calls, in a closed loop or at a fixed rate, and times them.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, bail};
use clap::value_parser;
use hdrhistogram::Histogram;
use parking_lot::Mutex;
use quittance_formats::OperationId;
use quittance_proto::admission::v1::Operation;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use super::{job::Job, refusal};

/// One call in this many is kept, to be verified and replayed. It is prime, so every payer has its turn.
const SAMPLE_INTERVAL: usize = 199;
/// By default, no more calls are in flight than have this much output between them.
const BYTES_IN_FLIGHT: u32 = 256 << 20;
const FOR_EVER: u32 = u32::MAX;

#[derive(clap::Args, Clone, Copy)]
#[command(next_help_heading = "Load")]
pub struct Pace {
    /// How many calls are in flight, or with --rate may be [default: 256, or 8192 with --rate; fewer for large outputs]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    concurrency: Option<u32>,
    /// How long to measure [default: 15; with --calls, until they are made]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    seconds: Option<u32>,
    /// How long to call before measuring [default: 5; with --calls, 0]
    #[arg(long, value_name = "SECONDS")]
    warmup: Option<u32>,
    /// Stop after this many calls, such as to fill a store
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    calls: Option<u32>,
    /// Start this many calls a second whatever the answers, time each from its planned start, and never retry
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub rate: Option<u32>,
}

impl Pace {
    pub fn concurrency(self) -> u32 {
        self.concurrency.unwrap_or(if self.rate.is_some() { 8192 } else { 256 })
    }

    pub fn for_outputs_of(self, bytes: u32) -> Self {
        let fitting = self.concurrency().min(BYTES_IN_FLIGHT / bytes);
        Self { concurrency: self.concurrency.or(Some(fitting)), ..self }
    }

    /// A closed loop, with the same concurrency, that is measured from the first call to the last.
    pub fn for_exactly(self, calls: u32) -> Self {
        Self { calls: Some(calls), seconds: None, warmup: None, rate: None, ..self }
    }

    fn window(self, start: Instant) -> Range<Instant> {
        let (warmup, seconds) = if self.calls.is_some() { (0, FOR_EVER) } else { (5, 15) };
        let from = start + Duration::from_secs(self.warmup.unwrap_or(warmup).into());
        from..from + Duration::from_secs(self.seconds.unwrap_or(seconds).into())
    }
}

pub struct Tally {
    /// Calls that ended while the run was measured.
    pub ended_in_time: u64,
    /// In microseconds, for the calls that ended after the warm-up.
    pub latencies: Histogram<u64>,
    pub measured_for: Duration,
    /// Requests that the service refused while the run was measured.
    pub refused: u64,
    /// Planned calls that were not sent in that time, because too many were in flight.
    pub unsent: u64,
    /// Every call that ended, in the warm-up and after the measurement too.
    pub ended: u64,
    /// Those that were charged for.
    pub sales: Vec<OperationId>,
    /// Calls by their numbers, with their receipts.
    pub samples: Vec<(usize, String)>,
}

impl Tally {
    pub fn per_second(&self) -> Option<u64> {
        (u128::from(self.ended_in_time) * 1_000_000 / self.measured_for.as_micros().max(1)).try_into().ok()
    }
}

struct Load<J> {
    job: Arc<J>,
    pace: Pace,
    window: Range<Instant>,
    started: AtomicUsize,
    tally: Mutex<Tally>,
}

pub async fn run(job: Arc<impl Job>, pace: Pace) -> anyhow::Result<Tally> {
    let start = Instant::now();
    let tally = Tally {
        ended_in_time: 0,
        latencies: Histogram::new(3)?,
        measured_for: Duration::ZERO,
        refused: 0,
        unsent: 0,
        ended: 0,
        sales: Vec::new(),
        samples: Vec::new(),
    };
    let load =
        Arc::new(Load { job, pace, window: pace.window(start), started: 0.into(), tally: tally.into() });
    let mut tasks = match pace.rate {
        Some(rate) => load.open_loop(start, rate).await?,
        None => (0..pace.concurrency()).map(|_| load.clone().closed_loop()).collect(),
    };
    while let Some(ended) = tasks.join_next().await {
        ended??;
    }
    let Load { window, tally, .. } = Arc::into_inner(load).context("a caller is still running")?;
    Ok(Tally { measured_for: Instant::now().min(window.end) - window.start, ..tally.into_inner() })
}

impl<J: Job> Load<J> {
    /// The number of the call to start at `time`, unless the run is over.
    fn next_call(&self, time: Instant) -> Option<usize> {
        let number = self.started.fetch_add(1, Ordering::Relaxed);
        let is_wanted = time < self.window.end && self.pace.calls.is_none_or(|calls| number < calls as usize);
        is_wanted.then_some(number)
    }

    async fn closed_loop(self: Arc<Self>) -> anyhow::Result<()> {
        loop {
            let start = Instant::now();
            let Some(call) = self.next_call(start) else { return Ok(()) };
            self.send(call, start).await?;
        }
    }

    /// Returns the calls that are still in flight once the last has started.
    async fn open_loop(
        self: &Arc<Self>,
        start: Instant,
        rate: u32,
    ) -> anyhow::Result<JoinSet<anyhow::Result<()>>> {
        let mut tasks = JoinSet::new();
        for planned in (0..).map(|n| start + Duration::from_secs(n) / rate) {
            let Some(call) = self.next_call(planned) else { break };
            if planned > Instant::now() {
                sleep_until(planned).await;
            }
            tokio::task::coop::consume_budget().await;
            while let Some(ended) = tasks.try_join_next() {
                ended??;
            }
            if tasks.len() < self.pace.concurrency() as usize {
                let load = self.clone();
                tasks.spawn(async move { load.send(call, planned).await });
            } else {
                self.tally.lock().unsent += u64::from(self.window.contains(&planned));
            }
        }
        Ok(tasks)
    }

    async fn send(&self, call: usize, start: Instant) -> anyhow::Result<()> {
        let patience = refusal::PATIENCE.saturating_add(self.job.seller_delay());
        loop {
            let delay = match self.job.attempt(call).await {
                Ok(None) if start.elapsed() <= patience => continue,
                Ok(None) => bail!("a call has not ended in {}", humantime::format_duration(patience)),
                Ok(Some(operation)) => return self.record(call, operation, start),
                Err(error) => refusal::delay(error, start).context("a call failed")?,
            };
            self.tally.lock().refused += u64::from(self.window.contains(&Instant::now()));
            if self.pace.rate.is_some() {
                return Ok(());
            }
            sleep(delay).await;
        }
    }

    fn record(&self, call: usize, operation: Operation, start: Instant) -> anyhow::Result<()> {
        let (end, ending, mut tally) =
            (Instant::now(), operation.ending.unwrap_or_default(), self.tally.lock());
        tally.ended += 1;
        if ending.charged > 0 {
            tally.sales.push(operation.operation_id.parse()?);
        }
        tally.ended_in_time += u64::from(self.window.contains(&end));
        // A call that is stalled when the measurement ends must not escape it.
        if end >= self.window.start {
            tally.latencies.record((end - start).as_micros().try_into()?)?;
        }
        if call.is_multiple_of(SAMPLE_INTERVAL) {
            tally.samples.push((call, ending.receipt));
        }
        Ok(())
    }
}
