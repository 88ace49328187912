//! What a server process is told: its options, over its environment, over its settings file, over the defaults.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use anyhow::{Context, ensure};
use clap::Args;
use quittance_formats::Tenant;
use quittance_runtime::{db::Location, tls::TlsFiles};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::{DEFAULT_FOLDER, Service, environment};
use crate::{client::Addresses, failure::Next};

pub const SETTINGS_FILE: &str = "quittance.toml";
pub const DEFAULT_PORT: u16 = 7400;
const LONGEST_NOTICE: Duration = Duration::from_mins(10);

/// Where an installation's files are.
#[derive(Args)]
pub struct Installation {
    /// The folder for keys, credentials and SQLite's files
    #[arg(long, default_value = DEFAULT_FOLDER, value_name = "DIR")]
    pub data: PathBuf,
    /// The settings file [default: DIR/quittance.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

/// Where an installation's files and records are.
#[derive(Args)]
pub struct Storage {
    #[command(flatten)]
    installation: Installation,
    /// A PostgreSQL URL, in place of SQLite. Prefer the variable QUITTANCE_DATABASE if it holds a password
    #[arg(long, value_name = "URL")]
    database: Option<SecretString>,
}

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    storage: Storage,
    /// Admission's port; payments, verification and the signer take the next three. 0 picks free ones [default: 7400]
    #[arg(long)]
    port: Option<u16>,
    /// The address to listen on: IP, or exactly IP:PORT [default: 127.0.0.1]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<Listen>,
}

/// `quittance.toml`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(skip)]
    pub data: PathBuf,
    listen: Listen,
    port: Option<u16>,
    /// Answers health checks without TLS.
    health_port: Option<u16>,
    /// How long a process that was told to stop works on, while clients move to other replicas.
    #[serde(with = "humantime_serde")]
    pub stop_notice: Duration,
    database: Option<SecretString>,
    pub tls: Option<TlsFiles>,
    pub require_client_certificate: bool,
    /// Whether a service mesh encrypts the traffic, which makes it safe to listen off loopback.
    mesh: bool,
    pub principals: Option<PathBuf>,
    pub signing_keys: Option<PathBuf>,
    pub admission_token_file: Option<PathBuf>,
    peers: Peers,
    pub admission: quittance_admission::Settings,
    pub stripe: BTreeMap<Tenant, quittance_payments::StripeSettings>,
    pub verification: quittance_verification::Settings,
    pub telemetry: quittance_runtime::telemetry::Settings,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Peers {
    payments: Option<Addresses>,
    verification: Option<Addresses>,
    signer: Option<Addresses>,
}

impl Installation {
    pub fn read(self) -> anyhow::Result<Settings> {
        let Self { data, settings: file } = self;
        let file = file.or_else(|| Some(data.join(SETTINGS_FILE)).filter(|file| file.exists()));
        let next =
            Next("correct it; docs/configuration.md lists each key, its table and a value such as \"10s\"");
        let mut settings = Settings { data, ..environment::read_over(file.as_deref()).context(next)? };
        let folder = file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let paths =
            [&mut settings.principals, &mut settings.signing_keys, &mut settings.admission_token_file];
        for path in paths.into_iter().flatten() {
            *path = folder.join(&path);
        }
        settings.stripe.values_mut().for_each(|stripe| stripe.place_under(folder));
        settings.tls = settings.tls.map(|files| files.under(folder));
        Ok(settings)
    }
}

impl Storage {
    pub fn resolve(self) -> anyhow::Result<Settings> {
        let mut settings = self.installation.read()?;
        settings.database = self.database.or(settings.database);
        let is_postgres = |url: &SecretString| {
            url.expose_secret()
                .split_once("://")
                .is_some_and(|(scheme, _)| matches!(scheme, "postgres" | "postgresql"))
        };
        ensure!(
            settings.database.as_ref().is_none_or(is_postgres),
            "the database must be a URL that starts with postgres://; leave it out to use SQLite in --data"
        );
        Ok(settings)
    }
}

impl Options {
    pub fn resolve(self) -> anyhow::Result<Settings> {
        let mut settings = self.storage.resolve()?;
        if self.port.is_some() {
            (settings.port, settings.listen.port) = (self.port, None);
        }
        settings.listen = self.listen.unwrap_or(settings.listen);

        let (ip, has_tls) = (settings.listen.ip, settings.tls.is_some());
        ensure!(
            ip.is_loopback() || has_tls || settings.mesh,
            "listening on {ip} would send tokens over the network unencrypted; listen on loopback, \
             set up `[tls]` as `quittance init` does, or set `mesh = true` if a service mesh encrypts them"
        );
        ensure!(
            has_tls || !settings.require_client_certificate,
            "`require_client_certificate` needs `[tls]`"
        );
        ensure!(settings.stop_notice <= LONGEST_NOTICE, "`stop_notice` must be at most 10m");
        Ok(settings)
    }
}

impl Settings {
    /// The defaults, for a folder that has no settings yet.
    pub fn of_folder(data: PathBuf) -> Self {
        Self { data, ..Self::default() }
    }

    pub(super) fn health_address(&self) -> Option<SocketAddr> {
        self.health_port.map(|port| SocketAddr::new(self.listen.ip, port))
    }

    pub fn location(&self) -> Location {
        self.database.clone().map_or_else(|| Location::Sqlite(self.data.clone()), Location::Postgres)
    }

    /// Where `service` listens in a process that runs `services`. An exact address goes to the first of them.
    pub(super) fn address_of(&self, service: Service, services: &[Service]) -> anyhow::Result<SocketAddr> {
        let (base, offset) = match (self.listen.port, services.iter().position(|each| *each == service)) {
            (Some(exact), Some(place)) => (exact, place.try_into()?),
            _ => (self.port.unwrap_or(DEFAULT_PORT), service as u16),
        };
        let port = if base == 0 { Some(0) } else { base.checked_add(offset) };
        let port = port.with_context(|| {
            format!("port {base} leaves no room for the ports that follow it; give a lower --port")
        })?;
        Ok(SocketAddr::new(self.listen.ip, port))
    }

    pub(super) fn peer(&self, service: Service) -> Option<&Addresses> {
        match service {
            Service::Admission => None,
            Service::Payments => self.peers.payments.as_ref(),
            Service::Verification => self.peers.verification.as_ref(),
            Service::Signer => self.peers.signer.as_ref(),
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Listen {
    ip: IpAddr,
    port: Option<u16>,
}

impl Default for Listen {
    fn default() -> Self {
        Self { ip: Ipv4Addr::LOCALHOST.into(), port: None }
    }
}

impl FromStr for Listen {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Ok(ip) = text.parse() {
            return Ok(Self { ip, port: None });
        }
        let exact = text.to_socket_addrs().ok().and_then(|mut found| found.next());
        let exact = exact.ok_or("must be an address such as 127.0.0.1 or 127.0.0.1:7400")?;
        Ok(Self { ip: exact.ip(), port: Some(exact.port()) })
    }
}

impl TryFrom<String> for Listen {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
