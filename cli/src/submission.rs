//! `submission`: the answers that were handed in.

use clap::Subcommand;
use quittance_formats::UserId;
use quittance_proto::verification::v1::{
    GetArtifactRequest, GetSubmissionRequest, ListSubmissionsRequest, Submission, WithdrawSubmissionRequest,
};
use quittance_verification::domain::ids::{Key, RevisionId, SubmissionId};

use crate::{
    Context,
    input::text_or_empty,
    output::{Field, Limit, Listing, Page, Record},
    word::Word,
};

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
    Artifact {
        id: SubmissionId,
        /// The role that it fills, as `quittance submission show` lists it
        role: Key,
    },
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
