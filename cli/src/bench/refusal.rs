//! Requests that the service turns away for now, and how long to go on asking.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tonic::{Code, Status};

use crate::request;

/// How long one request may go on being refused, or stay open beyond its seller's delay, before the run fails.
pub const PATIENCE: Duration = Duration::from_mins(2);

/// How long to wait before repeating a request that was first made at `start`. Any other failure is final.
pub fn delay(error: anyhow::Error, start: Instant) -> anyhow::Result<Duration> {
    let is_refusal = |status: &&Status| matches!(status.code(), Code::Unavailable | Code::ResourceExhausted);
    let refusal = error.downcast_ref().filter(is_refusal).filter(|_| start.elapsed() <= PATIENCE);
    refusal.map(request::retry_delay).ok_or(error)
}

pub async fn outlast<T>(request: impl AsyncFn() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let start = Instant::now();
    loop {
        match request().await {
            Ok(answer) => return Ok(answer),
            Err(error) => sleep(delay(error, start)?).await,
        }
    }
}
