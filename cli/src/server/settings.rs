//! What a server process is told: its options, over its settings file, over the defaults.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, ensure};
use clap::Args;
use quittance_runtime::{db::Location, files};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::{DEFAULT_FOLDER, Service};
use crate::client::Addresses;

const DEFAULT_PORT: u16 = 7400;

#[derive(Args)]
pub struct Options {
    /// The folder for keys, credentials and SQLite's files
    #[arg(long, default_value = DEFAULT_FOLDER, value_name = "DIR")]
    data: PathBuf,
    /// Admission's port; payments, verification and the signer take the next three. 0 picks free ones [default: 7400]
    #[arg(long)]
    port: Option<u16>,
    /// The address to listen on: IP, or exactly IP:PORT [default: 127.0.0.1]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<Listen>,
    /// A PostgreSQL URL, in place of SQLite. Prefer the variable if it holds a password
    #[arg(long, env = "QUITTANCE_DATABASE", hide_env_values = true, value_name = "URL")]
    database: Option<SecretString>,
    /// The settings file [default: DIR/quittance.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

/// `quittance.toml`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(skip)]
    pub data: PathBuf,
    listen: Listen,
    port: Option<u16>,
    database: Option<SecretString>,
    /// Whether a service mesh encrypts the traffic, which makes it safe to listen off loopback.
    mesh: bool,
    pub principals: Option<PathBuf>,
    pub signing_keys: Option<PathBuf>,
    pub admission_token_file: Option<PathBuf>,
    peers: Peers,
    pub admission: quittance_admission::Settings,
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

impl Options {
    pub fn resolve(self) -> anyhow::Result<Settings> {
        let mut settings = Settings::read(self.data, self.settings)?;
        if self.port.is_some() {
            (settings.port, settings.listen.port) = (self.port, None);
        }
        settings.listen = self.listen.unwrap_or(settings.listen);
        settings.database = self.database.or(settings.database);

        let ip = settings.listen.ip;
        ensure!(
            ip.is_loopback() || settings.mesh,
            "listening on {ip} would send tokens over the network unencrypted; \
             listen on loopback, or set `mesh = true` in the settings if a service mesh encrypts them"
        );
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

impl Settings {
    /// Reads `file`, or else the data folder's own settings if it has any.
    pub fn read(data: PathBuf, file: Option<PathBuf>) -> anyhow::Result<Self> {
        let Some(file) = file.or_else(|| Some(data.join("quittance.toml")).filter(|file| file.exists()))
        else {
            return Ok(Self { data, ..Self::default() });
        };
        let mut settings = Self { data, ..files::read_toml(&file)? };
        let paths =
            [&mut settings.principals, &mut settings.signing_keys, &mut settings.admission_token_file];
        for path in paths.into_iter().flatten() {
            *path = file.parent().unwrap_or(Path::new("")).join(&path);
        }
        Ok(settings)
    }

    pub(super) fn location(&self) -> Location {
        self.database.clone().map_or_else(|| Location::Sqlite(self.data.clone()), Location::Postgres)
    }

    /// Where `service` listens in a process that runs `services`. An exact address goes to the first of them.
    pub(super) fn address_of(&self, service: Service, services: &[Service]) -> anyhow::Result<SocketAddr> {
        let (base, offset) = match (self.listen.port, services.iter().position(|each| *each == service)) {
            (Some(exact), Some(place)) => (exact, place.try_into()?),
            _ => (self.port.unwrap_or(DEFAULT_PORT), service as u16),
        };
        let port = if base == 0 { Some(0) } else { base.checked_add(offset) };
        let port =
            port.with_context(|| format!("port {base} leaves no room for the ports that follow it"))?;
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
