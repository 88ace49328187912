//! The rows of accounts, and of their deposits and withdrawals.

use quittance_formats::{AccountId, Currency, Tenant};
use quittance_runtime::{
    db::{Columns, Database, DbError, Query, Record, Table},
    page::Page,
};

use crate::domain::{Account, Transfer};

impl Record for Account {
    const TABLE: Table = Table {
        name: "accounts",
        key: &["tenant", "account_id"],
        fixed: &["currency"],
        mutable: &["available", "held", "body"],
    };

    fn columns(&self) -> impl Columns {
        (&self.currency, self.balances.available, self.balances.held)
    }
}

impl Record for Transfer {
    const TABLE: Table = Table {
        name: "transfers",
        key: &["tenant", "account_id", "request_id"],
        fixed: &["body"],
        mutable: &[],
    };
}

pub async fn list_accounts(
    database: &Database,
    tenant: &Tenant,
    currency: Option<&Currency>,
    page: &Page<AccountId>,
) -> Result<Vec<Account>, DbError> {
    // As with holds, the outer query is one that an index covers.
    let select =
        "SELECT (SELECT body FROM accounts WHERE tenant = listed.tenant AND account_id = listed.account_id)
        FROM accounts AS listed WHERE tenant = ?";
    let query = Query::new(select)
        .bind(tenant)
        .and("currency = ?", currency)
        .and("account_id > ?", page.after.as_ref())
        .then("ORDER BY account_id LIMIT ?")
        .bind(page.limit());
    database.records(query).await
}
