//! Connections to sellers over HTTP, and the ways in which making one fails.

use std::{error::Error, io, time::Duration};

use moka::sync::Cache;
use quittance_formats::Digest;
use reqwest::{Certificate, Client, RequestBuilder, Response, redirect, retry};
use tokio_rustls::rustls;

use crate::domain::{Credentials, Failure};

/// Shorter than common servers keep a connection. A call sent just as the seller closes one is lost,
/// since it may not be sent again.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);
/// Well within the default timeout, so that a seller that cannot be reached is known to have had no call.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CLIENTS: u64 = 1024;

pub(super) struct Connections {
    usual: Client,
    /// By the digest of their authorities. A connection that one seller trusts must not serve another.
    private: Cache<Digest, Client>,
}

impl Connections {
    pub fn new() -> reqwest::Result<Self> {
        Ok(Self { usual: builder().build()?, private: Cache::new(MAX_CLIENTS) })
    }

    pub fn client(&self, credentials: &Credentials) -> Result<Client, Failure> {
        let Some(pem) = &credentials.authorities else { return Ok(self.usual.clone()) };
        self.private.optionally_get_with(Digest::of(pem), || trusting(pem)).ok_or(Failure::Untrusted)
    }
}

/// Whether `pem` has certificates, and all of them can vouch for a server.
pub fn are_authorities(pem: &str) -> bool {
    trusting(pem).is_some()
}

fn trusting(pem: &str) -> Option<Client> {
    let authorities = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|found| !found.is_empty())?;
    builder().tls_certs_only(authorities).build().ok()
}

fn builder() -> reqwest::ClientBuilder {
    Client::builder()
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .no_proxy()
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .http2_initial_stream_window_size(super::grpc::STREAM_WINDOW)
        .http2_initial_connection_window_size(super::grpc::CONNECTION_WINDOW)
        .user_agent(concat!("quittance/", env!("CARGO_PKG_VERSION")))
}

/// Sends a request once. Any status but 2xx is a failure.
pub(super) async fn send(request: RequestBuilder) -> Result<Response, Failure> {
    match request.send().await {
        Ok(response) if response.status().is_success() => Ok(response),
        Ok(response) => Err(Failure::HttpStatus(response.status().as_u16())),
        Err(error) if error.is_connect() => Err(not_connected(&error)),
        Err(_) => Err(Failure::BrokenReply),
    }
}

pub(super) fn not_connected(error: &(dyn Error + 'static)) -> Failure {
    // An `io::Error` leaves the error that it wraps out of its chain of sources.
    let mut causes = std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => error.source(),
    });
    if causes.any(|cause| matches!(cause.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))) {
        Failure::Untrusted
    } else {
        Failure::Unreachable
    }
}
