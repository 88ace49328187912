//! `problem`: what is to be solved, and the verifiers that judge it.

mod bench;
mod check;
mod folder;

use clap::Subcommand;
use folder::Folder;
use quittance_proto::verification::v1::{
    FileChunk, GetProblemFileRequest, GetProblemRevisionRequest, Implementation, ListProblemRevisionsRequest,
    ProblemRevision, PublishProblemRequest, RevokeImplementationRequest, get_problem_file_request::File,
};
use quittance_verification::domain::ids::{ImplementationId, RevisionId};

use crate::{
    Context,
    input::text_or_empty,
    output::{Field, Limit, Listing, Page, Record},
    upload::pieces,
};

#[derive(Subcommand)]
pub enum Command {
    /// Run a folder's conformance cases and publish it. An unchanged folder keeps its ids
    Publish {
        #[command(flatten)]
        folder: Folder,
        /// Let anyone who has a run's link read it, with no credential
        #[arg(long)]
        public: bool,
    },
    /// Run a folder's conformance cases and, if you give one, an answer. Needs no server
    Check(check::Check),
    /// Show a revision, its contract and its implementations
    Show { revision: RevisionId },
    /// List revisions, newest first
    List {
        /// Only those of this problem
        #[arg(long)]
        slug: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Print one of a revision's files
    File {
        revision: RevisionId,
        /// A path such as public/instance, or an implementation's id for its module
        file: String,
    },
    /// Revoke an implementation, and every finished run that names it
    Revoke {
        implementation: ImplementationId,
        /// Why its claims no longer stand. Every reader of its runs sees this
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Measure durable verdicts per second, by submitting one answer over and over
    Bench(bench::Bench),
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (verification, out) = (|| anyhow::Ok(context.connect()?.verification()), context.out);
        match self {
            Self::Check(check) => check.run(out),
            Self::Bench(bench) => bench.run(context).await,
            Self::Publish { folder, public } => {
                let files = folder.read()?;
                let chunks = files.iter().flat_map(|(path, content)| {
                    pieces(content).map(|content| FileChunk { path: path.clone(), content })
                });
                let messages: Vec<_> =
                    chunks.map(|chunk| PublishProblemRequest { files: vec![chunk], public }).collect();
                let published =
                    verification()?.publish_problem(tokio_stream::iter(messages)).await?.into_inner();
                out.record(&describe_fully(
                    &published.revision.unwrap_or_default(),
                    &published.implementations,
                ))
            }
            Self::Show { revision } => {
                let request = GetProblemRevisionRequest { problem_revision_id: revision.to_string() };
                let found = verification()?.get_problem_revision(request).await?.into_inner();
                let revision = found.revision.unwrap_or_default();
                let contract = revision.contract.as_ref().map(|contract| out.text(&contract.statement_md));
                let record = describe_fully(&revision, &found.implementations)
                    .with_some("contract_statement_md", contract);
                out.record(&record.with("statement_md", out.text(&revision.statement_md)))
            }
            Self::List { slug, limit } => {
                let mut verification = verification()?;
                let fetch = async |page_size, page_token| {
                    let request =
                        ListProblemRevisionsRequest { page_size, page_token, slug: text_or_empty(&slug) };
                    let page = verification.list_problem_revisions(request).await?.into_inner();
                    Ok(Page::of(&page.revisions, describe, page.next_page_token))
                };
                let columns = &["problem_revision_id", "slug", "number", "public", "created_at"];
                out.list(Listing { name: "revisions", columns, limit }, fetch).await
            }
            Self::File { revision, file } => {
                let file = if file.parse::<ImplementationId>().is_ok() {
                    File::ImplementationId(file)
                } else {
                    File::Path(file)
                };
                let request =
                    GetProblemFileRequest { problem_revision_id: revision.to_string(), file: Some(file) };
                out.bytes(&verification()?.get_problem_file(request).await?.get_ref().content)
            }
            Self::Revoke { implementation, reason } => {
                let request = RevokeImplementationRequest {
                    implementation_id: implementation.to_string(),
                    reason_md: reason,
                };
                let revoked = verification()?.revoke_implementation(request).await?.into_inner();
                let record = Record::default().with("implementation_id", implementation.to_string());
                let record = record
                    .with_some("revoked_at", revoked.revocation.and_then(|revocation| revocation.revoked_at));
                out.record(&record.with("revoked_runs", revoked.revoked_runs))
            }
        }
    }
}

fn describe(revision: &ProblemRevision) -> Record {
    let sealing = revision.sealing.as_ref();
    Record::default()
        .with("problem_revision_id", revision.problem_revision_id.as_str())
        .with("slug", revision.slug.as_str())
        .with("number", revision.number)
        .with_some(
            "verifier_contract_id",
            revision.contract.as_ref().map(|contract| contract.verifier_contract_id.as_str()),
        )
        .with("public", revision.public)
        .with_some("max_submissions", revision.max_submissions)
        .with_some("sealed_from_stage", sealing.map(|sealing| sealing.from_stage.as_str()))
        .with_some("score_release_at", sealing.and_then(|sealing| sealing.score_release_at))
        .with_some("label_release_at", sealing.and_then(|sealing| sealing.label_release_at))
        .with_some("created_at", revision.created_at)
}

fn describe_fully(revision: &ProblemRevision, implementations: &[Implementation]) -> Record {
    let contract = revision.contract.clone().unwrap_or_default();
    let stages = contract.stages.iter().map(|stage| {
        Record::default().with("stage_key", stage.stage_key.as_str()).with("kind", stage.kind.as_str())
    });
    let implementations = implementations.iter().map(|implementation| {
        let state = match (implementation.current, &implementation.revocation) {
            (true, _) => "current",
            (_, Some(_)) => "revoked",
            _ => "superseded",
        };
        Record::default()
            .with("implementation_id", implementation.implementation_id.as_str())
            .with("stage_key", implementation.stage_key.as_str())
            .with("state", state)
            .with("content_hash", implementation.content_hash.as_str())
    });
    describe(revision)
        .with("roles", contract.roles.iter().map(|role| role.name.as_str()).collect::<Field>())
        .with("files", revision.files.iter().map(|file| file.path.as_str()).collect::<Field>())
        .with("stages", stages.collect::<Field>())
        .with("implementations", implementations.collect::<Field>())
}
