//! `hold`: money that was set aside for operations.

use clap::Subcommand;
use quittance_formats::OperationId;
use quittance_proto::payments::v1::{GetHoldRequest, Hold, HoldState, ListHoldsRequest};

use crate::{
    Context,
    output::{Limit, Listing, Page, Record},
    word::Word,
};

#[derive(Subcommand)]
pub enum Command {
    /// Show the hold of an operation
    Show { id: OperationId },
    /// List holds, newest first
    List {
        /// Only those in this state, such as open
        #[arg(long, value_parser = HoldState::parse)]
        state: Option<HoldState>,
        #[command(flatten)]
        limit: Limit,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let mut payments = context.connect()?.payments();
        match self {
            Self::Show { id } => {
                let answer = payments.get_hold(GetHoldRequest { hold_id: id.to_string() }).await?;
                context.out.record(&describe(&answer.into_inner().hold.unwrap_or_default()))
            }
            Self::List { state, limit } => {
                let fetch = async |page_size, page_token| {
                    let request =
                        ListHoldsRequest { page_size, page_token, state: state.unwrap_or_default().into() };
                    let page = payments.list_holds(request).await?.into_inner();
                    Ok(Page::of(&page.holds, describe, page.next_page_token))
                };
                let columns = &["hold_id", "payer", "payee", "amount", "captured", "currency", "state"];
                context.out.list(Listing { name: "holds", columns, limit }, fetch).await
            }
        }
    }
}

fn describe(hold: &Hold) -> Record {
    if hold.damaged {
        return Record::default().with("hold_id", hold.hold_id.as_str()).with("state", "damaged");
    }
    let standing = hold.standing.unwrap_or_default();
    let payment = hold.card_payment.clone().unwrap_or_default();
    Record::default()
        .with("hold_id", hold.hold_id.as_str())
        .with("state", standing.state().word())
        .with_some("refusal", (standing.state() == HoldState::Refused).then(|| standing.refusal().word()))
        .with_text("payer", &hold.payer)
        .with_text("payee", &hold.payee)
        .with("amount", hold.amount)
        .with("captured", standing.captured)
        .with_nonzero("fee", hold.fee)
        .with("refunded", hold.refunds.iter().map(|refund| refund.amount).sum::<i64>())
        .with_text("currency", &hold.currency)
        .with("rail", hold.rail().word())
        .with_text("payment_intent", &payment.payment_intent)
        .with_text("last_error", &payment.last_error)
        .with_some("create_time", hold.create_time)
        .with_some("expire_time", hold.expire_time)
        .with_some("end_time", hold.end_time)
}
