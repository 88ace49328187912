//! Waits for an operation's ending.

use std::time::Duration;

use anyhow::ensure;
use quittance_proto::{
    admission::v1::{Operation, OperationState},
    convert,
};
use tokio::time::Instant;

use crate::{output::note, word::Word};

/// A wait in short stretches, so that the user hears what holds it up.
pub struct Vigil {
    started: Instant,
    patience: Duration,
    last_news: String,
}

impl Vigil {
    const STRETCH: Duration = Duration::from_secs(10);

    pub fn new(patience: Option<Duration>) -> Self {
        Self {
            started: Instant::now(),
            patience: patience.unwrap_or(Duration::MAX),
            last_news: String::new(),
        }
    }

    pub fn next_wait(&self) -> Duration {
        self.patience.saturating_sub(self.started.elapsed()).min(Self::STRETCH)
    }

    /// Fails if the operation is still open and the time is up.
    pub fn has_ended(&mut self, operation: &Operation) -> anyhow::Result<bool> {
        if operation.ending.is_some() {
            return Ok(true);
        }
        let (id, state) = (&operation.operation_id, operation.state().word());
        let deliver_by = operation.deferral.filter(|it| it.waiting).and_then(|it| it.deadline);
        let news = match (&operation.setback, operation.state()) {
            (Some(setback), _) => Some(format!("{id} is held up: {} {}", setback.reason, setback.remedy)),
            (None, OperationState::ApprovalRequired) => {
                Some(format!("{id} waits until someone else runs `quittance approval approve {id}`"))
            }
            _ if operation.pending_run_id.is_empty() => deliver_by.map(|it| {
                format!("{id} waits for its seller to deliver, until {}", convert::read_timestamp(it))
            }),
            _ => Some(format!("{id} waits for the run {}", operation.pending_run_id)),
        };
        if let Some(news) = news.filter(|news| *news != self.last_news) {
            note(news.trim_end());
            self.last_news = news;
        }
        ensure!(
            !self.next_wait().is_zero(),
            "{id} is still {state} and goes on; follow it with `quittance operation wait {id}`"
        );
        Ok(false)
    }
}
