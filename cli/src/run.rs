//! `run`: the record of each verification.

use clap::Subcommand;
use quittance_formats::RunId;
use quittance_proto::verification::v1::{GetRunRequest, ListRunsRequest, RunResult};
use serde::Deserialize;

use crate::{
    Context,
    output::{Field, Limit, Listing, Output, Page, Record},
    word::Word,
};

#[derive(Subcommand)]
pub enum Command {
    /// Show one run; with --json, the specification's VerificationRun
    Show { id: RunId },
    /// List runs, newest first
    List {
        /// Only those with this result, such as refuted
        #[arg(long, value_parser = RunResult::parse)]
        result: Option<RunResult>,
        #[command(flatten)]
        limit: Limit,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (mut verification, out) = (context.connect()?.verification(), context.out);
        match self {
            Self::Show { id } => {
                let answer =
                    verification.get_run(GetRunRequest { run_id: id.to_string(), wait: None }).await?;
                show(&answer.into_inner().run, out)
            }
            Self::List { result, limit } => {
                let fetch = async |page_size, page_token| {
                    let result = result.unwrap_or_default().into();
                    let request = ListRunsRequest { page_size, page_token, result, ..Default::default() };
                    let page = verification.list_runs(request).await?.into_inner();
                    let item = |run: &String| {
                        if out.json { Field::json(run) } else { describe(run).map(Field::from) }
                    };
                    let items = page.runs.iter().map(item).collect::<Result<_, _>>()?;
                    Ok(Page { items, next_page_token: page.next_page_token })
                };
                let columns = &["id", "created_at", "status", "result", "score"];
                out.list(Listing { name: "runs", columns, limit }, fetch).await
            }
        }
    }
}

/// Prints a VerificationRun: as it is under `--json`, and otherwise what matters most in it.
pub fn show(run: &str, out: Output) -> anyhow::Result<()> {
    out.either(&Field::json(run)?, describe(run)?)
}

fn describe(run: &str) -> serde_json::Result<Record> {
    #[derive(Deserialize)]
    struct Run {
        id: String,
        created_at: String,
        status: String,
        result: Option<String>,
        score: Option<f64>,
        revocation: Option<serde::de::IgnoredAny>,
        evidence_md: String,
    }

    let run: Run = serde_json::from_str(run)?;
    Ok(Record::default()
        .with("id", run.id)
        .with("created_at", run.created_at)
        .with("status", run.status)
        .with_some("result", run.result)
        .with_some("score", run.score)
        .with_some("revoked", run.revocation.map(|_| true))
        .with("evidence", run.evidence_md.lines().collect::<Field>()))
}
