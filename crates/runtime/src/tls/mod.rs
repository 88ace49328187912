//! TLS for both ends of a connection. Each new connection uses what the files hold at that moment.

mod acceptor;
mod connector;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub use acceptor::{Acceptor, peer_names};
use anyhow::{Context, bail, ensure};
pub use connector::Connector;
use serde::{Deserialize, Serialize};
use tokio_rustls::rustls::{
    RootCertStore,
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::files::{Reloading, Snapshot};

/// The `[tls]` table: three PEM files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsFiles {
    /// Our own certificate, followed by any intermediate ones.
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// The authorities that vouch for the other end.
    pub ca: Option<PathBuf>,
}

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

impl TlsFiles {
    /// The same files, with relative paths taken from `folder`.
    pub fn under(self, folder: &Path) -> Self {
        let [certificate, key, ca] =
            [self.certificate, self.key, self.ca].map(|path| path.map(|path| folder.join(path)));
        Self { certificate, key, ca }
    }

    fn follow<T: Send + Sync + 'static>(
        &self,
        build: impl Fn(Option<Identity>, Option<RootCertStore>) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<Reloading<T>> {
        let paths: Vec<_> = [&self.certificate, &self.key, &self.ca].into_iter().flatten().cloned().collect();
        let shown = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
        let files = self.clone();
        Reloading::follow(paths, move |texts| {
            let authorities = files.ca.as_deref().map(|ca| authorities(texts, ca)).transpose()?;
            build(files.identity(texts)?, authorities).with_context(|| format!("cannot use TLS [{shown}]"))
        })
    }

    fn identity(&self, texts: &Snapshot) -> anyhow::Result<Option<Identity>> {
        let (certificate, key) = match (&self.certificate, &self.key) {
            (Some(certificate), Some(key)) => (certificate, key),
            (None, None) => return Ok(None),
            _ => bail!("`tls.certificate` and `tls.key` go together"),
        };
        // The parser's own error could quote a line of the key.
        let secret = PrivateKeyDer::from_pem_slice(texts[key].as_bytes()).ok();
        let secret =
            secret.with_context(|| format!("{} has no unencrypted PEM private key", key.display()))?;
        Ok(Some((certificates(texts, certificate)?, secret)))
    }
}

fn provider() -> Arc<CryptoProvider> {
    aws_lc_rs::default_provider().into()
}

fn certificates(texts: &Snapshot, path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(texts[path].as_bytes()).collect();
    let found = found.ok().with_context(|| format!("{} is not well-formed PEM", path.display()))?;
    ensure!(!found.is_empty(), "{} has no PEM certificate", path.display());
    Ok(found)
}

fn authorities(texts: &Snapshot, path: &Path) -> anyhow::Result<RootCertStore> {
    let mut store = RootCertStore::empty();
    for certificate in certificates(texts, path)? {
        store.add(certificate).with_context(|| format!("{} has a damaged certificate", path.display()))?;
    }
    Ok(store)
}
