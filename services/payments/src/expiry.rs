//! Expires the holds that nobody settled in time.
//!
//! Every replica does this, with no leader: a hold ends once, so the slower one changes nothing.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use quittance_runtime::{
    db::{Database, DbError},
    writer::Writer,
};
use tokio::time::Instant;

use crate::{
    domain::{Command, HoldKey, Outcome},
    store::{self, LedgerStore},
};

const INTERVAL: Duration = Duration::from_millis(250);
/// A backlog takes turns with live calls, this many holds at a time.
const HOLDS_PER_SWEEP: usize = 256;
/// How long a hold that cannot be expired is passed over, so that it delays no other.
const DAMAGED_FOR: Duration = Duration::from_mins(1);

pub async fn run(database: &Database, writer: &Writer<LedgerStore>) -> Infallible {
    let mut damaged = HashMap::new();
    loop {
        match sweep(database, writer, &mut damaged).await {
            Ok(HOLDS_PER_SWEEP..) => continue,
            Ok(_) => {}
            Err(error) => tracing::debug!(%error, "cannot expire holds now"),
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Returns how many holds it dealt with.
async fn sweep(
    database: &Database,
    writer: &Writer<LedgerStore>,
    damaged: &mut HashMap<HoldKey, Instant>,
) -> Result<usize, DbError> {
    damaged.retain(|_, since| since.elapsed() < DAMAGED_FOR);
    let mut due = store::due_holds(database, HOLDS_PER_SWEEP + damaged.len()).await?;
    due.retain(|key| !damaged.contains_key(key));
    let outcomes = writer.submit_all(due.iter().cloned().map(Command::Expire).collect()).await;
    for (key @ (tenant, hold), outcome) in due.iter().zip(outcomes) {
        let cause = match outcome {
            Ok(Outcome::Error(error)) => error.to_string(),
            Err(error @ (DbError::Rejected(_) | DbError::Conflict(_))) => error.to_string(),
            Err(outage) => return Err(outage),
            Ok(_) => continue,
        };
        tracing::error!(%tenant, %hold, cause, "cannot expire a hold; run `quittance audit`");
        damaged.insert(key.clone(), Instant::now());
    }
    Ok(due.len())
}
