//! Reads an account's entries from new to old, starting at any time.
//!
//! Entries have no index by account. In its place, a copy of the account is kept as a bookmark every so
//! many entries, and a reader follows the links from the first bookmark past the time that it wants.

use std::collections::BTreeSet;

use quittance_formats::Timestamp;
use quittance_runtime::db::{Body, Database, DbError, Query, Table, Transaction};

use super::entries::{self, Link};
use crate::domain::{Account, Entry, EntryId, EntryKind, Ledger};

const ENTRIES_PER_BOOKMARK: i64 = 1024;
const LONGEST_READ: i64 = 1024;

const BOOKMARKS: Table = Table {
    name: "bookmarks",
    key: &["tenant", "account_id", "changed_at", "sequence"],
    fixed: &["body"],
    mutable: &[],
};

pub(super) async fn add_bookmarks(transaction: &mut Transaction, ledger: &Ledger) -> Result<(), DbError> {
    let due: BTreeSet<_> = ledger
        .entries
        .iter()
        .filter(|entry| entry.sequence % ENTRIES_PER_BOOKMARK == 0)
        .map(|entry| (entry.tenant.clone(), entry.account.clone()))
        .collect();
    let rows = due
        .iter()
        .filter_map(|key| ledger.accounts.get(key))
        .map(|it| (it.tenant.clone(), it.id.clone(), it.changed_at, it.sequence, Body(it.clone())))
        .collect();
    transaction.insert(&BOOKMARKS, rows).await
}

pub struct Statement<'a> {
    database: &'a Database,
    account: &'a Account,
    link: Link,
    before: Timestamp,
    read: std::vec::IntoIter<Entry>,
    unread: Option<EntryId>,
    /// How many entries to read next. It grows, so that a short period and a long one are both cheap.
    stride: i64,
}

impl<'a> Statement<'a> {
    /// The entries from `start` back, of which the caller expects to take about `expected`.
    pub fn at(
        database: &'a Database,
        account: &'a Account,
        kind: Option<EntryKind>,
        start: Option<EntryId>,
        expected: i64,
    ) -> Self {
        let (link, before) = (Link::along(kind), Timestamp::from_millis(i64::MAX));
        Self {
            database,
            account,
            link,
            before,
            read: Vec::new().into_iter(),
            unread: start,
            stride: expected,
        }
    }

    /// The entries that are dated before `time`.
    pub async fn before(
        database: &'a Database,
        account: &'a Account,
        kind: Option<EntryKind>,
        time: Timestamp,
        expected: i64,
    ) -> Result<Self, DbError> {
        let mut bookmark: Option<Account> = None;
        if account.changed_at >= time && account.sequence >= ENTRIES_PER_BOOKMARK {
            let query = Query::new(
                "SELECT body FROM bookmarks WHERE tenant = ? AND account_id = ? AND changed_at >= ?
                ORDER BY changed_at, sequence LIMIT 1",
            );
            bookmark =
                database.records(query.bind(&account.tenant).bind(&account.id).bind(time)).await?.pop();
        }
        let start = bookmark.as_ref().unwrap_or(account).latest_entry(kind);
        Ok(Self { before: time, ..Self::at(database, account, kind, start, expected) })
    }

    pub async fn next(&mut self) -> Result<Option<Entry>, DbError> {
        loop {
            if let Some(entry) = self.read.find(|entry| entry.cause.at < self.before) {
                return Ok(Some(entry));
            }
            let Some(start) = self.unread else { return Ok(None) };
            let read = entries::chain(self.database, self.account, start, self.link, self.stride).await?;
            self.unread = read.last().and_then(|last| self.link.of(last));
            self.read = read.into_iter();
            self.stride = LONGEST_READ.min(self.stride * 4);
        }
    }
}
