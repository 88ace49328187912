//! An operator's commands: the brake, the status and erasure.

use anyhow::Context as _;
use clap::Subcommand;
use quittance_formats::AccountId;
use quittance_proto::admission::v1::{ErasePayerRequest, PauseRequest, ResumeRequest};

use crate::{
    Context,
    client::Client,
    output::{Output, Record, note, progress},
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
            Self::Erase { payer } => erase(&client, &payer, out).await,
        }
    }
}

async fn erase(client: &Client, payer: &AccountId, out: Output) -> anyhow::Result<()> {
    let progress = progress::spinner();
    let (mut erased, mut open, mut page_token) = (0, 0, String::new());
    loop {
        progress.set_message(format!("Erased {erased} operations"));
        let request = ErasePayerRequest { payer: payer.to_string(), page_size: i32::MAX, page_token };
        let page = client.admission().erase_payer(request).await;
        let page = page.context("the erasure is not complete, and is safe to repeat")?.into_inner();
        erased += page.erased_operations;
        open += page.open_operations;
        page_token = page.next_page_token;
        if page_token.is_empty() {
            break;
        }
    }
    progress.finish_and_clear();
    if open > 0 {
        note("Open operations were left alone. Erase again once they have ended.");
    } else if erased == 0 {
        note(format_args!(
            "Nothing was left to erase. Check the name with `quittance operation list --payer {payer}`."
        ));
    }
    out.record(&Record::default().with("erased_operations", erased).with("open_operations", open))
}
