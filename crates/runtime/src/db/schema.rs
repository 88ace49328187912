//! A service's tables, written once for both databases.

use anyhow::bail;
use sqlx::{
    AssertSqlSafe, SqlSafeStr,
    migrate::{Migrate, MigrateError, Migration, MigrationType, Migrator},
};

use super::dialect::Dialect;

/// The table that tells whether a failed database takes writes again.
const PRELUDE: &str = "CREATE TABLE write_probe (filler BYTES NOT NULL);";

/// Migrations are SQL with three words of our own, and sections for one database alone.
///
/// | Word | Meaning |
/// |---|---|
/// | `NAME` | text that sorts by its bytes |
/// | `BYTES` | a byte string |
/// | `CLUSTERED` | after a table of small rows: store them in key order |
///
/// The lines after `-- sqlite` or `-- postgres` are for that database, up to `-- both`.
pub struct Schema {
    pub service: &'static str,
    /// In order. One that was released is never edited.
    pub migrations: &'static [&'static str],
}

impl Schema {
    pub(super) async fn migrate(
        &self,
        dialect: Dialect,
        connection: &mut impl Migrate,
    ) -> anyhow::Result<()> {
        let migration = |(sql, version): (&&str, i64)| {
            let sql = AssertSqlSafe(translate(sql, dialect)).into_sql_str();
            Migration::new(version, self.service.into(), MigrationType::Simple, sql, false)
        };
        let migrations = [PRELUDE].iter().chain(self.migrations).zip(0..).map(migration).collect();
        match Migrator::with_migrations(migrations).run_direct(None, connection, false).await {
            Err(MigrateError::VersionMissing(version)) => bail!(
                "it has format {version}, and this quittance knows only up to {}; run a newer one",
                self.migrations.len()
            ),
            migrated => Ok(migrated?),
        }
    }
}

/// Comments are dropped, so that rewording one does not change a migration's checksum.
fn translate(sql: &str, dialect: Dialect) -> String {
    let mut section = None;
    let mut lines = Vec::new();
    for line in sql.lines().map(str::trim) {
        match line {
            "-- sqlite" => section = Some(Dialect::Sqlite),
            "-- postgres" => section = Some(Dialect::Postgres),
            "-- both" => section = None,
            _ if line.is_empty() || line.starts_with("--") || section.is_some_and(|only| only != dialect) => {
            }
            _ => lines.push(line),
        }
    }
    let words = match dialect {
        Dialect::Sqlite => [(" NAME", " TEXT"), (" BYTES", " BLOB"), (" CLUSTERED", " WITHOUT ROWID")],
        Dialect::Postgres => [(" NAME", " TEXT COLLATE \"C\""), (" BYTES", " BYTEA"), (" CLUSTERED", "")],
    };
    words.into_iter().fold(lines.join("\n"), |sql, (ours, theirs)| sql.replace(ours, theirs))
}
