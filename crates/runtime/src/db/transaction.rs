//! A write transaction, and the statements that work on a whole batch of rows.

use quittance_formats::Timestamp;

use super::{
    Columns, Database, DbError, FromColumns, Kind, Query, Table, Value,
    dialect::{Lock, RowSet, SetStatement},
    driver::{Driver, WriteConnection},
    pool::Turn,
};

const ROWS_PER_STATEMENT: usize = 256;

/// Nothing is kept unless [`Transaction::commit`] succeeds.
pub struct Transaction {
    turn: Turn<WriteConnection>,
    database: Database,
    now: Timestamp,
    after_commit: Vec<Box<dyn FnOnce() + Send + Sync>>,
}

impl Transaction {
    pub(super) async fn begin(database: Database, mut turn: Turn<WriteConnection>) -> Result<Self, DbError> {
        // If one connection died, the database probably restarted and took the idle ones too.
        let now = turn.connection.begin().await.inspect_err(|_| turn.close_idle_ones())?;
        Ok(Self { turn, database, now, after_commit: Vec::new() })
    }

    /// When the transaction began, by the database's clock.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Runs `action` if the transaction is known to have committed, and otherwise never.
    pub fn after_commit(&mut self, action: impl FnOnce() + Send + Sync + 'static) {
        self.after_commit.push(Box::new(action));
    }

    /// Returns once the transaction is on disk.
    pub async fn commit(mut self) -> Result<(), DbError> {
        let actions = std::mem::take(&mut self.after_commit);
        self.finish("COMMIT").await.map(|()| actions.into_iter().for_each(|action| action()))
    }

    /// Has the effect of dropping the transaction, but keeps its connection.
    pub async fn roll_back(self) -> Result<(), DbError> {
        self.finish("ROLLBACK").await
    }

    async fn finish(mut self, how: &'static str) -> Result<(), DbError> {
        self.execute(how.into()).await?;
        self.turn.give_back();
        if let Driver::Sqlite(sqlite) = &self.database.0.driver {
            sqlite.committed.notify_one();
        }
        Ok(())
    }

    pub async fn execute(&mut self, query: Query) -> Result<(), DbError> {
        self.turn.connection.run(query, &[]).await.map(drop)
    }

    pub async fn fetch<R: FromColumns>(&mut self, query: Query) -> Result<Vec<R>, DbError> {
        self.turn.connection.run(query, R::KINDS).await?.into_iter().map(R::from_values).collect()
    }

    /// Adds rows, each with the table's `key`, `fixed` and `mutable` columns in that order.
    ///
    /// A key that exists is a [`DbError::Conflict`].
    pub async fn insert(&mut self, table: &Table, rows: Vec<impl Columns>) -> Result<(), DbError> {
        self.for_set(SetStatement::Insert(table), flatten(rows), &[]).await.map(drop)
    }

    /// Like [`Transaction::insert`], but a row that exists gets the new `mutable` columns.
    pub async fn upsert(&mut self, table: &Table, rows: Vec<impl Columns>) -> Result<(), DbError> {
        self.for_set(SetStatement::Upsert(table), flatten(rows), &[]).await.map(drop)
    }

    /// Deletes the rows whose `key` columns match any of `keys`.
    pub async fn delete(
        &mut self,
        (table, key): (&'static str, &[&'static str]),
        keys: Vec<impl Columns>,
    ) -> Result<(), DbError> {
        self.for_set(SetStatement::Delete { table, key }, flatten(keys), &[]).await.map(drop)
    }

    /// Locks the rows whose `key` columns match any of `keys`, in key order, and reads their `columns`.
    pub async fn lock<R: FromColumns>(
        &mut self,
        (table, key): (&'static str, &[&'static str]),
        columns: &'static str,
        keys: Vec<impl Columns + Ord>,
    ) -> Result<Vec<R>, DbError> {
        self.select(SetStatement::Select { table, key, columns, mode: Lock::Exclusive }, keys).await
    }

    /// Like [`Transaction::lock`], for rows that are only read.
    pub async fn look_up<R: FromColumns>(
        &mut self,
        (table, key): (&'static str, &[&'static str]),
        columns: &'static str,
        keys: Vec<impl Columns + Ord>,
    ) -> Result<Vec<R>, DbError> {
        self.select(SetStatement::Select { table, key, columns, mode: Lock::None }, keys).await
    }

    async fn select<R: FromColumns>(
        &mut self,
        statement: SetStatement<'_>,
        mut keys: Vec<impl Columns + Ord>,
    ) -> Result<Vec<R>, DbError> {
        keys.sort_unstable();
        keys.dedup();
        self.for_set(statement, flatten(keys), R::KINDS).await?.into_iter().map(R::from_values).collect()
    }

    async fn for_set(
        &mut self,
        statement: SetStatement<'_>,
        sets: Vec<RowSet>,
        kinds: &'static [Kind],
    ) -> Result<Vec<Vec<Value>>, DbError> {
        let mut found = Vec::new();
        for set in sets {
            found.extend(self.turn.connection.run_set(statement, set, kinds).await?);
        }
        Ok(found)
    }
}

/// One set for each statement, and so none for no rows.
fn flatten(rows: Vec<impl Columns>) -> Vec<RowSet> {
    let set = |rows: &[_]| {
        let mut values = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            Columns::append_to(row, &mut values);
            if index == 0 {
                values.reserve_exact(values.len() * (rows.len() - 1));
            }
        }
        RowSet { width: values.len() / rows.len(), values }
    };
    rows.chunks(ROWS_PER_STATEMENT).map(set).collect()
}
