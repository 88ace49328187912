//! The client's end.

use std::io;

use anyhow::ensure;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio_rustls::{
    TlsConnector,
    rustls::{ClientConfig, RootCertStore, pki_types::ServerName},
};
use tonic::transport::{Channel, Endpoint};
use url::Url;

use super::{TlsFiles, provider};
use crate::files::Reloading;

#[derive(Clone)]
pub struct Connector(Reloading<ClientConfig>);

impl Connector {
    /// Without a `ca`, it trusts the authorities that this machine does.
    pub fn open(files: &TlsFiles) -> anyhow::Result<Self> {
        let config = files.follow(|identity, authorities| {
            let builder = ClientConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()?
                .with_root_certificates(authorities.map_or_else(of_this_machine, Ok)?);
            let mut config = match identity {
                Some((chain, key)) => builder.with_client_auth_cert(chain, key)?,
                None => builder.with_no_client_auth(),
            };
            config.alpn_protocols = vec![b"h2".into()];
            Ok(config)
        });
        config.map(Self)
    }

    /// A lazy channel to the address of `endpoint`, where a server must prove that it is the host of `url`.
    ///
    /// tonic's own TLS would keep the certificates that it first read.
    pub(crate) fn channel(&self, endpoint: Endpoint, url: &Url) -> anyhow::Result<Channel> {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let (config, name) = (self.0.clone(), ServerName::try_from(host.to_owned())?);
        let dial = tower::service_fn(move |address: http::Uri| {
            let (tls, name) = (TlsConnector::from(config.current()), name.clone());
            async move {
                let tcp = TcpStream::connect(address.authority().map_or("", |it| it.as_str())).await?;
                tcp.set_nodelay(true)?;
                io::Result::Ok(TokioIo::new(tls.connect(name, tcp).await?))
            }
        });
        Ok(endpoint.origin(url.as_str().parse()?).connect_with_connector_lazy(dial))
    }
}

fn of_this_machine() -> anyhow::Result<RootCertStore> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    ensure!(!store.is_empty(), "this machine trusts no certificate authority, so `tls.ca` must name one");
    Ok(store)
}
