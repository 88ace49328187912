//! Reads the books of a period, a page of accounts at a time.

use futures::{Stream, StreamExt, TryStreamExt, stream};
use quittance_formats::{AccountId, Currency, Tenant};
use quittance_proto::{convert::timestamp, payments::v1 as pb};
use quittance_runtime::problem::{Problem, optional};

use super::{Api, convert};
use crate::{
    domain::{Account, Command, Error, Outcome, Period, Summary},
    store::{self, Statement},
};

/// Cutting accounts off takes turns with live calls, this many at a time.
const PAGE: u16 = 256;
/// Fewer than the database has readers, so that other requests still find one.
const ACCOUNTS_IN_FLIGHT: usize = 3;
/// Most accounts have few entries in a period.
const EXPECTED_ENTRIES: i64 = 8;

pub(super) struct Books {
    api: Api,
    tenant: Tenant,
    account: Option<AccountId>,
    currency: Option<Currency>,
    period: Period,
}

impl Books {
    /// Cuts off every account before any is read, so that none can open in the period unnoticed.
    pub async fn close(api: Api, tenant: Tenant, request: &pb::ReadBooksRequest) -> Result<Self, Problem> {
        let Period { from, to } = convert::period(request.from_time, request.to_time)?;
        let account = optional("account_id", &request.account_id)?;
        let currency = optional("currency", &request.currency)?;
        let to = match api.writer.submit(Command::CutOff { tenant: tenant.clone(), at: to }).await? {
            Outcome::CutOff(at) => at,
            other => return Err(convert::problem(other)),
        };
        let books = Self { api, tenant, account, currency, period: Period { from: from.min(to), to } };
        let mut after = books.page(None).await?.1;
        while after.is_some() {
            after = books.page(after).await?.1;
        }
        Ok(books)
    }

    /// Reads nothing until the part before has been taken.
    pub fn parts(self) -> impl Stream<Item = Result<pb::ReadBooksResponse, Problem>> {
        stream::try_unfold((self, Some(None)), async |(books, next): (Self, Option<Option<AccountId>>)| {
            let Some(after) = next else { return Ok(None) };
            let (part, last) = books.part(after).await?;
            Ok(Some((part, (books, last.map(Some)))))
        })
    }

    async fn part(
        &self,
        after: Option<AccountId>,
    ) -> Result<(pb::ReadBooksResponse, Option<AccountId>), Problem> {
        let (accounts, last) = self.page(after).await?;
        let lines = stream::iter(accounts).map(|account| self.line(account)).buffered(ACCOUNTS_IN_FLIGHT);
        let lines: Vec<_> = lines.try_collect().await?;
        let accounts = lines.into_iter().flatten().collect();
        Ok((pb::ReadBooksResponse { accounts, to_time: Some(timestamp(self.period.to)) }, last))
    }

    /// Some accounts, as they are once they have been cut off, and the last one if more may follow.
    async fn page(&self, after: Option<AccountId>) -> Result<(Vec<Account>, Option<AccountId>), Problem> {
        let Self { api, tenant, currency, .. } = self;
        let mut accounts = match &self.account {
            Some(id) => vec![api.find_account(tenant.clone(), id.as_str()).await?],
            None => {
                store::list_accounts(&api.database, tenant, currency.as_ref(), after.as_ref(), PAGE.into())
                    .await?
            }
        };
        let last = accounts.get(usize::from(PAGE) - 1).map(|last| last.id.clone());
        accounts.retain(|account| currency.as_ref().is_none_or(|wanted| account.currency == *wanted));

        let at = self.period.to;
        let open = accounts.extract_if(.., |account| account.earliest_date() < at);
        let commands = open.map(|it| Command::CutOffAccount { key: (it.tenant, it.id), at }).collect();
        for outcome in api.writer.submit_all(commands).await {
            match outcome? {
                Outcome::Account(account) => accounts.push(account),
                other => return Err(convert::problem(other)),
            }
        }
        accounts.sort_by(|one, other| one.id.cmp(&other.id));
        Ok((accounts, last))
    }

    /// An account is in the books from its first entry on.
    async fn line(&self, account: Account) -> Result<Option<pb::AccountBooks>, Problem> {
        Ok(self.summarize(&account).await?.map(|summary| pb::AccountBooks {
            account_id: account.id.to_string(),
            currency: account.currency.to_string(),
            opening: summary.opening,
            deposits: summary.deposits,
            withdrawals: summary.withdrawals,
            earned: summary.earned,
            spent: summary.spent,
            refunds: summary.refunds,
            fees: summary.fees,
            closing: summary.closing.total(),
            closing_held: summary.closing.held,
        }))
    }

    async fn summarize(&self, account: &Account) -> Result<Option<Summary>, Problem> {
        let Period { from, to } = self.period;
        if account.sequence > 0 && account.changed_at < from {
            return Ok(Some(Summary::ending_with(account.balances)));
        }
        let mut statement =
            Statement::before(&self.api.database, account, None, to, EXPECTED_ENTRIES).await?;
        let mut summary = None;
        while let Some(entry) = statement.next().await? {
            let so_far = summary.get_or_insert(Summary::ending_with(entry.balances));
            if entry.cause.at < from {
                break;
            }
            *so_far = so_far.including(&entry).ok_or_else(|| Error::PeriodTooLarge(account.id.clone()))?;
        }
        Ok(summary)
    }
}
