//! The rows of entries, which are only ever added.

use quittance_formats::{AccountId, Tenant};
use quittance_runtime::db::{
    Body, Columns, Database, DbError, FromColumn, FromColumns, Kind, Query, Table, ToColumn, Transaction,
    Value,
};

use crate::domain::{Account, Balances, Cause, Entry, EntryId, EntryKind, SourceId};

const TABLE: Table = Table {
    name: "entries",
    key: &["tenant", "entry_id"],
    fixed: &[
        "account_id",
        "sequence",
        "available_change",
        "held_change",
        "available",
        "held",
        "previous",
        "previous_of_kind",
        "body",
    ],
    mutable: &[],
};

/// Selects what [`Entry`] is read from, whatever columns later migrations add.
pub(super) const SELECT: &str =
    "SELECT tenant, entry_id, account_id, sequence, available_change, held_change,
    available, held, previous, previous_of_kind, body";

type Row =
    (Tenant, EntryId, AccountId, i64, i64, i64, i64, i64, Option<EntryId>, Option<EntryId>, Body<Cause>);

impl Columns for &Entry {
    fn append_to(&self, values: &mut Vec<Value>) {
        let Entry { tenant, id, account, sequence, change, balances, previous, previous_of_kind, cause } =
            self;
        (tenant, id, account, sequence).append_to(values);
        (change.available, change.held, balances.available, balances.held).append_to(values);
        (previous, previous_of_kind, Body(cause)).append_to(values);
    }
}

impl FromColumns for Entry {
    const KINDS: &'static [Kind] = Row::KINDS;

    fn from_values(values: Vec<Value>) -> Result<Self, DbError> {
        let (
            tenant,
            id,
            account,
            sequence,
            available_by,
            held_by,
            available,
            held,
            previous,
            previous_of_kind,
            body,
        ) = Row::from_values(values)?;
        let change = Balances { available: available_by, held: held_by };
        let balances = Balances { available, held };
        Ok(Self {
            tenant,
            id,
            account,
            sequence,
            change,
            balances,
            previous,
            previous_of_kind,
            cause: body.0,
        })
    }
}

/// Stored so that the bytes sort as the ids do.
impl ToColumn for EntryId {
    const KIND: Kind = Kind::Bytes;

    fn to_value(&self) -> Value {
        Value::Bytes(Some([self.source.as_bytes().as_slice(), &[self.step, self.leg]].concat()))
    }
}

impl FromColumn for EntryId {
    fn from_value(value: Value) -> Result<Self, DbError> {
        let bytes = <[u8; 18]>::try_from(Vec::from_value(value)?);
        let [source @ .., step, leg] =
            bytes.map_err(|_| DbError::rejected("an entry's id is not 18 bytes"))?;
        Ok(Self { source: SourceId::from_bytes(source), step, leg })
    }
}

pub(super) async fn append(transaction: &mut Transaction, entries: &[Entry]) -> Result<(), DbError> {
    transaction.insert(&TABLE, entries.iter().collect()).await
}

/// Which of an entry's two links a statement follows.
#[derive(Clone, Copy)]
pub enum Link {
    Previous,
    PreviousOfKind,
}

impl Link {
    pub fn along(kind: Option<EntryKind>) -> Self {
        if kind.is_some() { Self::PreviousOfKind } else { Self::Previous }
    }

    pub fn of(self, entry: &Entry) -> Option<EntryId> {
        match self {
            Self::Previous => entry.previous,
            Self::PreviousOfKind => entry.previous_of_kind,
        }
    }

    fn column(self) -> &'static str {
        match self {
            Self::Previous => "later.previous",
            Self::PreviousOfKind => "later.previous_of_kind",
        }
    }
}

/// Up to `limit` of the account's entries, from `start` back in time. Each costs one lookup by key.
pub(super) async fn chain(
    database: &Database,
    account: &Account,
    start: EntryId,
    link: Link,
    limit: i64,
) -> Result<Vec<Entry>, DbError> {
    let query = Query::new(
        "WITH RECURSIVE chain AS (
            SELECT entries.*, 1 AS depth FROM entries WHERE tenant = ? AND entry_id = ? AND account_id = ?
            UNION ALL
            SELECT earlier.*, later.depth + 1 FROM chain AS later CROSS JOIN entries AS earlier
            WHERE later.depth < ? AND earlier.tenant = later.tenant AND earlier.entry_id =",
    );
    let query = query.bind(&account.tenant).bind(start).bind(&account.id).bind(limit);
    database.fetch(query.then(link.column()).then(")").then(SELECT).then("FROM chain ORDER BY depth")).await
}
