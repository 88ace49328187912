//! `--revoke`: retracts the verifier that decided the whole run.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use quittance_proto::verification::v1::RevokeImplementationRequest;

use super::{watcher::Watcher, workload::Workload};

/// Both are from the start of the request.
pub struct Revocation {
    pub answered: Duration,
    /// When the event stream showed the last operation with `run_revoked`.
    pub flagged: Duration,
}

pub async fn revoke(workload: &Workload, operations: u64) -> anyhow::Result<Revocation> {
    let request = RevokeImplementationRequest {
        implementation_id: workload
            .sandbox
            .as_ref()
            .context("no verifier to revoke")?
            .implementation_id
            .clone(),
        reason_md: "A benchmark of revocation.".into(),
    };
    let watcher = Watcher::open(workload, |operation| operation.run_revoked).await?;
    let start = Instant::now();
    let runs = workload.client.verification().revoke_implementation(request).await?.get_ref().revoked_runs;
    let answered = start.elapsed();
    // A bounty's losing entries have runs too.
    ensure!(runs >= operations, "{runs} runs were revoked for {operations} operations");
    watcher.finish(operations).await?;
    Ok(Revocation { answered, flagged: start.elapsed() })
}
