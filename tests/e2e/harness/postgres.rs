//! PostgreSQL for tests: a fresh database on the suite's server, or a whole cluster to break.

use std::{net::SocketAddr, os::unix::process::CommandExt, path::Path, process::Command, sync::Mutex};

use rustix::process::{Signal, geteuid};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use url::Url;

use super::{Ports, Process, run, until};

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

/// A database that is dropped with this value.
pub struct ScratchDatabase {
    server: Url,
    name: String,
}

impl ScratchDatabase {
    /// A fresh database on the server that `QUITTANCE_TEST_POSTGRES` names, if it names one.
    pub async fn if_configured() -> Option<Self> {
        let server = std::env::var("QUITTANCE_TEST_POSTGRES").ok()?.parse().unwrap();
        let name = format!("quittance_test_{:x}", rand::random::<u64>());
        execute(&server, format!("CREATE DATABASE {name}")).await.unwrap();
        Some(Self { server, name })
    }

    pub fn url(&self) -> String {
        let mut url = self.server.clone();
        url.set_path(&self.name);
        url.into()
    }
}

impl Drop for ScratchDatabase {
    fn drop(&mut self) {
        let drop_it = execute(&self.server, format!("DROP DATABASE {} WITH (FORCE)", self.name));
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        std::thread::scope(|scope| drop(scope.spawn(|| runtime().block_on(drop_it))));
    }
}

async fn execute(server: &Url, statement: String) -> sqlx::Result<()> {
    let mut connection = PgConnection::connect(server.as_str()).await?;
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await?;
    connection.close().await
}

/// A PostgreSQL server of the test's own. It needs `initdb` and `postgres` on the `PATH`.
pub struct Cluster {
    server: Mutex<Option<Process>>,
    folder: TempDir,
    port: Ports,
}

impl Cluster {
    pub async fn create() -> Self {
        let folder = tempfile::tempdir().unwrap();
        if geteuid().is_root() {
            std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let cluster = Self { server: Mutex::default(), folder, port: Ports::reserve(1) };
        let mut initdb = cluster.program("initdb");
        initdb.args(["--pgdata=data", "--username=postgres", "--auth=trust", "--no-locale", "--no-sync"]);
        initdb.arg("--encoding=UTF8");
        run(initdb).await.succeeds();
        cluster.start().await;
        cluster
    }

    /// One of PostgreSQL's programs, run in the cluster's folder as its owner.
    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command.current_dir(&self.folder);
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Its data is in `data`, under this folder.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address(0)
    }

    pub fn url(&self) -> String {
        Self::url_at(self.address())
    }

    /// The URL of a cluster's database by way of `address`, such as a proxy's.
    pub fn url_at(address: SocketAddr) -> String {
        format!("postgres://postgres@{address}/postgres")
    }

    pub async fn start(&self) {
        let mut postgres = self.program("postgres");
        postgres.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-N", "300"]);
        postgres.args(["-p", &self.address().port().to_string()]);
        let server = Process::ended_by(Signal::QUIT, &mut postgres, &self.folder().join("log"));
        *self.server.lock().unwrap() = Some(server);
        let url = self.url().parse().unwrap();
        until("PostgreSQL is ready", async || execute(&url, "SELECT 1".into()).await.is_ok()).await;
    }

    /// Stops it at once, with no checkpoint, so that it starts again from its log.
    pub async fn crash(&self) {
        let mut server = self.server.lock().unwrap().take().expect("it is running");
        server.signal(Signal::QUIT);
        server.exited().await;
    }
}
