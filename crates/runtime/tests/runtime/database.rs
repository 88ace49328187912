//! One suite for both databases.

use futures::future::join_all;
use quittance_runtime::{
    db::{Database, DbError, Location, Query, Schema, Table, Transaction},
    writer::{self, Store},
};
use tempfile::TempDir;

const COUNTERS: Table = Table { name: "counters", key: &["name"], fixed: &[], mutable: &["total"] };
const FIRST: &str =
    "CREATE TABLE counters (name NAME PRIMARY KEY, total BIGINT NOT NULL CHECK (total >= 0)) CLUSTERED;";
const SECOND: &str = "ALTER TABLE counters ADD COLUMN note BYTES;";

/// An empty place for a database.
struct Place {
    location: Location,
    service: &'static str,
    _folder: TempDir,
}

impl Place {
    fn new(postgres: Option<String>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let location =
            postgres.map_or(Location::Sqlite(folder.path().into()), |url| Location::Postgres(url.into()));
        Self { location, service: format!("test_{:x}", rand::random::<u64>()).leak(), _folder: folder }
    }

    fn postgres() -> Self {
        Self::new(Some(
            std::env::var("QUITTANCE_TEST_POSTGRES").expect("QUITTANCE_TEST_POSTGRES names a server"),
        ))
    }

    async fn open_with(&self, migrations: &'static [&'static str]) -> anyhow::Result<Database> {
        Database::open(&self.location, &Schema { service: self.service, migrations }).await
    }

    async fn open(&self) -> Database {
        self.open_with(&[FIRST]).await.unwrap()
    }
}

/// Adds to a counter, and answers with its new total.
struct Adder;

impl Store for Adder {
    type Command = (String, i64);
    type Outcome = i64;

    async fn apply(
        &self,
        transaction: &mut Transaction,
        commands: &[Self::Command],
    ) -> Result<Vec<i64>, DbError> {
        let keys = commands.iter().map(|(name, _)| (name.clone(),)).collect();
        let stored: Vec<(String, i64)> = transaction.lock(COUNTERS.by_key(), "name, total", keys).await?;
        let mut totals = std::collections::BTreeMap::from_iter(stored.clone());
        let add = |(name, amount): &Self::Command| {
            let total = totals.entry(name.clone()).or_default();
            *total += amount;
            *total
        };
        let outcomes = commands.iter().map(add).collect();
        let (old, new) =
            totals.into_iter().partition(|(name, _)| stored.iter().any(|(known, _)| known == name));
        transaction.insert(&COUNTERS, new).await?;
        transaction.upsert(&COUNTERS, old).await?;
        Ok(outcomes)
    }
}

async fn totals(database: &Database) -> Vec<(String, i64)> {
    database.fetch("SELECT name, total FROM counters ORDER BY name".into()).await.unwrap()
}

/// Returns once nothing holds the database, not even its health check.
async fn close(database: Database) {
    let mut health = database.health();
    drop(database);
    while health.changed().await.is_ok() {}
}

async fn sets_of_any_size_are_written_and_read_back(place: Place) {
    let database = place.open().await;
    for size in [0, 1, 3, 256, 257, 700] {
        let rows = Vec::from_iter((0..size).map(|index| (format!("{size}-{index:03}"), i64::MAX - index)));
        let keys = rows.iter().rev().map(|(name, _)| (name.clone(),)).chain([("absent".into(),)]).collect();
        let mut transaction = database.begin().await.unwrap();
        transaction.insert(&COUNTERS, rows.clone()).await.unwrap();
        assert_eq!(
            transaction.lock::<(String, i64)>(COUNTERS.by_key(), "name, total", keys).await.unwrap(),
            rows
        );
        transaction.commit().await.unwrap();
    }
}

async fn names_stay_text_and_sort_by_their_bytes(place: Place) {
    let database = place.open().await;
    let names = ["$1 ?", "'); DROP TABLE counters; --", "B", "NOW_MS", "_", "a", "é"];
    let commands = Vec::from_iter(names.map(|name| (name.to_owned(), 1)));
    writer::spawn(database.clone(), Adder).submit_all(commands.iter().rev().cloned().collect()).await;
    assert_eq!(totals(&database).await, commands);
    for name in names {
        let query = Query::new("SELECT total FROM counters WHERE name = ?").bind(name);
        assert_eq!(database.fetch_optional(query).await.unwrap(), Some((1_i64,)));
    }
}

async fn a_transaction_that_is_dropped_keeps_nothing(place: Place) {
    let database = place.open().await;
    for commits in [false, true] {
        let mut transaction = database.begin().await.unwrap();
        transaction.insert(&COUNTERS, vec![("a", 1_i64)]).await.unwrap();
        assert_eq!(totals(&database).await, []);
        if commits {
            transaction.commit().await.unwrap();
        }
    }
    let again = database.begin().await.unwrap().insert(&COUNTERS, vec![("a", 2_i64)]).await;
    assert!(matches!(again, Err(DbError::Conflict(_))), "{again:?}");
    assert_eq!(totals(&database).await, [("a".into(), 1)]);
}

async fn a_batch_equals_its_commands_in_order_and_a_bad_one_fails_alone(place: Place) {
    let database = place.open().await;
    let commands = [("a", 1), ("a", 2), ("b", -1), ("a", 4)].map(|(name, amount)| (name.to_owned(), amount));
    let answers = writer::spawn(database.clone(), Adder).submit_all(commands.into()).await;
    assert!(matches!(answers[..], [Ok(1), Ok(3), Err(DbError::Rejected(_)), Ok(7)]), "{answers:?}");
    assert_eq!(totals(&database).await, [("a".into(), 7)]);
    assert!(*database.health().borrow());
}

async fn writers_that_share_rows_lose_no_update(place: Place) {
    let database = place.open().await;
    let writers = [(); 3].map(|()| writer::spawn(database.clone(), Adder));
    let add = async |index: usize| {
        for name in ["a", "b", "b", "a"] {
            writers[index % 3].submit((name.into(), 1)).await.unwrap();
        }
    };
    join_all((0..30).map(add)).await;
    assert_eq!(totals(&database).await, [("a".into(), 60), ("b".into(), 60)]);
}

async fn data_survives_an_upgrade_and_an_older_program_refuses_it(place: Place) {
    let database = place.open().await;
    let mut transaction = database.begin().await.unwrap();
    transaction.insert(&COUNTERS, vec![("a", 1_i64)]).await.unwrap();
    transaction.commit().await.unwrap();
    close(database).await;

    let upgraded = place.open_with(&[FIRST, SECOND]).await.unwrap();
    assert_eq!(totals(&upgraded).await, [("a".into(), 1)]);
    close(upgraded).await;
    let refusal = place.open_with(&[FIRST]).await.err().unwrap();
    assert!(format!("{refusal:#}").contains("run a newer one"), "{refusal:#}");
}

macro_rules! on_both {
    ($($case:ident),+ $(,)?) => {$(
        mod $case {
            #[tokio::test]
            async fn sqlite() {
                super::$case(super::Place::new(None)).await;
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn postgresql() {
                super::$case(super::Place::postgres()).await;
            }
        }
    )+};
}

on_both!(
    sets_of_any_size_are_written_and_read_back,
    names_stay_text_and_sort_by_their_bytes,
    a_transaction_that_is_dropped_keeps_nothing,
    a_batch_equals_its_commands_in_order_and_a_bad_one_fails_alone,
    writers_that_share_rows_lose_no_update,
    data_survives_an_upgrade_and_an_older_program_refuses_it,
);

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_that_start_together_migrate_once() {
    let place = Place::postgres();
    for database in join_all([(); 4].map(|()| place.open())).await {
        assert_eq!(totals(&database).await, []);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_freezes_in_a_transaction_loses_its_locks_and_its_commit() {
    let place = Place::postgres();
    let (sleeper, other) = (place.open().await, place.open().await);
    let mut frozen = sleeper.begin().await.unwrap();
    frozen.insert(&COUNTERS, vec![("a", 100_i64)]).await.unwrap();

    assert_eq!(writer::spawn(other.clone(), Adder).submit(("a".into(), 1)).await.unwrap(), 1);
    assert!(frozen.commit().await.is_err());
    assert_eq!(totals(&other).await, [("a".into(), 1)]);
}
