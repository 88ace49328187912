//! An operator's commands: the brake, the status and erasure.

use anyhow::ensure;
use clap::Subcommand;
use futures::future::join_all;
use quittance_formats::AccountId;
use quittance_proto::admission::v1::{ErasePayerRequest, GetStatusRequest, PauseRequest, ResumeRequest};

use crate::{
    Context,
    client::Client,
    output::{Output, Record, note},
    server::Service,
};

#[derive(Subcommand)]
pub enum Command {
    /// Show which services are serving, and how much work is open or stuck. Exits 1 if one is not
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
            Self::Status => status(&client, out).await,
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

async fn status(client: &Client, out: Output) -> anyhow::Result<()> {
    let answers =
        join_all(Service::ALL.map(async |service| (service, client.is_serving(service).await))).await;
    let mut record = Record::default();
    for (service, is_serving) in &answers {
        record = record.with(service.name(), if *is_serving { "serving" } else { "unavailable" });
    }
    if answers.contains(&(Service::Admission, true)) {
        let work = client.admission().get_status(GetStatusRequest {}).await?.into_inner();
        record = record
            .with("paused", work.paused)
            .with("open_operations", work.open_operations)
            .with("stuck_operations", work.stuck_operations);
        if work.stuck_operations > 0 {
            note("`quittance operation list --stuck` says what the stuck operations need.");
        }
    }
    out.record(&record)?;
    let down: Vec<_> =
        answers.iter().filter(|(_, is_serving)| !is_serving).map(|(service, _)| service.name()).collect();
    ensure!(down.is_empty(), "not serving: {}", down.join(", "));
    Ok(())
}
