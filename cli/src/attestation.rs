//! `attestation`: the stages that an outside system settles.

use std::path::PathBuf;

use clap::Subcommand;
use quittance_proto::verification::v1::{AttestRequest, GetAttestedDocumentRequest, RunResult};

use crate::{
    Context,
    run::{self, Stage},
    upload::read_file,
    word::Word,
};

#[derive(Subcommand)]
pub enum Command {
    /// Report what an outside system found, which settles the stage
    Record {
        #[command(flatten)]
        stage: Stage,
        /// The outside system's own identifier for its finding
        #[arg(long, value_name = "TEXT")]
        reference: String,
        /// verified, refuted or inconclusive, if the partner owns the stage's rule
        #[arg(long, value_parser = RunResult::parse)]
        result: Option<RunResult>,
        /// Evidence to store. If the contract owns the rule, the JSON that it is applied to
        #[arg(long, value_name = "FILE")]
        document: Option<PathBuf>,
    },
    /// Print the document that an attester gave
    Document(Stage),
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let mut verification = context.connect()?.verification();
        match self {
            Self::Record { stage, reference, result, document } => {
                let ((run_id, stage_key), result) = (stage.names(), result.unwrap_or_default().into());
                let document = document.as_deref().map(read_file).transpose()?.unwrap_or_default();
                let attested = verification
                    .attest(AttestRequest { run_id, stage_key, reference, result, document })
                    .await?;
                run::show(&attested.get_ref().run, context.out)
            }
            Self::Document(stage) => {
                let (run_id, stage_key) = stage.names();
                let found = verification
                    .get_attested_document(GetAttestedDocumentRequest { run_id, stage_key })
                    .await?;
                context.out.bytes(&found.get_ref().content)
            }
        }
    }
}
