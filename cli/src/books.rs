//! `books`: what each account had, got and gave in a period.

use clap::Args;
use quittance_formats::{AccountId, Currency};
use quittance_proto::{
    convert::read_timestamp,
    payments::v1::{AccountBooks, ReadBooksRequest},
};

use crate::{
    Context,
    input::{self, text_or_empty},
    output::{Csv, Limit, Listing, Page, Record, note},
    period::Period,
};

const COLUMNS: &[&str] = &[
    "account_id",
    "currency",
    "opening",
    "deposits",
    "withdrawals",
    "earned",
    "spent",
    "refunds",
    "fees",
    "closing",
    "closing_held",
];

#[derive(Args)]
pub struct Command {
    #[command(flatten)]
    period: Period,
    /// Only this account
    #[arg(long)]
    account: Option<AccountId>,
    /// Only accounts in this currency
    #[arg(long, value_name = "CODE", value_parser = input::currency)]
    currency: Option<Currency>,
    #[command(flatten)]
    csv: Csv,
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (from_time, to_time) = self.period.bounds()?;
        let (account_id, currency) = (text_or_empty(&self.account), text_or_empty(&self.currency));
        let request = ReadBooksRequest { from_time, to_time, account_id, currency };
        let mut parts = context.connect()?.payments().read_books(request).await?.into_inner();

        let mut reached = to_time;
        let fetch = async |_: i32, _: String| {
            let Some(part) = parts.message().await? else {
                return Ok(Page { items: Vec::new(), next_page_token: String::new() });
            };
            reached = part.to_time;
            let describe = |books: &AccountBooks| {
                describe(books).with_some("from", from_time).with_some("to", part.to_time)
            };
            Ok(Page::of(&part.accounts, describe, "the stream goes on".into()))
        };
        let listing = Listing { name: "accounts", columns: COLUMNS, limit: Limit::NONE };
        context.out.list_or_csv(self.csv, listing, &["from", "to"], fetch).await?;
        let [from, to, reached] = [from_time, to_time, reached].map(|time| time.map(read_timestamp));
        match reached {
            Some(now) if from.is_some_and(|from| from >= now) => {
                note(format_args!("The period has not begun: these are the balances at {now}."));
            }
            Some(now) if to.is_some_and(|to| to != now) => {
                note(format_args!("The period is not over: these books end at {now}."));
            }
            _ => {}
        }
        Ok(())
    }
}

fn describe(books: &AccountBooks) -> Record {
    Record::default()
        .with("account_id", books.account_id.as_str())
        .with("currency", books.currency.as_str())
        .with("opening", books.opening)
        .with("deposits", books.deposits)
        .with("withdrawals", books.withdrawals)
        .with("earned", books.earned)
        .with("spent", books.spent)
        .with("refunds", books.refunds)
        .with("fees", books.fees)
        .with("closing", books.closing)
        .with("closing_held", books.closing_held)
}
