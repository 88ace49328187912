//! A running Quittance, in a folder and a database of its own.

use std::{
    fs,
    io::Write,
    net::SocketAddr,
    ops::Deref,
    path::{Path, PathBuf},
    process::Command,
};

use futures::future::join_all;
use quittance_formats::Digest;
use quittance_proto::payments::v1::ListAccountsRequest;
use tempfile::TempDir;
use tonic::Code;

use super::{Client, Node, Ports, Proxy, Ran, ScratchDatabase, Service, Sql, quittance, run, until};

/// How to deploy. By default: `quittance up`, with default settings, on the suite's database.
#[derive(Default)]
pub struct Plan {
    settings: String,
    storage: Storage,
    replicas: usize,
}

#[derive(Default)]
enum Storage {
    #[default]
    OfTheSuite,
    Sqlite,
    Postgres(String),
}

impl Plan {
    /// Adds a line under `[admission]` in `quittance.toml`, such as `lease = "1s"`.
    pub fn setting(mut self, line: &str) -> Self {
        self.settings += &format!("{line}\n");
        self
    }

    /// One process for each service, and a [`Proxy`] on admission's way to each of the others.
    pub fn apart(self) -> Self {
        self.replicas(1)
    }

    /// Like [`Plan::apart`], with `count` processes for each service. More than one needs PostgreSQL.
    pub fn replicas(self, count: usize) -> Self {
        Self { replicas: count, ..self }
    }

    /// On SQLite, whatever the suite runs on.
    pub fn on_sqlite(self) -> Self {
        Self { storage: Storage::Sqlite, ..self }
    }

    /// On the PostgreSQL database at `url`, whatever the suite runs on.
    pub fn on_postgres(self, url: String) -> Self {
        Self { storage: Storage::Postgres(url), ..self }
    }

    pub async fn start(self) -> Deployment {
        let scratch = match self.storage {
            Storage::OfTheSuite => ScratchDatabase::if_configured().await,
            _ => None,
        };
        let database_url = match self.storage {
            Storage::Postgres(url) => Some(url),
            _ => scratch.as_ref().map(ScratchDatabase::url),
        };
        assert!(self.replicas < 2 || database_url.is_some(), "replicas need QUITTANCE_TEST_POSTGRES");
        let ports = Ports::reserve(u16::try_from(4 * self.replicas.max(1)).unwrap());
        let site = Site { folder: tempfile::tempdir().unwrap(), database_url, ports };
        quittance_runtime::files::create_private_dir(&site.data()).unwrap();
        let settings = format!("[admission]\n{}", self.settings);
        fs::write(site.data().join("quittance.toml"), &settings).unwrap();

        // Separate services start from the keys and credentials that `up` makes.
        let mut nodes = vec![site.up()];
        nodes[0].restart().await;
        until("client.toml is written", async || site.data().join("client.toml").exists()).await;
        let mut proxies = Vec::new();
        if self.replicas > 0 {
            nodes =
                (0..self.replicas).flat_map(|index| Service::ALL.map(|it| site.serve(it, index))).collect();
            let peers = nodes.iter().map(|node| node.serves[0]).filter(|(it, _)| *it != Service::Admission);
            proxies = peers.map(|(service, address)| (service, Proxy::to(address))).collect();
            fs::write(site.data().join("quittance.toml"), settings + &peer_settings(&proxies)).unwrap();
            join_all(nodes.iter().map(Node::restart)).await;
        }

        let config: toml::Table =
            quittance_runtime::files::read_toml(&site.data().join("client.toml")).unwrap();
        let client = Client::new(site.addresses(0), config["token"].as_str().unwrap());
        Deployment { client, nodes, proxies, _scratch: scratch, site }
    }
}

fn peer_settings(proxies: &[(Service, Proxy)]) -> String {
    let line = |service: &Service| {
        let urls = proxies.iter().filter(|(to, _)| to == service).map(|(_, proxy)| proxy.url());
        format!("{} = {:?}\n", service.name(), urls.collect::<Vec<_>>())
    };
    format!("[peers]\n{}", Service::ALL[1..].iter().map(line).collect::<String>())
}

/// Where a deployment lives.
struct Site {
    folder: TempDir,
    database_url: Option<String>,
    ports: Ports,
}

impl Site {
    fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    fn addresses(&self, replica: usize) -> [SocketAddr; 4] {
        Service::ALL.map(|service| self.ports.address(4 * replica + service as usize))
    }

    fn up(&self) -> Node {
        let addresses = self.addresses(0);
        let serves = Service::ALL.into_iter().zip(addresses).collect();
        self.node("up", &["up", "--port", &addresses[0].port().to_string()], serves)
    }

    fn serve(&self, service: Service, replica: usize) -> Node {
        let address = self.addresses(replica)[service as usize];
        let arguments = ["serve", service.name(), "--listen", &address.to_string()];
        self.node(&format!("{}-{replica}", service.name()), &arguments, vec![(service, address)])
    }

    fn node(&self, name: &str, arguments: &[&str], serves: Vec<(Service, SocketAddr)>) -> Node {
        let data = self.data();
        let mut arguments = [arguments, &["--data", data.to_str().unwrap()]].concat();
        arguments.extend(self.database_url.iter().flat_map(|url| ["--database", url]));
        let log = self.folder.path().join(name).with_extension("log");
        Node::new(arguments.into_iter().map(String::from).collect(), serves, log)
    }
}

/// Derefs to the client of `client.toml`.
pub struct Deployment {
    client: Client,
    nodes: Vec<Node>,
    proxies: Vec<(Service, Proxy)>,
    _scratch: Option<ScratchDatabase>,
    site: Site,
}

impl Deref for Deployment {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Deployment {
    pub async fn up() -> Self {
        Plan::default().start().await
    }

    /// The folder of `--data`.
    pub fn data(&self) -> PathBuf {
        self.site.data()
    }

    /// A folder for the test's own files. Commands run in it.
    pub fn folder(&self) -> &Path {
        self.site.folder.path()
    }

    /// The URL of `--database`, on PostgreSQL.
    pub fn database_url(&self) -> Option<&str> {
        self.site.database_url.as_deref()
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The first process that serves `service`.
    pub fn node(&self, service: Service) -> &Node {
        self.replica(service, 0)
    }

    pub fn replica(&self, service: Service, index: usize) -> &Node {
        let serves_it = |node: &&Node| node.serves.iter().any(|(served, _)| *served == service);
        self.nodes.iter().filter(serves_it).nth(index).expect("the plan has that replica")
    }

    /// How many processes serve each service.
    pub fn replica_count(&self) -> usize {
        self.nodes.len().div_ceil(Service::ALL.len())
    }

    /// The client that talks to replica `index` of each service.
    pub fn via(&self, index: usize) -> Client {
        self.client.at(self.site.addresses(index))
    }

    /// Admission's way to the first replica of `service`.
    pub fn proxy(&self, service: Service) -> &Proxy {
        self.proxies(service).next().expect("the services run apart")
    }

    pub fn proxies(&self, service: Service) -> impl Iterator<Item = &Proxy> {
        self.proxies.iter().filter(move |(to, _)| *to == service).map(|(_, proxy)| proxy)
    }

    /// Direct access to what `service` stores.
    pub async fn sql(&self, service: Service) -> Sql {
        Sql::open(self, service).await
    }

    /// `quittance`, set up to talk to this deployment.
    pub fn command(&self) -> Command {
        let mut command = quittance();
        command.env("QUITTANCE_CONFIG", self.data().join("client.toml")).current_dir(self.folder());
        command
    }

    /// Runs `quittance` with the words of `line`. An argument with a space needs [`Deployment::command`].
    pub async fn cli(&self, line: &str) -> Ran {
        let mut command = self.command();
        command.args(line.split_whitespace());
        run(command).await
    }

    /// Adds a signing key, and waits until the signer has it.
    pub async fn rotate_key(&self) {
        let before = self.keys().await;
        self.cli("keys rotate --data data").await.succeeds();
        until("the signer has the new key", async || self.keys().await != before).await;
    }

    /// The tenant of `client.toml`.
    pub fn tenant(&self) -> String {
        let file: quittance_runtime::access::PrincipalsFile =
            quittance_runtime::files::read_toml(&self.data().join("principals.toml")).unwrap();
        file.principals.into_iter().find_map(|principal| principal.tenant).unwrap().to_string()
    }

    /// The client that holds admission's own credential.
    pub fn as_admission(&self) -> Client {
        let token = fs::read_to_string(self.data().join("admission.token")).unwrap();
        self.client.with_token(token.trim()).with_header("quittance-tenant", &self.tenant())
    }

    /// Adds a principal to the tenant of `client.toml`, and returns its client once it is known.
    pub async fn principal(&self, name: &str, roles: &[&str]) -> Client {
        self.principal_of(&self.tenant(), name, roles).await
    }

    pub async fn principal_of(&self, tenant: &str, name: &str, roles: &[&str]) -> Client {
        self.add_principal(tenant, name, &format!("roles = {roles:?}")).await
    }

    /// Adds the principal of `seller`, which may read the account `bob`.
    pub async fn as_seller(&self, seller: &str) -> Client {
        let powers = format!("roles = [\"seller\"]\nseller = {seller:?}\npayee = \"bob\"");
        self.add_principal(&self.tenant(), seller, &powers).await
    }

    async fn add_principal(&self, tenant: &str, name: &str, powers: &str) -> Client {
        let token = format!("token-of-{name}-in-{tenant}");
        let hash = Digest::of(&token);
        let entry = format!(
            "\n[[principal]]\nname = {name:?}\ntenant = {tenant:?}\n{powers}\ntoken_sha256 = [\"{hash}\"]\n"
        );
        let file = fs::File::options().append(true).open(self.data().join("principals.toml"));
        file.unwrap().write_all(entry.as_bytes()).unwrap();

        let client = self.client.with_token(&token);
        for (_, address) in self.nodes.iter().flat_map(|node| &node.serves) {
            // Any server authenticates a request before it finds that the method is another service's.
            let mut probe = client.at([*address; 4]).payments();
            until("the principal is known", async || {
                let answer = probe.list_accounts(ListAccountsRequest::default()).await;
                !answer.is_err_and(|status| status.code() == Code::Unauthenticated)
            })
            .await;
        }
        client
    }
}
