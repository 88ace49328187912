//! What an operator can set: one `[stripe.TENANT]` table for each tenant that takes cards.

use std::{
    num::NonZeroU32,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use quittance_runtime::files::Reloading;
use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::{Host, Url};

const STRIPE: &str = "https://api.stripe.com";

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    secret_key: Option<SecretString>,
    secret_key_file: Option<PathBuf>,
    url: Option<Url>,
    /// For one replica.
    pub(super) requests_per_second: NonZeroU32,
    #[serde(with = "humantime_serde")]
    pub(super) timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            secret_key: None,
            secret_key_file: None,
            url: None,
            requests_per_second: const { NonZeroU32::new(25).expect("it is not zero") },
            timeout: Duration::from_secs(30),
        }
    }
}

impl Settings {
    /// Reads its paths as relative to `folder`.
    pub fn place_under(&mut self, folder: &Path) {
        self.secret_key_file = self.secret_key_file.take().map(|path| folder.join(path));
    }

    pub(super) fn check(&self) -> anyhow::Result<()> {
        let timeouts = Duration::from_millis(100)..=Duration::from_mins(2);
        ensure!(timeouts.contains(&self.timeout), "`timeout` must be from 100ms to 2m");
        ensure!(self.requests_per_second.get() <= 10_000, "`requests_per_second` must be at most 10000");
        Ok(())
    }

    pub(super) fn url(&self) -> anyhow::Result<Url> {
        let url = self.url.clone().map_or_else(|| STRIPE.parse(), Ok)?;
        ensure!(
            url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url)),
            "`url` must start with https://, unless it is on loopback: every request carries the key"
        );
        ensure!(url.path() == "/" && url.query().is_none(), "`url` must have no path, as in {STRIPE}");
        Ok(url)
    }

    /// The `Authorization` header, which follows the key's file as that changes.
    pub(super) fn authorization(&self) -> anyhow::Result<Reloading<HeaderValue>> {
        match (self.secret_key.clone(), self.secret_key_file.clone()) {
            (Some(key), None) => Reloading::follow(Vec::new(), move |_| bearer(key.expose_secret())),
            (None, Some(path)) => {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                ensure!(
                    path.exists() || bearer(&name).is_err(),
                    "`secret_key_file` must name a file that exists; a key itself goes in `secret_key`"
                );
                Reloading::follow(vec![path.clone()], move |texts| {
                    bearer(&texts[&path]).with_context(|| path.display().to_string())
                })
            }
            _ => bail!("give either `secret_key_file` or `secret_key`"),
        }
    }
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

fn bearer(key: &str) -> anyhow::Result<HeaderValue> {
    let key = key.trim();
    ensure!(
        (key.starts_with("sk_") || key.starts_with("rk_")) && key.bytes().all(|byte| byte.is_ascii_graphic()),
        "the key must be a secret or restricted one, which starts with sk_ or rk_, and nothing beside it"
    );
    let mut header = HeaderValue::try_from(format!("Bearer {key}"))?;
    header.set_sensitive(true);
    Ok(header)
}
