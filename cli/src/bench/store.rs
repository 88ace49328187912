//! How large the services' databases are, without their write-ahead logs, which are reused.

use quittance_runtime::db::Location;
use rusqlite::OpenFlags;
use secrecy::ExposeSecret;
use sqlx::{Connection, PgConnection};

use crate::server::Service;

pub async fn bytes(location: &Location) -> anyhow::Result<u64> {
    let mut total: i64 = 0;
    match location {
        // A file lacks the pages that are only in its log so far, so the database is asked.
        Location::Sqlite(folder) => {
            for service in Service::ALL.into_iter().filter(|service| *service != Service::Signer) {
                let file = folder.join(service.name()).with_extension("sqlite");
                let connection =
                    rusqlite::Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
                let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
                total += connection.query_one(size, [], |row| row.get::<_, i64>(0))?;
            }
        }
        Location::Postgres(url) => {
            let mut connection = PgConnection::connect(url.expose_secret()).await?;
            let size = "SELECT pg_database_size(current_database())";
            total = sqlx::query_scalar(size).fetch_one(&mut connection).await?;
            connection.close().await?;
        }
    }
    Ok(total.try_into()?)
}
