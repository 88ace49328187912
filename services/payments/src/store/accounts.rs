//! The rows of accounts, and of the cutoff that new ones start from.

use quittance_formats::{AccountId, Currency, Tenant};
use quittance_runtime::db::{Columns, Database, DbError, Query, Record, Table};

use crate::domain::{Account, Cutoff};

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

impl Record for Cutoff {
    const TABLE: Table = Table { name: "cutoffs", key: &["tenant"], fixed: &[], mutable: &["body"] };
}

pub async fn list_accounts(
    database: &Database,
    tenant: &Tenant,
    currency: Option<&Currency>,
    after: Option<&AccountId>,
    limit: i64,
) -> Result<Vec<Account>, DbError> {
    // As with holds, the outer query is one that an index covers.
    let select =
        "SELECT (SELECT body FROM accounts WHERE tenant = listed.tenant AND account_id = listed.account_id)
        FROM accounts AS listed WHERE tenant = ?";
    let query = Query::new(select)
        .bind(tenant)
        .and("currency = ?", currency)
        .and("account_id > ?", after)
        .then("ORDER BY account_id LIMIT ?")
        .bind(limit);
    database.records(query).await
}
