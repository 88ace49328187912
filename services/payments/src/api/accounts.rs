//! Accounts and their statements.

use quittance_formats::{Currency, Tenant};
use quittance_proto::payments::v1 as pb;
use quittance_runtime::{
    page::Page,
    problem::{Problem, checked, optional, required},
};

use super::{Api, convert};
use crate::{
    domain::{Account, Command, EntryId, Error, Outcome},
    store::{self, Link, Statement},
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

    pub(super) async fn page_of_accounts(
        &self,
        tenant: Tenant,
        request: &pb::ListAccountsRequest,
    ) -> Result<pb::ListAccountsResponse, Problem> {
        let currency: Option<Currency> = optional("currency", &request.currency)?;
        let page = Page::read(request.page_size, &request.page_token, ("accounts", &currency))?;
        let (currency, after) = (currency.as_ref(), page.after.as_ref());
        let mut accounts =
            store::list_accounts(&self.database, &tenant, currency, after, page.limit()).await?;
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
        let period = convert::period(request.from_time, request.to_time)?;
        let account = self.find_account(tenant, &request.account_id).await?;
        // The token is the link that leads out of the page before.
        let filters = ("entries", &account.id, kind, period);
        let page = Page::<Option<EntryId>>::read(request.page_size, &request.page_token, filters)?;
        let mut statement = match page.after {
            Some(start) => Statement::at(&self.database, &account, kind, start, page.limit()),
            None => Statement::before(&self.database, &account, kind, period.to, page.limit()).await?,
        };
        let mut entries = Vec::new();
        for _ in 0..page.limit() {
            let Some(entry) = statement.next().await?.filter(|entry| entry.cause.at >= period.from) else {
                break;
            };
            entries.push(entry);
        }
        let next_page_token = page.finish(&mut entries, |last| Link::along(kind).of(last));
        Ok(pb::ListEntriesResponse {
            entries: entries.into_iter().map(Into::into).collect(),
            currency: account.currency.to_string(),
            next_page_token,
        })
    }
}
