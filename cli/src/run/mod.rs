//! `run`: the record of each verification.

mod view;

use std::collections::BTreeSet;

use clap::{Args, Subcommand};
use quittance_formats::RunId;
use quittance_proto::verification::v1::{
    GetLogRequest, GetRunRequest, ListRunsRequest, RedactLogRequest, RedactionReason, RerunRequest,
    RevokeRunRequest, RunResult, RunSource, RunStatus,
    verification_service_client::VerificationServiceClient,
};
use quittance_runtime::client::Connection;
use quittance_verification::domain::ids::{ImplementationId, Key, RevisionId, SubmissionId};
use tonic::Code;
pub use view::{Wait, longest_wait, show};
use view::{describe, read};

use crate::{
    Context,
    input::text_or_empty,
    output::{Field, Limit, Listing, Page, Record, note},
    request::Idempotency,
    word::Word,
};

type Verification = VerificationServiceClient<Connection>;

#[derive(Subcommand)]
pub enum Command {
    /// Show one run; with --json, the specification's VerificationRun
    Show {
        id: RunId,
        #[command(flatten)]
        wait: Wait,
    },
    /// List runs, newest first
    List {
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        limit: Limit,
    },
    /// Print what a stage's verifier printed
    Log(Stage),
    /// Examine a submission again, in a new run
    Rerun {
        #[arg(required_unless_present = "revoked_by")]
        submission: Option<SubmissionId>,
        /// Every submission with a revoked run that this implementation executed, each at most once
        #[arg(long, value_name = "IMPLEMENTATION", conflicts_with_all = ["submission", "wait", "request_id"])]
        revoked_by: Option<ImplementationId>,
        /// Start it as an operator, although you are the problem's author
        #[arg(long)]
        manual: bool,
        #[command(flatten)]
        wait: Wait,
        #[command(flatten)]
        idempotency: Idempotency,
    },
    /// Retract a finished run's claim, for good
    Revoke {
        id: RunId,
        /// Why the claim no longer stands. Every reader of the run sees this
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Erase a stage's log, for good
    Redact {
        #[command(flatten)]
        stage: Stage,
        /// secret_material, personal_data or legal_requirement
        #[arg(long, value_parser = RedactionReason::parse)]
        reason: RedactionReason,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (mut verification, out) = (context.connect()?.verification(), context.out);
        match self {
            Self::Show { id, wait } => {
                let answer =
                    verification.get_run(GetRunRequest { run_id: id.to_string(), wait: None }).await?;
                wait.show(answer.into_inner().run, &mut verification, out).await
            }
            Self::List { filter, limit } => {
                let fetch = async |page_size, page_token| {
                    let request = ListRunsRequest { page_size, page_token, ..filter.request() };
                    let page = verification.list_runs(request).await?.into_inner();
                    let item = |run: &String| {
                        if out.json { Field::json(run) } else { describe(run).map(Field::from) }
                    };
                    let items = page.runs.iter().map(item).collect::<Result<_, _>>()?;
                    Ok(Page { items, next_page_token: page.next_page_token })
                };
                let columns = &["id", "created_at", "result", "score", "revoked"];
                out.list(Listing { name: "runs", columns, limit }, fetch).await
            }
            Self::Log(stage) => {
                let (run_id, stage_key) = stage.names();
                let log = verification.get_log(GetLogRequest { run_id, stage_key }).await?.into_inner();
                out.bytes(&log.content)?;
                if log.truncated {
                    note("The log was cut at its limit.");
                }
                Ok(())
            }
            Self::Rerun { revoked_by: Some(implementation), manual, .. } => {
                out.record(&rerun_revoked(&mut verification, implementation, manual).await?)
            }
            Self::Rerun { submission, manual, wait, idempotency, .. } => {
                let (request_id, submission_id) = (idempotency.request_id(), text_or_empty(&submission));
                let request = RerunRequest { request_id, submission_id, wait: wait.duration(), manual };
                let rerun = idempotency.send(async || verification.rerun(request.clone()).await).await?;
                wait.show(rerun.run, &mut verification, out).await
            }
            Self::Revoke { id, reason } => {
                let request = RevokeRunRequest { run_id: id.to_string(), reason_md: reason };
                show(&verification.revoke_run(request).await?.get_ref().run, out)
            }
            Self::Redact { stage, reason } => {
                let (run_id, stage_key) = stage.names();
                let request = RedactLogRequest { run_id, stage_key, reason: reason.into() };
                show(&verification.redact_log(request).await?.get_ref().run, out)
            }
        }
    }
}

/// The request id is the implementation's, so the command can be repeated after an interruption.
async fn rerun_revoked(
    verification: &mut Verification,
    implementation: ImplementationId,
    manual: bool,
) -> anyhow::Result<Record> {
    let mut list = ListRunsRequest {
        implementation_id: implementation.to_string(),
        revoked: Some(true),
        ..Default::default()
    };
    let (mut reruns, mut withdrawn) = (BTreeSet::new(), BTreeSet::new());
    loop {
        let page = verification.list_runs(list.clone()).await?.into_inner();
        for run in &page.runs {
            let submission_id = read(run)?.submission_id.to_string();
            let request = RerunRequest {
                request_id: implementation.to_string(),
                submission_id: submission_id.clone(),
                wait: None,
                manual,
            };
            match verification.rerun(request).await {
                Err(status) if status.code() == Code::FailedPrecondition => withdrawn.insert(submission_id),
                rerun => reruns.insert(read(&rerun?.get_ref().run)?.id.to_string()),
            };
        }
        list.page_token = page.next_page_token;
        if list.page_token.is_empty() {
            let record = Record::default().with("reruns", reruns.into_iter().collect::<Field>());
            return Ok(record.with("withdrawn", withdrawn.into_iter().collect::<Field>()));
        }
    }
}

#[derive(Args)]
pub struct Filter {
    /// Only those with this result, such as refuted
    #[arg(long, value_parser = RunResult::parse)]
    result: Option<RunResult>,
    /// Only those that are queued, running or finished
    #[arg(long, value_parser = RunStatus::parse)]
    status: Option<RunStatus>,
    /// Only those of a delivery, or of a submission
    #[arg(long, value_parser = RunSource::parse)]
    source: Option<RunSource>,
    /// Only those on this problem revision
    #[arg(long)]
    revision: Option<RevisionId>,
    /// Only those of this submission
    #[arg(long)]
    submission: Option<SubmissionId>,
    /// Only those that this implementation executed
    #[arg(long)]
    implementation: Option<ImplementationId>,
    /// Only those with at least this score
    #[arg(long, value_name = "SCORE", allow_negative_numbers = true)]
    min_score: Option<f64>,
    /// Only those with at most this score
    #[arg(long, value_name = "SCORE", allow_negative_numbers = true)]
    max_score: Option<f64>,
    /// Only those that are revoked
    #[arg(long)]
    revoked: bool,
    /// Only those that wait for your review or attestation
    #[arg(long)]
    awaiting_me: bool,
}

impl Filter {
    fn request(&self) -> ListRunsRequest {
        ListRunsRequest {
            result: self.result.unwrap_or_default().into(),
            status: self.status.unwrap_or_default().into(),
            source: self.source.unwrap_or_default().into(),
            problem_revision_id: text_or_empty(&self.revision),
            submission_id: text_or_empty(&self.submission),
            implementation_id: text_or_empty(&self.implementation),
            min_score: self.min_score,
            max_score: self.max_score,
            revoked: self.revoked.then_some(true),
            awaiting_me: self.awaiting_me,
            ..Default::default()
        }
    }
}

/// One stage of one run.
#[derive(Args)]
pub struct Stage {
    run: RunId,
    /// The stage's key, as `quittance run show` lists it
    stage: Key,
}

impl Stage {
    pub fn names(&self) -> (String, String) {
        (self.run.to_string(), self.stage.to_string())
    }
}
