//! The server's end: handshakes, and the names that a client has proved.

use std::{convert::Infallible, io, time::Duration};

use anyhow::{Context, ensure};
use futures::{Stream, StreamExt, future::ready};
use tokio::net::TcpStream;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, server::WebPkiClientVerifier},
    server::TlsStream,
};
use tonic::transport::server::{TcpConnectInfo, TcpIncoming, TlsConnectInfo};

use super::{TlsFiles, provider};
use crate::files::Reloading;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// So many that clients who connect and fall silent do not keep others waiting.
const MAX_HANDSHAKES: usize = 16_384;

#[derive(Clone)]
pub struct Acceptor(Reloading<ServerConfig>);

impl Acceptor {
    /// With a `ca`, a client may show a certificate, which must then be good.
    pub fn open(files: &TlsFiles, requires_certificate: bool) -> anyhow::Result<Self> {
        ensure!(files.ca.is_some() || !requires_certificate, "`require_client_certificate` needs `tls.ca`");
        let config = files.follow(move |identity, authorities| {
            let (chain, key) = identity.context("a server needs `tls.certificate` and `tls.key`")?;
            let clients = match authorities
                .map(|store| WebPkiClientVerifier::builder_with_provider(store.into(), provider()))
            {
                Some(verifier) if requires_certificate => verifier.build()?,
                Some(verifier) => verifier.allow_unauthenticated().build()?,
                None => WebPkiClientVerifier::no_client_auth(),
            };
            let mut config = ServerConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()?
                .with_client_cert_verifier(clients)
                .with_single_cert(chain, key)?;
            config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
            Ok(config)
        });
        config.map(Self)
    }

    /// The connections whose handshakes succeed.
    pub fn accept(self, tcp: TcpIncoming) -> impl Stream<Item = Result<TlsStream<TcpStream>, Infallible>> {
        tcp.map(move |stream| tokio::spawn(handshake(self.0.current().into(), stream)))
            .buffer_unordered(MAX_HANDSHAKES)
            .filter_map(|shaken| ready(shaken.ok().flatten().map(Ok)))
    }
}

async fn handshake(acceptor: TlsAcceptor, stream: io::Result<TcpStream>) -> Option<TlsStream<TcpStream>> {
    let stream = stream.ok()?;
    let client = stream.peer_addr().ok()?;
    let shaken = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await.ok()?;
    // Any other kind is a client that went away, as port checks do.
    if let Some(error) = shaken.as_ref().err().filter(|error| error.kind() == io::ErrorKind::InvalidData) {
        tracing::warn!(%client, %error, "a TLS handshake failed");
    }
    shaken.ok()
}

/// The URI and DNS names in the certificate of a request's connection, if its client showed one.
pub fn peer_names(request: &http::Extensions) -> Option<Vec<String>> {
    let chain = request.get::<TlsConnectInfo<TcpConnectInfo>>()?.peer_certs()?;
    let certificate = webpki::EndEntityCert::try_from(chain.first()?).ok()?;
    Some(certificate.valid_uri_names().chain(certificate.valid_dns_names()).map(String::from).collect())
}
