//! The client side: a connection to any number of replicas, and batched RPCs over it.

mod address;
mod replicas;
mod rpc;

use std::{
    path::PathBuf,
    sync::Arc,
    task::{Context, Poll},
};

use address::Address;
pub use address::{Replica, Standing};
use anyhow::Context as _;
use futures::future::{BoxFuture, FutureExt, join_all};
use http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use replicas::Replicas;
pub use rpc::{BatchedRpc, Calls, batched};
use secrecy::{ExposeSecret, SecretString};
use tonic::body::Body;
use tower::{Service, ServiceExt};
use url::Url;

use crate::{files::Reloading, tls::Connector};

/// The transport for a generated client. It spreads calls over a service's healthy replicas, and adds
/// the caller's credential to each.
#[derive(Clone)]
pub struct Connection {
    replicas: Arc<Replicas>,
    headers: Arc<HeaderMap>,
    token_in_file: Option<Reloading<HeaderValue>>,
}

impl Connection {
    /// Connects lazily. A name stands for every address that it resolves to, now and later.
    pub fn open(urls: &[Url], tls: Option<&Connector>) -> anyhow::Result<Self> {
        let addresses = urls.iter().map(|url| Address::new(url, tls)).collect::<anyhow::Result<_>>()?;
        Ok(Self { replicas: Replicas::follow(addresses)?, headers: Arc::default(), token_in_file: None })
    }

    pub fn with_token(self, token: &SecretString) -> anyhow::Result<Self> {
        Ok(self.with_header(AUTHORIZATION, bearer(token.expose_secret())?))
    }

    /// Sends whichever token the file holds at the time.
    pub fn with_token_in(self, path: PathBuf) -> anyhow::Result<Self> {
        let token = Reloading::follow(vec![path.clone()], move |texts| {
            bearer(&texts[&path]).with_context(|| path.display().to_string())
        });
        Ok(Self { token_in_file: Some(token?), ..self })
    }

    /// Asks each replica how it stands, now.
    pub async fn roll_call(&self) -> Vec<Replica> {
        join_all(self.replicas.addresses.iter().map(Address::roll_call)).await.concat()
    }

    /// The same connection, sending one more header with each call.
    pub fn with_header(mut self, name: impl http::header::IntoHeaderName, value: HeaderValue) -> Self {
        Arc::make_mut(&mut self.headers).insert(name, value);
        self
    }
}

fn bearer(token: &str) -> anyhow::Result<HeaderValue> {
    anyhow::ensure!(!token.trim().is_empty(), "the token is empty");
    let bearer = HeaderValue::try_from(format!("Bearer {}", token.trim()));
    let mut bearer = bearer.context("the token has a character that no token has")?;
    bearer.set_sensitive(true);
    Ok(bearer)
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
        if let Some(token) = &self.token_in_file {
            request.headers_mut().insert(AUTHORIZATION, HeaderValue::clone(&token.current()));
        }
        let replicas = self.replicas.clone();
        async move { replicas.next().await.oneshot(request).await }.boxed()
    }
}
