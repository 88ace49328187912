//! Accounts, the money that enters and leaves them, and their statements.

use quittance_formats::{Currency, Tenant};
use quittance_proto::payments::v1 as pb;
use quittance_runtime::{
    access::Caller,
    page::Page,
    problem::{Problem, checked, optional, required},
};

use super::{Api, convert};
use crate::{
    domain::{
        Account, Command, Direction, Entry, EntryId, Error, Outcome, Requested, SourceId, TransferOrder,
    },
    store::{self, Link},
};

impl Api {
    pub(super) async fn open_account(
        &self,
        tenant: Tenant,
        request: &pb::CreateAccountRequest,
    ) -> Result<Account, Problem> {
        let key = (tenant, required("account_id", &request.account_id)?);
        let currency = required("currency", &request.currency)?;
        match self.writer.submit(Command::CreateAccount { key, currency }).await? {
            Outcome::Account(account) => Ok(account),
            other => Err(convert::problem(other)),
        }
    }

    pub(super) async fn find_account(&self, tenant: Tenant, account_id: &str) -> Result<Account, Problem> {
        let key = (tenant, required("account_id", account_id)?);
        Ok(self.database.get(key.clone()).await?.ok_or(Error::UnknownAccount(key.1))?)
    }

    pub(super) async fn transfer(
        &self,
        caller: &Caller,
        direction: Direction,
        request_id: &str,
        account_id: &str,
        amount: i64,
    ) -> Result<Entry, Problem> {
        let requested = Requested { request_id: required("request_id", request_id)?, by: caller.user() };
        let amount = checked("amount", amount)?;
        let Account { tenant, id: account, currency, .. } =
            self.find_account(caller.tenant()?, account_id).await?;
        let order = TransferOrder {
            id: SourceId::generate(),
            tenant,
            account,
            currency,
            direction,
            amount,
            requested,
        };
        match self.writer.submit(Command::Transfer(order)).await? {
            Outcome::Entry(entry) => Ok(entry),
            other => Err(convert::problem(other)),
        }
    }

    pub(super) async fn page_of_accounts(
        &self,
        tenant: Tenant,
        request: &pb::ListAccountsRequest,
    ) -> Result<pb::ListAccountsResponse, Problem> {
        let currency: Option<Currency> = optional("currency", &request.currency)?;
        let page = Page::read(request.page_size, &request.page_token, ("accounts", &currency))?;
        let mut accounts = store::list_accounts(&self.database, &tenant, currency.as_ref(), &page).await?;
        let next_page_token = page.finish(&mut accounts, |last| last.id.clone());
        Ok(pb::ListAccountsResponse {
            accounts: accounts.into_iter().map(Into::into).collect(),
            next_page_token,
        })
    }

    pub(super) async fn page_of_entries(
        &self,
        tenant: Tenant,
        request: &pb::ListEntriesRequest,
    ) -> Result<pb::ListEntriesResponse, Problem> {
        let kind = convert::entry_kind(checked("kind", request.kind)?);
        let link = if kind.is_some() { Link::PreviousOfKind } else { Link::Previous };
        let account = self.find_account(tenant, &request.account_id).await?;
        // The token is the link that leads out of the page before.
        let filters = ("entries", &account.id, kind);
        let page = Page::<Option<EntryId>>::read(request.page_size, &request.page_token, filters)?;
        let mut entries = match page.after.unwrap_or_else(|| account.latest_entry(kind)) {
            Some(start) => store::statement(&self.database, &account, start, link, page.limit()).await?,
            None => Vec::new(),
        };
        let next_page_token = page.finish(&mut entries, |last| link.of(last));
        Ok(pb::ListEntriesResponse {
            entries: entries.into_iter().map(Into::into).collect(),
            next_page_token,
        })
    }
}
