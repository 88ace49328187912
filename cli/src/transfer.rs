//! `transfer`: deposits, withdrawals and payouts, as the backend finds them again.

use clap::{Args, Subcommand};
use quittance_formats::{AccountId, Amount, Reference, RequestId};
use quittance_proto::payments::v1::{
    GetTransferRequest, ListTransfersRequest, PayoutState, Transfer, TransferKind,
};

use crate::{
    Context,
    input::text_or_empty,
    output::{Csv, Limit, Listing, Page, Record},
    period::Period,
    request::Idempotency,
    word::Word,
};

#[derive(Subcommand)]
pub enum Command {
    /// Show one transfer
    Show(Name),
    /// List transfers, newest first
    List {
        /// Only deposits, withdrawals or payouts
        #[arg(long, value_parser = TransferKind::parse)]
        kind: Option<TransferKind>,
        #[command(flatten)]
        filter: Filter,
    },
}

/// A transfer to make.
#[derive(Args)]
pub struct Movement {
    account: AccountId,
    /// In the currency's smallest unit
    #[arg(allow_negative_numbers = true)]
    amount: Amount,
    /// Your own name for it, such as the bank's reference
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reference: Option<Reference>,
    #[command(flatten)]
    pub idempotency: Idempotency,
}

impl Movement {
    /// Its request id, account, amount and reference, as the API takes them.
    pub fn fields(&self) -> (String, String, i64, String) {
        let (request_id, reference) = (self.idempotency.request_id(), text_or_empty(&self.reference));
        (request_id, self.account.to_string(), self.amount.units(), reference)
    }
}

#[derive(Args)]
pub struct Name {
    account: AccountId,
    /// The --request-id that it was made under
    request_id: RequestId,
}

impl Name {
    /// Its account and request id, as the API takes them.
    pub fn fields(&self) -> (String, String) {
        (self.account.to_string(), self.request_id.to_string())
    }

    pub async fn show(self, context: &Context) -> anyhow::Result<()> {
        let (account_id, request_id) = self.fields();
        let answer =
            context.connect()?.payments().get_transfer(GetTransferRequest { account_id, request_id }).await?;
        context.out.record(&describe(&answer.into_inner().transfer.unwrap_or_default()))
    }
}

#[derive(Args)]
pub struct Filter {
    /// Only those of this account
    #[arg(long)]
    account: Option<AccountId>,
    /// Only those with exactly this reference
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reference: Option<Reference>,
    /// Only payouts that are pending, confirmed or failed
    #[arg(long, value_parser = PayoutState::parse)]
    state: Option<PayoutState>,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    csv: Csv,
    #[command(flatten)]
    limit: Limit,
}

impl Filter {
    pub async fn list(self, context: &Context, name: &str, kind: TransferKind) -> anyhow::Result<()> {
        let ((from_time, to_time), mut payments) = (self.period.bounds()?, context.connect()?.payments());
        let fetch = async |page_size, page_token| {
            let request = ListTransfersRequest {
                page_size,
                page_token,
                account_id: text_or_empty(&self.account),
                kind: kind.into(),
                payout_state: self.state.unwrap_or_default().into(),
                reference: text_or_empty(&self.reference),
                from_time,
                to_time,
            };
            let page = payments.list_transfers(request).await?.into_inner();
            Ok(Page::of(&page.transfers, describe, page.next_page_token))
        };
        let columns =
            &["create_time", "account_id", "request_id", "kind", "amount", "currency", "state", "reference"];
        let more = &["requested_by", "end_time", "ended_by", "reason"];
        context.out.list_or_csv(self.csv, Listing { name, columns, limit: self.limit }, more, fetch).await
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        match self {
            Self::Show(name) => name.show(context).await,
            Self::List { kind, filter } => filter.list(context, "transfers", kind.unwrap_or_default()).await,
        }
    }
}

pub fn describe(transfer: &Transfer) -> Record {
    let is_payout = transfer.kind() == TransferKind::Payout;
    Record::default()
        .with("account_id", transfer.account_id.as_str())
        .with("request_id", transfer.request_id.as_str())
        .with("kind", transfer.kind().word())
        .with("amount", transfer.amount)
        .with("currency", transfer.currency.as_str())
        .with_some("state", is_payout.then(|| transfer.payout_state().word()))
        .with_text("reference", &transfer.reference)
        .with("requested_by", transfer.requested_by.as_str())
        .with_some("create_time", transfer.create_time)
        .with_some("end_time", transfer.end_time)
        .with_text("ended_by", &transfer.ended_by)
        .with_text("reason", &transfer.reason)
}
