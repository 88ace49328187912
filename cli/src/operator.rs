//! An operator's commands: the brake, the status and erasure.

use clap::Subcommand;
use quittance_formats::AccountId;
use quittance_proto::admission::v1::{ErasePayerRequest, PauseRequest, ResumeRequest};

use crate::{
    Context,
    output::{Record, note},
    status,
};

#[derive(Subcommand)]
pub enum Command {
    /// Show which replicas serve, their versions, and what is open or stuck. Exits 1 if a service is down
    Status,
    /// Stop admitting new calls. Open calls finish, and replays still work
    Pause,
    /// Admit calls again
    Resume,
    /// Delete the arguments and outputs of a payer's ended calls. Receipts and the ledger stay
    Erase {
        /// The payer's account
        #[arg(long, value_name = "ACCOUNT")]
        payer: AccountId,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (client, out) = (context.connect()?, context.out);
        let paused = |paused: bool| Record::default().with("paused", paused);
        match self {
            Self::Status => status::show(&client, out).await,
            Self::Pause => {
                client.admission().pause(PauseRequest {}).await?;
                out.either(&paused(true), "Paused: new calls are refused until `quittance resume`.")
            }
            Self::Resume => {
                client.admission().resume(ResumeRequest {}).await?;
                out.either(&paused(false), "Resumed: new calls are admitted.")
            }
            Self::Erase { payer } => {
                let request = ErasePayerRequest { payer: payer.to_string() };
                let erased = client.admission().erase_payer(request).await?.into_inner();
                if erased.open_operations > 0 {
                    note("Open operations were left alone. Erase again once they have ended.");
                }
                let record = Record::default().with("erased_operations", erased.erased_operations);
                out.record(&record.with("open_operations", erased.open_operations))
            }
        }
    }
}
