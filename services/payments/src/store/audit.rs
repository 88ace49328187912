//! What an audit reads. Each query sees one committed state, and holds no lock.

use quittance_formats::{AccountId, OperationId, Tenant, Timestamp};
use quittance_runtime::db::{Body, Database, DbError, FromColumns, Kind, Query, Value};

use super::{entries, holds::state_column, transfers};
use crate::domain::{Account, Balances, Entry, EntryId, Hold, SourceId, Transfer};

/// A row's key and its record. It has none if it cannot be read, or if its columns disagree with its body.
#[derive(PartialEq)]
pub struct Stored<Key, R> {
    pub key: Key,
    pub record: Option<R>,
}

impl FromColumns for Stored<EntryId, Entry> {
    const KINDS: &'static [Kind] = Entry::KINDS;

    fn from_values(values: Vec<Value>) -> Result<Self, DbError> {
        let (_tenant, key): (String, _) = FromColumns::from_values(values.iter().take(2).cloned().collect())?;
        Ok(Self { key, record: Entry::from_values(values).ok() })
    }
}

/// Which sources to read, newest first.
#[derive(Clone, Copy)]
pub enum Sources {
    All,
    Before(SourceId),
    Only(SourceId),
}

pub struct Reader {
    pub database: Database,
    pub tenant: Tenant,
}

impl Reader {
    pub async fn accounts(
        &self,
        after: Option<&AccountId>,
        limit: u16,
    ) -> Result<Vec<Stored<AccountId, Account>>, DbError> {
        let query = Query::new("SELECT account_id, available, held, body FROM accounts WHERE tenant = ?")
            .bind(&self.tenant);
        let query =
            query.and("account_id > ?", after).then("ORDER BY account_id LIMIT ?").bind(i64::from(limit));
        let stored = |(key, available, held, body)| Stored {
            record: Body::decode(body)
                .ok()
                .filter(|it: &Account| it.id == key && it.balances == Balances { available, held }),
            key,
        };
        Ok(self.database.fetch(query).await?.into_iter().map(stored).collect())
    }

    /// The accounts whose balances are not the sums of their entries, each with its excess.
    ///
    /// This is one statement over the whole journal, so that both sides are from the same moment.
    pub async fn excesses(
        &self,
        after: Option<&AccountId>,
        limit: u16,
    ) -> Result<Vec<(AccountId, Balances)>, DbError> {
        let query = Query::new(
            "SELECT account_id, CAST(SUM(available) AS BIGINT), CAST(SUM(held) AS BIGINT) FROM (
                SELECT tenant, account_id, available, held FROM accounts
                UNION ALL
                SELECT tenant, account_id, -available_change, -held_change FROM entries
            ) AS sides WHERE tenant = ?",
        );
        let query = query.bind(&self.tenant).and("account_id > ?", after).then(
            "GROUP BY account_id HAVING SUM(available) <> 0 OR SUM(held) <> 0 ORDER BY account_id LIMIT ?",
        );
        let rows = self.database.fetch(query.bind(i64::from(limit)).scan()).await?;
        Ok(rows
            .into_iter()
            .map(|(account, available, held)| (account, Balances { available, held }))
            .collect())
    }

    pub async fn holds(&self, sources: Sources, limit: u16) -> Result<Vec<Stored<SourceId, Hold>>, DbError> {
        let hold_of = |source: SourceId| -> Option<OperationId> { Some(source.derive()) };
        let query =
            Query::new("SELECT hold_id, state, due_at, card_due_at, body FROM holds WHERE tenant = ?")
                .bind(&self.tenant);
        let query = match sources {
            Sources::All => query,
            Sources::Before(source) => query.and("hold_id < ?", hold_of(source)),
            Sources::Only(source) => query.and("hold_id = ?", hold_of(source)),
        };
        let stored = |(id, state, due_at, card_due_at, body): (OperationId, i64, Option<Timestamp>, _, _)| {
            let columns = |it: &Hold| (it.id, state_column(it.state.into()), it.due_at(), it.card_due_at());
            let record =
                Body::decode(body).ok().filter(|hold| columns(hold) == (id, state, due_at, card_due_at));
            Stored { key: id.derive(), record }
        };
        let query = query.then("ORDER BY hold_id DESC LIMIT ?").bind(i64::from(limit));
        Ok(self.database.fetch(query).await?.into_iter().map(stored).collect())
    }

    pub async fn transfers(
        &self,
        sources: Sources,
        limit: u16,
    ) -> Result<Vec<Stored<SourceId, Transfer>>, DbError> {
        let query = Query::new("SELECT transfer_id, payout_state, body FROM transfers WHERE tenant = ?")
            .bind(&self.tenant);
        let query = match sources {
            Sources::All => query,
            Sources::Before(source) => query.then("AND transfer_id < ?").bind(source),
            Sources::Only(source) => query.then("AND transfer_id = ?").bind(source),
        };
        let stored = |(key, state, body): (_, Option<i64>, _)| Stored {
            key,
            record: Body::decode(body)
                .ok()
                .filter(|it: &Transfer| (key, state) == (it.order.id, transfers::state_column(it))),
        };
        let query = query.then("ORDER BY transfer_id DESC LIMIT ?").bind(i64::from(limit));
        Ok(self.database.fetch(query).await?.into_iter().map(stored).collect())
    }

    pub async fn entries(
        &self,
        sources: Sources,
        limit: u16,
    ) -> Result<Vec<Stored<EntryId, Entry>>, DbError> {
        let at = |source, position| EntryId { source, step: position, leg: position };
        let query = Query::new(entries::SELECT).then("FROM entries WHERE tenant = ?").bind(&self.tenant);
        let query = match sources {
            Sources::All => query,
            Sources::Before(source) => query.then("AND entry_id < ?").bind(at(source, 0)),
            Sources::Only(source) => {
                query.then("AND entry_id BETWEEN ? AND ?").bind(at(source, 0)).bind(at(source, u8::MAX))
            }
        };
        self.database.fetch(query.then("ORDER BY entry_id DESC LIMIT ?").bind(i64::from(limit))).await
    }

    /// The account and sequence of each entry in the range that does not continue its statement.
    pub async fn broken_links(
        &self,
        first: EntryId,
        last: EntryId,
    ) -> Result<Vec<(AccountId, i64)>, DbError> {
        // A count, unlike a join, is always planned as one lookup for each entry.
        let query = Query::new(
            "SELECT account_id, sequence FROM entries AS later
            WHERE tenant = ? AND entry_id BETWEEN ? AND ? AND NOT CASE
                WHEN previous IS NULL THEN sequence = 1 AND available = available_change AND held = held_change
                ELSE 1 = (
                    SELECT COUNT(*) FROM entries AS earlier
                    WHERE earlier.tenant = later.tenant AND earlier.entry_id = later.previous
                        AND earlier.account_id = later.account_id
                        AND earlier.sequence + 1 = later.sequence
                        AND earlier.available + later.available_change = later.available
                        AND earlier.held + later.held_change = later.held
                )
            END",
        );
        self.database.fetch(query.bind(&self.tenant).bind(first).bind(last)).await
    }
}
