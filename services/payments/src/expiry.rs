//! Expires the holds that nobody settled in time.
//!
//! Every replica does this, with no leader: a hold ends once, so the slower one changes nothing.

use std::{convert::Infallible, time::Duration};

use quittance_runtime::{
    db::{Database, DbError},
    writer::Writer,
};

use crate::{
    domain::{Command, Outcome},
    store::{self, LedgerStore},
};

const INTERVAL: Duration = Duration::from_millis(250);
/// A backlog takes turns with live calls, this many holds at a time.
const HOLDS_PER_SWEEP: u16 = 256;

pub async fn run(database: &Database, writer: &Writer<LedgerStore>) -> Infallible {
    loop {
        match sweep(database, writer).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::debug!(%error, "cannot look for holds to expire"),
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Returns whether another sweep should follow at once.
async fn sweep(database: &Database, writer: &Writer<LedgerStore>) -> Result<bool, DbError> {
    let due = store::due_holds(database, HOLDS_PER_SWEEP.into()).await?;
    let outcomes = writer.submit_all(due.iter().cloned().map(Command::Expire).collect()).await;
    let mut made_progress = false;
    for ((tenant, hold), outcome) in due.iter().zip(outcomes) {
        match outcome {
            Ok(Outcome::Standing(standing)) => made_progress |= !standing.state.is_open(),
            failure => tracing::warn!(%tenant, %hold, ?failure, "cannot expire a hold"),
        }
    }
    Ok(made_progress && due.len() == usize::from(HOLDS_PER_SWEEP))
}
