//! Prints a run, at once or when it has finished.

use std::time::Duration;

use anyhow::Context as _;
use clap::Args;
use quittance_proto::{convert, verification::v1::GetRunRequest};
use quittance_verification::domain::{document::VerificationRun, run::Status};

use super::Verification;
use crate::output::{Field, Output, Record};

#[derive(Args, Clone, Copy)]
pub struct Wait {
    /// Wait until the run has finished
    #[arg(long)]
    wait: bool,
}

pub fn longest_wait() -> Option<prost_types::Duration> {
    Some(convert::duration(Duration::from_mins(1)))
}

impl Wait {
    pub fn duration(self) -> Option<prost_types::Duration> {
        longest_wait().filter(|_| self.wait)
    }

    /// One request waits a minute at most, and a review can take days.
    pub async fn show(
        self,
        mut run: String,
        verification: &mut Verification,
        out: Output,
    ) -> anyhow::Result<()> {
        while let VerificationRun { id, status: Status::Queued | Status::Running, .. } = read(&run)?
            && self.wait
        {
            let answer =
                verification.get_run(GetRunRequest { run_id: id.to_string(), wait: longest_wait() }).await;
            run = answer
                .with_context(|| format!("stopped waiting; `quittance run show {id} --wait` goes on"))?
                .into_inner()
                .run;
        }
        show(&run, out)
    }
}

/// Prints a VerificationRun: as it is under `--json`, and otherwise what matters most in it.
pub fn show(run: &str, out: Output) -> anyhow::Result<()> {
    out.either(&Field::json(run)?, describe(run)?)
}

pub(super) fn read(run: &str) -> serde_json::Result<VerificationRun> {
    serde_json::from_str(run)
}

pub(super) fn describe(run: &str) -> serde_json::Result<Record> {
    let run = read(run)?;
    let stages = run.stage_results.iter().map(|stage| {
        let log = stage.log.as_ref().map(|log| match (&log.redaction, log.truncated) {
            (Some(_), _) => "(log redacted)".to_owned(),
            (None, truncated) => {
                format!("(log of {} bytes{})", log.size_bytes, if truncated { ", cut" } else { "" })
            }
        });
        Record::default()
            .with("key", stage.stage_key.as_str())
            .with("result", stage.headline())
            .with_some("log", log)
    });
    Ok(Record::default()
        .with("id", run.id.to_string())
        .with("result", run.headline())
        .with_some("score", run.score)
        .with_some("revoked", run.revocation.as_ref().map(|revocation| revocation.revoked_at.as_str()))
        .with_some(
            "because",
            run.revocation.as_ref().map(|revocation| revocation.reason_md.lines().collect::<Field>()),
        )
        .with("submission", run.submission_id.to_string())
        .with("created_at", run.created_at.as_str())
        .with("stages", stages.collect::<Field>())
        .with("evidence", run.evidence_md.lines().filter(|line| !line.is_empty()).collect::<Field>()))
}
