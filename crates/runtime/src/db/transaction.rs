//! A write transaction, and the statements that work on a whole batch of rows.

use quittance_formats::Timestamp;

use super::{
    Columns, Database, DbError, FromColumns, Kind, Query, Table, Value,
    dialect::{Lock, RowSet, SetStatement},
    driver::{Request, WriteConnection},
    pool::Turn,
};

/// Nothing is kept unless [`Transaction::commit`] succeeds.
pub struct Transaction {
    turn: Turn<WriteConnection>,
    /// Keeps its files ours for as long as the connection is open.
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
        self.execute("COMMIT".into()).await?;
        self.turn.give_back();
        self.database.0.driver.note_commit();
        self.after_commit.into_iter().for_each(|action| action());
        Ok(())
    }

    /// Has the effect of dropping the transaction, but keeps its connection.
    pub async fn roll_back(mut self) -> Result<(), DbError> {
        self.execute("ROLLBACK".into()).await.map(|()| self.turn.give_back())
    }

    pub async fn execute(&mut self, query: Query) -> Result<(), DbError> {
        self.turn.connection.run(query.into(), &[]).await.map(drop)
    }

    pub async fn fetch<R: FromColumns>(&mut self, query: Query) -> Result<Vec<R>, DbError> {
        self.turn.connection.run(query.into(), R::KINDS).await?.into_iter().map(R::from_values).collect()
    }

    /// Adds rows, each with the table's `key`, `fixed` and `mutable` columns in that order.
    ///
    /// A key that exists is a [`DbError::Conflict`].
    pub async fn insert(&mut self, table: &Table, rows: Vec<impl Columns>) -> Result<(), DbError> {
        self.for_set(SetStatement::Insert(table), RowSet::of_rows(rows), &[]).await.map(drop)
    }

    /// Like [`Transaction::insert`], but a row that exists gets the new `mutable` columns.
    pub async fn upsert(&mut self, table: &Table, rows: Vec<impl Columns>) -> Result<(), DbError> {
        self.for_set(SetStatement::Upsert(table), RowSet::of_rows(rows), &[]).await.map(drop)
    }

    /// Deletes the rows whose `key` columns match any of `keys`.
    pub async fn delete(
        &mut self,
        (table, key): (&'static str, &[&'static str]),
        keys: Vec<impl Columns>,
    ) -> Result<(), DbError> {
        self.for_set(SetStatement::Delete { table, key }, RowSet::of_rows(keys), &[]).await.map(drop)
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
        keys: Vec<impl Columns + Ord>,
    ) -> Result<Vec<R>, DbError> {
        self.for_set(statement, RowSet::of_keys(keys), R::KINDS)
            .await?
            .into_iter()
            .map(R::from_values)
            .collect()
    }

    async fn for_set(
        &mut self,
        statement: SetStatement<'_>,
        sets: Vec<RowSet>,
        kinds: &'static [Kind],
    ) -> Result<Vec<Vec<Value>>, DbError> {
        let mut found = Vec::new();
        for set in sets {
            found.extend(self.turn.connection.run(Request::Set(statement, set), kinds).await?);
        }
        Ok(found)
    }
}
