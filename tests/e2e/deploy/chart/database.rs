//! A PostgreSQL that takes only TLS, a client certificate and a service's own role.

use std::{fs, os::unix::fs::MetadataExt};

use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::{
    deploy::installation::Installation,
    harness::{Cluster, in_checkout},
};

pub const HOST: &str = "postgres.shop.svc";
pub const SERVICES: [&str; 3] = ["admission", "payments", "verification"];

const RULES: &str = "host all postgres 127.0.0.1/32 trust\n\
                     hostssl all all 127.0.0.0/8 scram-sha-256 clientcert=verify-ca\n";

pub struct Database(Cluster);

impl Database {
    pub async fn create() -> Self {
        let database = Self(Cluster::create().await);
        database.execute(&fs::read_to_string(in_checkout("deploy/roles.sql")).unwrap()).await.unwrap();
        for service in SERVICES {
            database
                .execute(&format!("ALTER ROLE quittance_{service} PASSWORD 'of-{service}'"))
                .await
                .unwrap();
        }
        database.put("pg_hba.conf", RULES);
        database.put("postgresql.auto.conf", "ssl = on\nssl_ca_file = 'clients.crt'\n");
        database
    }

    /// Restarts it with a certificate from a new authority, which it returns, and trusting only `clients`.
    pub async fn certify(&self, clients: &str) -> String {
        let issuer = Installation::init(&format!("--host {HOST}")).await;
        self.put("server.crt", &issuer.read("tls/signer/tls.crt"));
        self.put("server.key", &issuer.read("tls/signer/tls.key"));
        self.put("clients.crt", clients);
        self.0.crash().await;
        self.0.start().await;
        issuer.read("ca.crt")
    }

    /// It has no `sslmode`, so it relies on the default.
    pub fn url(&self, service: &str) -> String {
        let (port, tls) = (self.0.address().port(), "/run/quittance/tls/tls");
        format!(
            "postgres://quittance_{service}:of-{service}@{HOST}:{port}/postgres?sslcert={tls}.crt&sslkey={tls}.key"
        )
    }

    /// As the superuser.
    pub async fn execute(&self, statements: &str) -> sqlx::Result<()> {
        let mut connection = PgConnection::connect(&self.0.url()).await?;
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut connection).await.map(drop)
    }

    fn put(&self, name: &str, content: &str) {
        let (path, owner) =
            (self.0.folder().join("data").join(name), self.0.folder().metadata().unwrap().uid());
        quittance_runtime::files::write_private(&path, content).unwrap();
        std::os::unix::fs::chown(path, Some(owner), None).unwrap();
    }
}
