//! `account`: balances and the ledger.

use clap::Subcommand;
use quittance_formats::{AccountId, Currency};
use quittance_proto::payments::v1::*;

use crate::{
    Context, input,
    output::{Csv, Limit, Listing, Page, Record},
    period::Period,
    transfer::Movement,
    word::Word,
};

const ENTRY_COLUMNS: &[&str] = &[
    "create_time",
    "kind",
    "available_change",
    "held_change",
    "available",
    "held",
    "operation_id",
    "request_id",
    "reference",
];

#[derive(Subcommand)]
pub enum Command {
    /// Open an account
    Create {
        account: AccountId,
        /// An ISO 4217 code, or your own, such as CREDITS
        #[arg(long, value_name = "CODE", value_parser = input::currency)]
        currency: Currency,
    },
    /// Have a card that is saved at Stripe pay for an account's calls
    SetCard {
        account: AccountId,
        /// The Customer's id at Stripe
        #[arg(long, value_name = "cus_ID")]
        customer: String,
        /// The id of a PaymentMethod that is attached to that Customer
        #[arg(long, value_name = "pm_ID")]
        payment_method: String,
    },
    /// Have an account pay from its balance again
    RemoveCard { account: AccountId },
    /// Record money that came in
    Deposit(Movement),
    /// Record money that went out
    Withdraw(Movement),
    /// Show an account's balances
    Show { account: AccountId },
    /// List accounts, by name
    List {
        /// Only those in this currency
        #[arg(long, value_name = "CODE", value_parser = input::currency)]
        currency: Option<Currency>,
        #[command(flatten)]
        limit: Limit,
    },
    /// List an account's ledger entries, newest first
    Statement {
        account: AccountId,
        /// Only entries of this kind, such as capture
        #[arg(long, value_parser = EntryKind::parse)]
        kind: Option<EntryKind>,
        #[command(flatten)]
        period: Period,
        #[command(flatten)]
        csv: Csv,
        #[command(flatten)]
        limit: Limit,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (mut payments, out) = (context.connect()?.payments(), context.out);
        match self {
            Self::Create { account, currency } => {
                let request =
                    CreateAccountRequest { account_id: account.to_string(), currency: currency.to_string() };
                out.record(&describe(
                    &payments.create_account(request).await?.into_inner().account.unwrap_or_default(),
                ))
            }
            Self::SetCard { account, customer, payment_method } => {
                set_card(context, &account, Some(Card { customer, payment_method })).await
            }
            Self::RemoveCard { account } => set_card(context, &account, None).await,
            Self::Show { account } => {
                let request = GetAccountRequest { account_id: account.to_string() };
                out.record(&describe(
                    &payments.get_account(request).await?.into_inner().account.unwrap_or_default(),
                ))
            }
            Self::Deposit(movement) => {
                let (request_id, account_id, amount, reference) = movement.fields();
                let request = DepositRequest { request_id, account_id, amount, reference };
                let answer =
                    movement.idempotency.send(async || payments.deposit(request.clone()).await).await?;
                out.record(&describe_entry(&answer.entry.unwrap_or_default()))
            }
            Self::Withdraw(movement) => {
                let (request_id, account_id, amount, reference) = movement.fields();
                let request = WithdrawRequest { request_id, account_id, amount, reference };
                let answer =
                    movement.idempotency.send(async || payments.withdraw(request.clone()).await).await?;
                out.record(&describe_entry(&answer.entry.unwrap_or_default()))
            }
            Self::List { currency, limit } => {
                let fetch = async |page_size, page_token| {
                    let request = ListAccountsRequest {
                        page_size,
                        page_token,
                        currency: input::text_or_empty(&currency),
                    };
                    let page = payments.list_accounts(request).await?.into_inner();
                    Ok(Page::of(&page.accounts, describe, page.next_page_token))
                };
                let columns = &["account_id", "currency", "available", "held"];
                out.list(Listing { name: "accounts", columns, limit }, fetch).await
            }
            Self::Statement { account, kind, period, csv, limit } => {
                let (from_time, to_time) = period.bounds()?;
                let fetch = async |page_size, page_token| {
                    let (account_id, kind) = (account.to_string(), kind.unwrap_or_default().into());
                    let request =
                        ListEntriesRequest { page_size, page_token, account_id, kind, from_time, to_time };
                    let ListEntriesResponse { entries, next_page_token, currency } =
                        payments.list_entries(request).await?.into_inner();
                    let describe = |entry: &Entry| describe_entry(entry).with("currency", currency.as_str());
                    Ok(Page::of(&entries, describe, next_page_token))
                };
                let listing = Listing { name: "entries", columns: ENTRY_COLUMNS, limit };
                let more = &["sequence", "account_id", "currency", "requested_by"];
                out.list_or_csv(csv, listing, more, fetch).await
            }
        }
    }
}

async fn set_card(context: &Context, account: &AccountId, card: Option<Card>) -> anyhow::Result<()> {
    let request = SetCardRequest { account_id: account.to_string(), card };
    let answer = context.connect()?.payments().set_card(request).await?.into_inner();
    context.out.record(&describe(&answer.account.unwrap_or_default()))
}

fn describe(account: &Account) -> Record {
    Record::default()
        .with("account_id", account.account_id.as_str())
        .with("currency", account.currency.as_str())
        .with("available", account.available)
        .with("held", account.held)
        .with_some("customer", account.card.as_ref().map(|card| card.customer.as_str()))
        .with_some("payment_method", account.card.as_ref().map(|card| card.payment_method.as_str()))
        .with_some("create_time", account.create_time)
}

fn describe_entry(entry: &Entry) -> Record {
    Record::default()
        .with("account_id", entry.account_id.as_str())
        .with("sequence", entry.sequence)
        .with("kind", entry.kind().word())
        .with_text("operation_id", &entry.operation_id)
        .with_text("request_id", &entry.request_id)
        .with_text("reference", &entry.reference)
        .with("available_change", entry.available_change)
        .with("held_change", entry.held_change)
        .with("available", entry.available)
        .with("held", entry.held)
        .with_some("create_time", entry.create_time)
        .with_text("requested_by", &entry.requested_by)
}
