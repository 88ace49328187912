//! Requests that are safe to repeat, because they carry an idempotency key.

use std::{error::Error, time::Duration};

use clap::Args;
use quittance_formats::{Hex, RequestId};
use tokio::time::Instant;
use tonic::{Code, Response, Status};
use tonic_types::StatusExt;

use crate::{failure, output::note};

/// How long to wait when the service named no delay, as when it is down.
const DEFAULT_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_mins(1);

#[derive(Args)]
pub struct Idempotency {
    /// The idempotency key: a repeat gets the first answer and does nothing [default: a new one]
    #[arg(long, value_name = "ID", default_value_t = new_id(), hide_default_value = true)]
    request_id: RequestId,
    #[command(flatten)]
    retry: Retry,
}

#[derive(Args)]
pub struct Retry {
    /// How long to keep repeating the request while the service is unavailable
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = humantime::parse_duration)]
    retry_for: Duration,
}

pub fn new_id() -> RequestId {
    Hex::<16>(rand::random()).to_string().parse().expect("hex digits make a request id")
}

impl Retry {
    pub async fn send<T>(
        &self,
        mut rpc: impl AsyncFnMut() -> Result<Response<T>, Status>,
    ) -> Result<T, Status> {
        let mut failing_since = None;
        loop {
            let status = match rpc().await {
                Ok(response) => return Ok(response.into_inner()),
                Err(status) => status,
            };
            let was_cut_off = status.source().is_some();
            let delay = retry_delay(&status);
            let is_in_time =
                failing_since.map_or(delay, |since: Instant| since.elapsed() + delay) <= self.retry_for;
            if !(is_in_time && (was_cut_off || status.code() == Code::Unavailable)) {
                return Err(status);
            }
            failing_since.get_or_insert_with(|| {
                let patience = humantime::format_duration(self.retry_for);
                note(format_args!("{}; retrying for up to {patience}", failure::describe(&status)));
                Instant::now()
            });
            tokio::time::sleep(delay).await;
        }
    }
}

impl Idempotency {
    pub fn request_id(&self) -> String {
        self.request_id.to_string()
    }

    pub async fn send<T>(&self, rpc: impl AsyncFnMut() -> Result<Response<T>, Status>) -> anyhow::Result<T> {
        self.retry.send(rpc).await.map_err(|status| self.give_up(status))
    }

    /// Unless the request was plainly refused it may have taken effect, and only its id makes a repeat safe.
    fn give_up(&self, status: Status) -> anyhow::Error {
        use Code::{Cancelled, DeadlineExceeded, Internal, Unavailable, Unknown};

        match status.code() {
            Cancelled | DeadlineExceeded | Internal | Unavailable | Unknown => {
                let advice = format!("not confirmed, so repeat it with --request-id {}", self.request_id);
                anyhow::Error::from(status).context(advice)
            }
            _ => status.into(),
        }
    }
}

/// How long to wait before sending a request again. The service's delay is spread out, so that callers
/// who were refused together do not return together.
pub fn retry_delay(status: &Status) -> Duration {
    let asked = status.get_details_retry_info().and_then(|info| info.retry_delay);
    asked.unwrap_or(DEFAULT_DELAY).min(LONGEST_DELAY).mul_f64(rand::random_range(1.0..1.5))
}
