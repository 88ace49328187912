//! `payout`: money that is held while a bank or a processor sends it.

use clap::Subcommand;
use quittance_formats::Reference;
use quittance_proto::payments::v1::{
    ConfirmPayoutRequest, FailPayoutRequest, StartPayoutRequest, TransferKind,
};

use crate::{
    Context,
    input::text_or_empty,
    transfer::{self, Filter, Movement, Name},
};

#[derive(Subcommand)]
pub enum Command {
    /// Hold the money, before you send it
    Start(Movement),
    /// Record that the money went out
    Confirm(Name),
    /// Record that the money did not go out, and make it available again
    Fail {
        #[command(flatten)]
        name: Name,
        /// Why, such as the bank's code
        #[arg(long, value_name = "TEXT")]
        reason: Option<Reference>,
    },
    /// Show one payout
    Show(Name),
    /// List payouts, newest first
    List(Filter),
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let mut payments = context.connect()?.payments();
        let payout = match self {
            Self::Start(movement) => {
                let (request_id, account_id, amount, reference) = movement.fields();
                let request = StartPayoutRequest { request_id, account_id, amount, reference };
                movement.idempotency.send(async || payments.start_payout(request.clone()).await).await?.payout
            }
            Self::Confirm(name) => {
                let (account_id, request_id) = name.fields();
                payments
                    .confirm_payout(ConfirmPayoutRequest { account_id, request_id })
                    .await?
                    .into_inner()
                    .payout
            }
            Self::Fail { name, reason } => {
                let (account_id, request_id) = name.fields();
                let request = FailPayoutRequest { account_id, request_id, reason: text_or_empty(&reason) };
                payments.fail_payout(request).await?.into_inner().payout
            }
            Self::Show(name) => return name.show(context).await,
            Self::List(filter) => return filter.list(context, "payouts", TransferKind::Payout).await,
        };
        context.out.record(&transfer::describe(&payout.unwrap_or_default()))
    }
}
