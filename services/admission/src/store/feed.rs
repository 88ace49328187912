//! Each tenant's feed: the changes to its operations, in one order that every replica agrees on.
//!
//! A commit only appends a row with no number and no key, so it waits for no other replica. Changes are
//! numbered afterwards, by a transaction that sees only committed rows and holds their feed's lock. So no
//! change can appear behind a position that a reader has passed.

use std::collections::BTreeMap;

use quittance_formats::{OperationId, Tenant};
use quittance_runtime::{
    db::{Body, DbError, Query, Record, Table, Transaction},
    working_set::Keyed,
    writer,
};
use serde::{Deserialize, Serialize};

use super::Store;
use crate::domain::Operation;

/// The most changes in a stored page, and so the most that a reader gets at once.
const PAGE_LENGTH: u8 = 128;

const PAGES: Table =
    Table { name: "feed_pages", key: &["tenant", "last_position"], fixed: &["body"], mutable: &[] };

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Change {
    pub id: OperationId,
    version: i64,
    pub(super) state: u8,
}

impl Change {
    /// Whether the operation has moved on, which another change in the feed then stands for.
    pub fn is_superseded_by(&self, operation: &Operation) -> bool {
        self.state != operation.state().number()
    }
}

type Changes = BTreeMap<Tenant, Vec<Change>>;

#[derive(Serialize, Deserialize)]
struct Feed {
    tenant: Tenant,
    length: i64,
}

impl Keyed for Feed {
    type Key = (Tenant,);

    fn key(&self) -> Self::Key {
        (self.tenant.clone(),)
    }
}

impl Record for Feed {
    const TABLE: Table = Table { name: "feeds", key: &["tenant"], fixed: &[], mutable: &["body"] };
}

/// Records that `transaction` changes these operations.
pub(super) async fn note(transaction: &mut Transaction, changed: &[&Operation]) -> Result<(), DbError> {
    if changed.is_empty() {
        return Ok(());
    }
    let mut changes = Changes::new();
    for operation in changed {
        let change =
            Change { id: operation.id, version: operation.version, state: operation.state().number() };
        changes.entry(operation.request.tenant.clone()).or_default().push(change);
    }
    transaction.execute(Query::new("INSERT INTO changes VALUES (?)").bind(Body(changes))).await
}

/// Moves the changes that are committed to the ends of their feeds.
pub(super) struct Publications;

impl writer::Store for Publications {
    type Command = ();
    type Outcome = ();

    const NAME: &'static str = "admission.publish";

    async fn apply(&self, transaction: &mut Transaction, commands: &[()]) -> Result<Vec<()>, DbError> {
        let rows = transaction.fetch("DELETE FROM changes RETURNING body".into()).await?;
        let news = latest(rows);
        let mut feeds = transaction.load::<Feed>(news.keys().map(|it| (it.clone(),)).collect()).await?;
        let mut pages = Vec::new();
        for (tenant, changes) in &news {
            let mut length = feeds.get(&(tenant.clone(),)).map_or(0, |feed| feed.length);
            for page in changes.chunks(PAGE_LENGTH.into()) {
                length += i64::try_from(page.len()).map_err(DbError::rejected)?;
                pages.push((tenant, length, Body(page)));
            }
            feeds.put(Feed { tenant: tenant.clone(), length });
        }
        transaction.save(&feeds).await?;
        transaction.insert(&PAGES, pages).await?;
        Ok(commands.to_vec())
    }
}

/// The last change to each operation, oldest operation first. A damaged row must not stop the feeds.
fn latest(rows: Vec<(Vec<u8>,)>) -> Changes {
    let mut all = Changes::new();
    for (row,) in rows {
        match Body::<Changes>::decode(row) {
            Ok(commit) => {
                commit
                    .into_iter()
                    .for_each(|(tenant, changes)| all.entry(tenant).or_default().extend(changes));
            }
            Err(error) => tracing::error!(%error, "watchers will miss the changes of one commit"),
        }
    }
    for changes in all.values_mut() {
        changes.sort_unstable_by_key(|change| (change.id, -change.version));
        changes.dedup_by_key(|change| change.id);
    }
    all
}

impl Store {
    /// Brings the feeds up to date, and returns their lengths.
    pub async fn update_feeds(&self) -> Result<BTreeMap<Tenant, i64>, DbError> {
        let any = Query::new("SELECT CAST(1 AS BIGINT) FROM changes LIMIT 1");
        if self.database.fetch_optional::<(i64,)>(any).await?.is_some() {
            self.publisher.submit(()).await?;
        }
        let feeds = self.database.records::<Feed>("SELECT body FROM feeds".into()).await?;
        Ok(feeds.into_iter().map(|feed| (feed.tenant, feed.length)).collect())
    }

    /// The changes that follow `position`, each with its own. There are none only at the feed's end.
    pub async fn changes_after(&self, tenant: &Tenant, position: i64) -> Result<Vec<(i64, Change)>, DbError> {
        let query = Query::new(
            "SELECT last_position, body FROM feed_pages
             WHERE tenant = ? AND last_position > ? AND last_position <= ? ORDER BY last_position",
        );
        let query = query.bind(tenant).bind(position).bind(position.saturating_add(PAGE_LENGTH.into()));
        let pages: Vec<(i64, Body<Vec<Change>>)> = self.database.fetch(query).await?;
        let backwards = pages.into_iter().rev();
        let backwards = backwards.flat_map(|(last, Body(page))| (0..=last).rev().zip(page.into_iter().rev()));
        let mut changes: Vec<_> = backwards.take_while(|(own, _)| *own > position).collect();
        changes.reverse();
        Ok(changes)
    }
}
