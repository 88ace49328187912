//! `review`: the stages that reviewers settle.

use std::path::PathBuf;

use clap::Subcommand;
use quittance_formats::json::DEFAULT_DEPTH;
use quittance_proto::verification::v1::{
    GetReviewProcessRequest, RespondToReviewRequest, ReviewDecision, ReviewProcess,
};

use crate::{
    Context,
    input::{self, text_or_empty},
    output::{Field, Record},
    run::Stage,
    word::Word,
};

#[derive(Subcommand)]
pub enum Command {
    /// Show a review stage's protocol, and the responses that you may see
    Show(Stage),
    /// Give your one response to a review
    Respond {
        #[command(flatten)]
        stage: Stage,
        /// accept, reject or abstain
        #[arg(value_parser = ReviewDecision::parse)]
        decision: ReviewDecision,
        /// Your reasons
        #[arg(long, value_name = "TEXT")]
        rationale: String,
        /// A source that you relied on
        #[arg(long = "citation", value_name = "TEXT")]
        citations: Vec<String>,
        /// If the reviewer is a program, a JSON file that describes it
        #[arg(long, value_name = "FILE")]
        agent_configuration: Option<PathBuf>,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let mut verification = context.connect()?.verification();
        let process = match self {
            Self::Show(stage) => {
                let (run_id, stage_key) = stage.names();
                verification
                    .get_review_process(GetReviewProcessRequest { run_id, stage_key })
                    .await?
                    .into_inner()
                    .process
            }
            Self::Respond { stage, decision, rationale, citations, agent_configuration } => {
                let (run_id, stage_key) = stage.names();
                let configuration =
                    agent_configuration.map(|path| input::read_json(&path, DEFAULT_DEPTH)).transpose()?;
                let request = RespondToReviewRequest {
                    run_id,
                    stage_key,
                    decision: decision.into(),
                    rationale_md: rationale,
                    citations,
                    agent_configuration: text_or_empty(&configuration),
                };
                verification.respond_to_review(request).await?.into_inner().process
            }
        };
        context.out.record(&describe(process.unwrap_or_default())?)
    }
}

fn describe(process: ReviewProcess) -> anyhow::Result<Record> {
    let responses = process.responses.iter().map(|response| {
        Record::default()
            .with("reviewer_user_id", response.reviewer_user_id.as_str())
            .with("decision", response.decision().word())
            .with("rationale_md", response.rationale_md.as_str())
            .with("citations", response.citations.iter().cloned().collect::<Field>())
            .with_text("agent_configuration", &response.agent_configuration)
    });
    Ok(Record::default()
        .with("review_process_id", process.review_process_id)
        .with("protocol", Field::json(&process.protocol)?)
        .with("assigned", process.assigned_user_ids.into_iter().collect::<Field>())
        .with("responses", responses.collect::<Field>())
        .with_some(
            "result",
            process.steps.last().filter(|step| step.result != 0).map(|step| step.result().word()),
        ))
}
