//! `submit` and `submission`: answers to problems.

use anyhow::ensure;
use clap::{Args, Subcommand};
use quittance_formats::{AccountId, BountyId, UserId};
use quittance_proto::payments::v1::GetAccountRequest;
use quittance_proto::verification::v1::{
    GetArtifactRequest, GetSubmissionRequest, ListSubmissionsRequest, Submission, SubmitRequest,
    WithdrawSubmissionRequest,
};
use quittance_verification::domain::ids::{Key, RevisionId, SubmissionId};
use tonic::Code;

use crate::{
    Context,
    input::text_or_empty,
    output::{Field, Limit, Listing, Page, Record},
    request::Idempotency,
    run::Wait,
    upload::{self, Work},
    word::Word,
};

#[derive(Args)]
pub struct Submit {
    /// The problem revision that this answers
    revision: RevisionId,
    #[command(flatten)]
    work: Work,
    /// The user for whom you did the work
    #[arg(long, value_name = "USER")]
    on_behalf_of: Option<UserId>,
    /// Compete for this bounty
    #[arg(long, value_name = "ID", requires = "payee")]
    bounty: Option<BountyId>,
    /// The account that gets the prize if this wins
    #[arg(long, value_name = "ACCOUNT", requires = "bounty")]
    payee: Option<AccountId>,
    #[command(flatten)]
    wait: Wait,
    #[command(flatten)]
    idempotency: Idempotency,
}

impl Submit {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let client = context.connect()?;
        // An entry whose payee has no account cannot win. Not everyone may look, so only a plain no stops it.
        if let Some(payee) = &self.payee {
            let found = client.payments().get_account(GetAccountRequest { account_id: payee.into() }).await;
            ensure!(
                !found.is_err_and(|status| status.code() == Code::NotFound),
                "there is no account `{payee}` to pay a prize to"
            );
        }
        let first = SubmitRequest {
            bounty_id: text_or_empty(&self.bounty),
            payee: text_or_empty(&self.payee),
            request_id: self.idempotency.request_id(),
            problem_revision_id: self.revision.to_string(),
            on_behalf_of: text_or_empty(&self.on_behalf_of),
            wait: self.wait.duration(),
            ..Default::default()
        };
        let messages = upload::submission(first, &self.work.read()?);
        let mut verification = client.verification();
        let submitted = self
            .idempotency
            .send(async || verification.submit(tokio_stream::iter(messages.clone())).await)
            .await?;
        self.wait.show(submitted.run, &mut verification, context.out).await
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Show a submission and its current verdict
    Show { id: SubmissionId },
    /// List submissions, newest first
    List {
        /// Only those to this problem revision
        #[arg(long)]
        revision: Option<RevisionId>,
        /// Only this user's
        #[arg(long)]
        user: Option<UserId>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Print one of a submission's artifacts
    Artifact { id: SubmissionId, role: Key },
    /// Delete a submission's artifacts for good. Its summary, hashes, runs and logs stay
    Withdraw { id: SubmissionId },
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (mut verification, out) = (context.connect()?.verification(), context.out);
        match self {
            Self::Show { id } => {
                let request = GetSubmissionRequest { submission_id: id.to_string() };
                let found = verification.get_submission(request).await?.into_inner();
                let (verdict, submission) = (found.verdict().word(), found.submission.unwrap_or_default());
                let summary = Some(&submission.summary_md).filter(|summary| !summary.is_empty());
                let record =
                    describe(&submission).with("verdict", verdict).with_text("run_id", &found.run_id);
                out.record(
                    &record
                        .with_some("score", found.score)
                        .with_some("summary_md", summary.map(|summary| out.text(summary))),
                )
            }
            Self::List { revision, user, limit } => {
                let fetch = async |page_size, page_token| {
                    let (problem_revision_id, user_id) = (text_or_empty(&revision), text_or_empty(&user));
                    let request = ListSubmissionsRequest {
                        page_size,
                        page_token,
                        problem_revision_id,
                        user_id,
                        ..Default::default()
                    };
                    let page = verification.list_submissions(request).await?.into_inner();
                    Ok(Page::of(&page.submissions, describe, page.next_page_token))
                };
                let columns = &["submission_id", "user_id", "created_at", "withdrawn_at"];
                out.list(Listing { name: "submissions", columns, limit }, fetch).await
            }
            Self::Artifact { id, role } => {
                let request = GetArtifactRequest { submission_id: id.to_string(), role: role.to_string() };
                out.bytes(&verification.get_artifact(request).await?.get_ref().content)
            }
            Self::Withdraw { id } => {
                let request = WithdrawSubmissionRequest { submission_id: id.to_string() };
                out.record(&describe(
                    &verification
                        .withdraw_submission(request)
                        .await?
                        .into_inner()
                        .submission
                        .unwrap_or_default(),
                ))
            }
        }
    }
}

fn describe(submission: &Submission) -> Record {
    let attempt = submission.attempt.clone().unwrap_or_default();
    let artifacts = submission.artifacts.iter().map(|artifact| {
        Record::default()
            .with("role", artifact.role.as_str())
            .with("size_bytes", artifact.size_bytes)
            .with("content_hash", artifact.content_hash.as_str())
    });
    Record::default()
        .with("submission_id", submission.submission_id.as_str())
        .with("attempt_id", attempt.attempt_id)
        .with("problem_revision_id", attempt.problem_revision_id)
        .with("user_id", attempt.user_id)
        .with_text("on_behalf_of", &attempt.on_behalf_of)
        .with_text("bounty_id", &submission.bounty_id)
        .with_text("payee", &submission.payee)
        .with("artifacts", artifacts.collect::<Field>())
        .with_some("created_at", submission.created_at)
        .with_some("withdrawn_at", submission.withdrawn_at)
}
