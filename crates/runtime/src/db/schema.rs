//! A service's tables, written once for both databases.

use anyhow::{bail, ensure};
use quittance_formats::Digest;

use super::{FromColumns, Query, dialect::Dialect, driver::WriteConnection};

/// What has been applied, and the table that tells whether a failed database takes writes again.
const PRELUDE: &str = "
    CREATE TABLE IF NOT EXISTS migrations (format BIGINT NOT NULL PRIMARY KEY, checksum NAME NOT NULL);
    CREATE TABLE IF NOT EXISTS write_probe (filler BYTES NOT NULL);";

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
    /// Applies all that is missing, or nothing. The caller keeps other processes from doing so meanwhile.
    pub(super) async fn migrate(
        &self,
        dialect: Dialect,
        connection: &mut WriteConnection,
    ) -> anyhow::Result<()> {
        type Applied = (i64, Digest);
        let scripts: Vec<_> =
            (1_i64..).zip(self.migrations.iter().map(|sql| translate(sql, dialect))).collect();

        connection.begin().await?;
        connection.run_script(translate(PRELUDE, dialect)).await?;
        let newest_first = "SELECT format, checksum FROM migrations ORDER BY format DESC";
        let applied = connection.run(newest_first.into(), Applied::KINDS).await?;
        let missing = scripts.iter().skip(applied.len());
        for row in applied {
            let (format, checksum) = Applied::from_values(row)?;
            let Some((_, script)) = scripts.iter().find(|(known, _)| *known == format) else {
                bail!(
                    "it has format {format}, and this quittance knows only up to {}; run a newer one",
                    scripts.len()
                );
            };
            ensure!(
                checksum == Digest::of(script),
                "its format {format} is not the one that this quittance knows; run the build that made it"
            );
        }
        for (format, script) in missing {
            connection.run_script(script.clone()).await?;
            let note =
                Query::new("INSERT INTO migrations VALUES (?, ?)").bind(format).bind(Digest::of(script));
            connection.run(note.into(), &[]).await?;
        }
        Ok(connection.run_script("COMMIT".into()).await?)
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
