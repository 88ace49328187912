//! Opens a service's schema in PostgreSQL.

use anyhow::Context;
use secrecy::{ExposeSecret, SecretString};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection,
    postgres::{PgConnectOptions, PgPoolOptions},
};

use super::{
    Schema,
    dialect::Dialect,
    driver::{CONNECT_TIMEOUT, Driver},
};

const READERS: u32 = 8;

pub(super) async fn open(url: &SecretString, schema: &Schema) -> anyhow::Result<Driver> {
    let service = schema.service;
    let options =
        url.expose_secret().parse::<PgConnectOptions>().context("the URL is not a PostgreSQL URL")?;
    let options =
        options.application_name(&format!("quittance-{service}")).disable_statement_logging().options([
            ("search_path", service),
            // Acknowledged means durable, whatever the server's default.
            ("synchronous_commit", "on"),
            ("default_transaction_isolation", "read committed"),
            // A replica that freezes in a transaction loses its locks, and can commit nothing when it wakes.
            ("idle_in_transaction_session_timeout", "3s"),
            ("client_min_messages", "warning"),
            ("jit", "off"),
        ]);

    let mut connection = options.connect().await?;
    // The lock lasts until the connection closes, so replicas that start together take turns.
    sqlx::query("SELECT pg_advisory_lock(hashtext('quittance'))").execute(&mut connection).await?;
    let exists = sqlx::query_scalar("SELECT to_regnamespace($1) IS NOT NULL").bind(service);
    if !exists.fetch_one(&mut connection).await? {
        sqlx::raw_sql(AssertSqlSafe(format!("CREATE SCHEMA {service}"))).execute(&mut connection).await?;
    }
    schema.migrate(Dialect::Postgres, &mut connection).await?;
    connection.close().await?;

    // Writes go by key. A plan made while a table was empty must not scan it once it has grown.
    let writer =
        options.clone().options([("enable_seqscan", "off"), ("plan_cache_mode", "force_generic_plan")]);
    let readers = PgPoolOptions::new()
        .max_connections(READERS)
        .acquire_timeout(CONNECT_TIMEOUT)
        .connect_lazy_with(options.options([("plan_cache_mode", "force_custom_plan")]));
    Ok(Driver::Postgres { readers, writer: Box::new(writer) })
}
