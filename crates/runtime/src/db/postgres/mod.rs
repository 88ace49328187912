//! A service's schema in PostgreSQL, and the connections to it.

pub mod statement;

use std::{net::IpAddr, time::Duration};

use anyhow::{Context, bail, ensure};
use scopeguard::ScopeGuard;
use secrecy::{ExposeSecret, SecretString};
use sqlx::{
    AssertSqlSafe, ConnectOptions, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions, PgSslMode},
};

use super::{
    DbError, Kind, Rows, Schema,
    dialect::Dialect,
    driver::{Request, WriteConnection},
};

const PARAMETERS: [&str; 12] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];
const READERS: u32 = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const FIRST_CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Postgres {
    readers: PgPool,
    writer: PgConnectOptions,
}

impl Postgres {
    pub async fn read(&self, request: Request<'_>, kinds: &[Kind]) -> Rows {
        // A read that is abandoned may be stuck on a silent connection, which must not be used again.
        let mut reader = scopeguard::guard(self.readers.acquire().await?, |it| drop(it.detach()));
        let rows = statement::run(&mut reader, request, kinds).await;
        drop(ScopeGuard::into_inner(reader));
        rows
    }

    pub async fn connect_writer(&self) -> Result<PgConnection, DbError> {
        let options = rereading_certificates(&self.writer);
        let connection = tokio::time::timeout(CONNECT_TIMEOUT, options.connect()).await;
        Ok(connection.map_err(|_| DbError::Unavailable("no answer".into()))??)
    }

    /// Has the readers that connect from now on use the certificates that are on disk by then.
    pub fn follow_certificates(&self) {
        self.readers.set_connect_options(rereading_certificates(&self.readers.connect_options()));
    }

    pub async fn open(url: &SecretString, schema: &Schema) -> anyhow::Result<Self> {
        let service = schema.service;
        let options = parse(url.expose_secret())?;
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

        let connection = tokio::time::timeout(FIRST_CONNECT_TIMEOUT, options.connect()).await;
        let mut connection = match connection.context("the server does not answer")? {
            Err(error @ sqlx::Error::Tls(_)) => {
                bail!("{error}; the URL's `sslmode` and `sslrootcert` govern this")
            }
            connection => connection?,
        };
        // The lock lasts until the connection closes, so replicas that start together take turns.
        sqlx::query("SELECT pg_advisory_lock(hashtext('quittance'))").execute(&mut connection).await?;
        let exists = sqlx::query_scalar("SELECT to_regnamespace($1) IS NOT NULL").bind(service);
        if !exists.fetch_one(&mut connection).await? {
            sqlx::raw_sql(AssertSqlSafe(format!("CREATE SCHEMA {service}"))).execute(&mut connection).await?;
        }
        schema.migrate(Dialect::Postgres, &mut WriteConnection::from(connection)).await?;

        // Writes go by key. A plan made while a table was empty must not scan it once it has grown.
        let writer =
            options.clone().options([("enable_seqscan", "off"), ("plan_cache_mode", "force_generic_plan")]);
        let readers = PgPoolOptions::new()
            .max_connections(READERS)
            .acquire_timeout(CONNECT_TIMEOUT)
            .connect_lazy_with(options.options([("plan_cache_mode", "force_custom_plan")]));
        Ok(Self { readers, writer })
    }
}

pub(super) async fn size(url: &SecretString) -> anyhow::Result<i64> {
    let mut connection = parse(url.expose_secret())?.connect().await?;
    Ok(sqlx::query_scalar("SELECT pg_database_size(current_database())").fetch_one(&mut connection).await?)
}

/// A server on another machine must prove its name, unless the URL asks for less.
fn parse(url: &str) -> anyhow::Result<PgConnectOptions> {
    // sqlx would pass over an unknown parameter, and log its value, which may be a password.
    let parameters = url.split_once('?').into_iter().flat_map(|(_, query)| query.split_terminator('&'));
    for key in parameters.filter_map(|parameter| parameter.split(['=', '[', '%']).next()) {
        ensure!(PARAMETERS.contains(&key), "the URL has the unknown parameter `{key}`");
    }
    let options = url.parse::<PgConnectOptions>().context("the URL is not a PostgreSQL URL")?;
    let host = options.get_host().trim_matches(['[', ']']);
    let is_local = options.get_socket().is_some()
        || host.starts_with('/')
        || host == "localhost"
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let is_undecided = matches!(options.get_ssl_mode(), PgSslMode::Prefer) && !url.contains("mode=prefer");
    Ok(if is_undecided && !is_local { options.ssl_mode(PgSslMode::VerifyFull) } else { options })
}

/// sqlx reads the certificate files once for a set of options, and again after any change to its TLS.
fn rereading_certificates(options: &PgConnectOptions) -> PgConnectOptions {
    options.clone().ssl_mode(options.get_ssl_mode())
}
