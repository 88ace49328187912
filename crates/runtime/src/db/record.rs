//! Records that are stored whole, with columns beside them only for keys, filters and constraints.

use serde::{Serialize, de::DeserializeOwned};

use super::{Body, Columns, Database, DbError, Query, ToColumn, Transaction, Value};
use crate::working_set::{Change, Keyed, WorkingSet};

/// A table's columns, by when they are written.
pub struct Table {
    pub name: &'static str,
    pub key: &'static [&'static str],
    /// Written once. An update leaves them, and so their indexes, alone.
    pub fixed: &'static [&'static str],
    pub mutable: &'static [&'static str],
}

impl Table {
    /// The table and its key, as [`Transaction::lock`] takes them.
    pub fn by_key(&self) -> (&'static str, &'static [&'static str]) {
        (self.name, self.key)
    }

    pub(super) fn columns(&self) -> Vec<&'static str> {
        [self.key, self.fixed, self.mutable].concat()
    }
}

/// A value that is stored in the column `body`, which is its table's last.
pub trait Record: Keyed<Key: Columns + Send> + Serialize + DeserializeOwned + Send + Sync {
    const TABLE: Table;

    /// The columns between the key and the body.
    fn columns(&self) -> impl Columns {}
}

struct RowOf<'a, R>(&'a R);

impl<R: Record> Columns for RowOf<'_, R> {
    fn append_to(&self, values: &mut Vec<Value>) {
        self.0.key().append_to(values);
        self.0.columns().append_to(values);
        values.push(Body(self.0).to_value());
    }
}

impl Transaction {
    /// Locks and loads those of `keys` that exist.
    pub async fn load<R: Record>(&mut self, keys: Vec<R::Key>) -> Result<WorkingSet<R>, DbError> {
        Ok(self
            .lock(R::TABLE.by_key(), "body", keys)
            .await?
            .into_iter()
            .map(|(Body(record),)| record)
            .collect())
    }

    /// Writes each changed record once.
    pub async fn save<R: Record>(&mut self, records: &WorkingSet<R>) -> Result<(), DbError>
    where
        R::Key: Sync,
    {
        let rows = |wanted| {
            let changed = records.changes().filter(|(change, _)| *change == wanted);
            changed.map(|(_, record)| RowOf(record)).collect::<Vec<_>>()
        };
        // A plain insert, so that two replicas that make the same record conflict rather than overwrite.
        self.insert(&R::TABLE, rows(Change::Inserted)).await?;
        self.upsert(&R::TABLE, rows(Change::Updated)).await
    }
}

impl Database {
    pub async fn get<R: Record>(&self, key: R::Key) -> Result<Option<R>, DbError> {
        let sql = format!("SELECT body FROM {} WHERE {} = ?", R::TABLE.name, R::TABLE.key.join(" = ? AND "));
        let mut values = Vec::new();
        key.append_to(&mut values);
        Ok(self.records(Query::with_values(sql, values)).await?.pop())
    }

    /// Runs a query that selects `body` alone.
    pub async fn records<R: Serialize + DeserializeOwned>(&self, query: Query) -> Result<Vec<R>, DbError> {
        Ok(self.fetch(query).await?.into_iter().map(|(Body(record),)| record).collect())
    }
}
