//! The client side: a connection to any number of replicas, and batched RPCs over it.

mod replicas;
mod rpc;

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use anyhow::Context as _;
use futures::future::{BoxFuture, FutureExt};
use http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use replicas::Replicas;
pub use rpc::{BatchedRpc, Calls, batched};
use secrecy::{ExposeSecret, SecretString};
use tonic::body::Body;
use tower::{Service, ServiceExt};
use url::Url;

/// The transport for a generated client. It spreads calls over a service's healthy replicas, and adds
/// the caller's credential to each.
#[derive(Clone)]
pub struct Connection {
    replicas: Arc<Replicas>,
    headers: Arc<HeaderMap>,
}

impl Connection {
    /// Connects lazily. A name stands for every address that it resolves to, now and later.
    pub fn open(addresses: &[Url], token: Option<&SecretString>) -> anyhow::Result<Self> {
        let connection = Self { replicas: Replicas::follow(addresses)?, headers: Arc::default() };
        let Some(token) = token else { return Ok(connection) };
        let bearer = format!("Bearer {}", token.expose_secret().trim());
        let mut bearer =
            HeaderValue::try_from(bearer).context("the token has a character that no token has")?;
        bearer.set_sensitive(true);
        Ok(connection.with_header(AUTHORIZATION, bearer))
    }

    /// The same connection, sending one more header with each call.
    pub fn with_header(mut self, name: impl http::header::IntoHeaderName, value: HeaderValue) -> Self {
        Arc::make_mut(&mut self.headers).insert(name, value);
        self
    }
}

impl Service<http::Request<Body>> for Connection {
    type Response = http::Response<Body>;
    type Error = tonic::transport::Error;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: http::Request<Body>) -> Self::Future {
        for (name, value) in self.headers.iter() {
            request.headers_mut().insert(name, value.clone());
        }
        self.replicas.next().oneshot(request).boxed()
    }
}
