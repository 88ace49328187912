//! `init`: the keys, certificates and principals of a real installation.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::Args;
use quittance_formats::{Digest, Tenant, keys::PublicKey};
use quittance_proto::convert;
use quittance_runtime::{
    access::{Principal, PrincipalsFile, generate_token},
    files, now,
    tls::TlsFiles,
};
use secrecy::ExposeSecret;
use url::Host;

use crate::{
    Context,
    authority::{self, Authority, CA_FILE, Validity},
    client::{Addresses, ClientConfig},
    output::{Record, note},
    server::{DEFAULT_FOLDER, DEFAULT_PORT, SETTINGS_FILE, Service, Settings, folder},
};

/// Every certificate has these, for one machine and for `kubectl port-forward`.
const LOOPBACK: [&str; 3] = ["127.0.0.1", "::1", "localhost"];
const SERVICE_PLACEHOLDER: &str = "{service}";

#[derive(Args)]
pub struct Command {
    /// The folder to make
    #[arg(long, default_value = DEFAULT_FOLDER, value_name = "DIR")]
    data: PathBuf,
    /// A name or IP by which the services are reached; {service} stands for each one's name. May be repeated
    #[arg(long = "host", value_name = "NAME", value_parser = host)]
    hosts: Vec<String>,
    /// The first tenant
    #[arg(long, default_value = "default")]
    tenant: Tenant,
    #[command(flatten)]
    validity: Validity,
    /// Replace the four services' certificates in a folder that exists, and nothing else
    #[arg(long)]
    renew: bool,
}

fn host(text: &str) -> Result<String, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let is_host = text.parse::<std::net::IpAddr>().is_ok()
        || text.replace(SERVICE_PLACEHOLDER, "x").split('.').all(is_label);
    is_host.then_some(text).ok_or("must be a DNS name or an IP, with no scheme or port")
}

/// The name that a service has as a client.
fn identity(service: Service) -> String {
    format!("spiffe://quittance/{service}")
}

fn certificate_folder(service: Service) -> PathBuf {
    Path::new("tls").join(service.name())
}

impl Command {
    pub fn run(self, context: &Context) -> anyhow::Result<()> {
        let mut record = Record::default().with("folder", self.data.display().to_string());
        let authority = if self.renew {
            self.renewing_authority()?
        } else {
            ensure!(
                self.data.read_dir().ok().is_none_or(|mut entries| entries.next().is_none()),
                "{} is not empty, and `init` never replaces a key; give another --data, or --renew to replace its certificates",
                self.data.display()
            );
            files::create_private_dir(&self.data)?;
            record = record.with("signing_key", self.write_credentials()?.to_string());
            note("Back this folder up and keep it private: it holds the signing key and the authority's.");
            Authority::create(&self.data)?
        };
        let mut expiry = now();
        for service in Service::ALL {
            let hosts: Vec<_> = self.hosts_of(service).collect();
            let folder = self.data.join(certificate_folder(service));
            expiry = authority.issue(&folder, &identity(service), &hosts, self.validity)?;
        }
        context.out.record(&record.with("certificates_expire", convert::timestamp(expiry)))
    }

    /// A renewal that left out the name that clients use would take the services off the air.
    fn renewing_authority(&self) -> anyhow::Result<Authority> {
        let authority = Authority::open(&self.data)?;
        let in_use = ClientConfig::read(&self.data)?.admission;
        for host in in_use.urls().iter().filter_map(|url| url.host_str()) {
            let is_kept = self.hosts_of(Service::Admission).any(|kept| kept == host.trim_matches(['[', ']']));
            ensure!(is_kept, "client.toml reaches admission as {host}; give each --host again");
        }
        Ok(authority)
    }

    fn hosts_of(&self, service: Service) -> impl Iterator<Item = String> {
        let patterns = self.hosts.iter().map(String::as_str).chain(LOOPBACK);
        patterns.map(move |pattern| pattern.replace(SERVICE_PLACEHOLDER, service.name()))
    }

    fn address_of(&self, service: Service) -> anyhow::Result<Addresses> {
        let host = self.hosts_of(service).next().unwrap_or_default();
        let host = host.parse().map_or(Host::Domain(host), Host::Ipv6);
        Ok(Addresses::One(format!("https://{host}:{}", DEFAULT_PORT + service as u16).parse()?))
    }

    fn write_credentials(&self) -> anyhow::Result<PublicKey> {
        let settings = Settings::of_folder(self.data.clone());
        let signing_key = quittance_signer::keyring::add_key(&settings.key_file(), now(), now())?;

        let token = generate_token();
        let principals = vec![
            Principal { certificate_names: vec![identity(Service::Admission)], ..folder::admission() },
            folder::owner(self.tenant.clone(), Digest::of(token.expose_secret())),
        ];
        files::write_private(&settings.principals_file(), &toml::to_string(&PrincipalsFile { principals })?)?;

        let client = ClientConfig {
            token: Some(token),
            admission: self.address_of(Service::Admission)?,
            payments: self.address_of(Service::Payments)?,
            verification: self.address_of(Service::Verification)?,
            signer: None,
            tls: Some(TlsFiles { ca: Some(CA_FILE.into()), ..TlsFiles::default() }),
        };
        files::write_private(&ClientConfig::path_in(&self.data), &toml::to_string(&client)?)?;

        let tls = toml::to_string(&authority::files_in(&certificate_folder(Service::Admission)))?;
        let heading = "# For `quittance up`. A service that runs apart takes its own folder under tls/.";
        files::write_private(&self.data.join(SETTINGS_FILE), &format!("{heading}\n[tls]\n{tls}"))?;
        Ok(signing_key)
    }
}
