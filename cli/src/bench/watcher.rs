//! Follows the event stream, until it has shown every operation of the run.

use std::{collections::HashSet, time::Duration};

use anyhow::Context;
use hdrhistogram::Histogram;
use quittance_formats::OperationId;
use quittance_proto::{
    admission::v1::{Operation, WatchOperationsRequest, WatchOperationsResponse},
    convert,
};
use tokio::{
    sync::oneshot,
    task::JoinHandle,
    time::{Instant, sleep_until},
};
use tonic::Streaming;

use super::workload::Workload;

/// How long a stream that still owes operations may go without showing one.
const PATIENCE: Duration = Duration::from_mins(1);

pub struct Watcher {
    total: oneshot::Sender<u64>,
    task: JoinHandle<anyhow::Result<Histogram<u64>>>,
}

impl Watcher {
    /// From now on, counts the run's operations that come in a state that `is_awaited`.
    pub async fn open(workload: &Workload, is_awaited: fn(&Operation) -> bool) -> anyhow::Result<Self> {
        let opened = workload.client.admission().watch_operations(WatchOperationsRequest::default()).await;
        let mut stream = opened.context("cannot watch")?.into_inner();
        stream.message().await?.context("the stream ended before it began")?;
        let (run, (total, told)) = (workload.run.clone(), oneshot::channel());
        let counts =
            move |operation: &Operation| operation.request_id.starts_with(&run) && is_awaited(operation);
        Ok(Self { total, task: tokio::spawn(follow(stream, counts, told)) })
    }

    /// Waits until `total` have come. Gives the microseconds from each one's last state to its arrival.
    pub async fn finish(self, total: u64) -> anyhow::Result<Histogram<u64>> {
        // If it has stopped listening, its task says why.
        let _ = self.total.send(total);
        self.task.await?.context("a watcher failed")
    }
}

async fn follow(
    mut stream: Streaming<WatchOperationsResponse>,
    counts: impl Fn(&Operation) -> bool,
    mut told: oneshot::Receiver<u64>,
) -> anyhow::Result<Histogram<u64>> {
    let (mut seen, mut lags) = (HashSet::<OperationId>::new(), Histogram::new(3)?);
    let (mut total, mut progressed) = (None, Instant::now());
    while total.is_none_or(|total| lags.len() < total) {
        tokio::select! {
            biased;
            number = &mut told, if total.is_none() => (total, progressed) = (Some(number?), Instant::now()),
            event = stream.message() => {
                if let Some(operation) = event?.context("the stream ended")?.operation.filter(&counts)
                    && seen.insert(operation.operation_id.parse()?)
                {
                    lags.record(lag(&operation)?.as_micros().try_into()?)?;
                    progressed = Instant::now();
                }
            }
            () = sleep_until(progressed + PATIENCE), if total.is_some() => {
                anyhow::bail!("the stream showed {} operations of {}", lags.len(), total.unwrap_or_default());
            }
        }
    }
    Ok(lags)
}

fn lag(operation: &Operation) -> anyhow::Result<Duration> {
    let changed =
        operation.history.last().and_then(|change| change.time).context("an event has no history")?;
    Ok(quittance_runtime::now().since(convert::read_timestamp(changed)))
}
