//! What every request passes through before its service sees it.

use std::{
    convert::Infallible,
    task::{Context, Poll},
};

use futures::future::{BoxFuture, FutureExt, ready};
use http::HeaderValue;
use tonic::{Code, Status, body::Body, service::Routes};
use tower::Service;

use crate::{access::Principals, files::Reloading, problem::Problem};

/// Names the server's version, on the answers that need no credential.
pub const VERSION_HEADER: &str = "quittance-version";

/// The pages of runs authenticate for themselves, since some are public.
const PUBLIC_PATHS: [&str; 4] =
    ["/grpc.health.", "/grpc.reflection.", "/quittance.signer.v1.SignerService/GetKeys", "/verifications/"];

/// Authenticates a request from its headers and its connection, before any of its body is read.
#[derive(Clone)]
pub(super) struct Gate {
    pub routes: Routes,
    pub principals: Reloading<Principals>,
}

impl Service<http::Request<Body>> for Gate {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: http::Request<Body>) -> Self::Future {
        if PUBLIC_PATHS.iter().any(|public| request.uri().path().starts_with(public)) {
            return self.routes.call(request).map(|response| response.map(explain).map(with_version)).boxed();
        }
        match self.principals.current().authenticate(request.headers(), request.extensions()) {
            Ok(caller) => request.extensions_mut().insert(caller),
            Err(problem) => return ready(Ok(Status::from(problem).into_http())).boxed(),
        };
        self.routes.call(request).map(|response| response.map(explain)).boxed()
    }
}

/// A relayed answer keeps the version of the server that gave it.
fn with_version(mut response: http::Response<Body>) -> http::Response<Body> {
    let version = HeaderValue::from_static(env!("CARGO_PKG_VERSION"));
    response.headers_mut().entry(VERSION_HEADER).or_insert(version);
    response
}

/// Gives a reason to the refusals that tonic makes by itself, before a handler runs.
fn explain(response: http::Response<Body>) -> http::Response<Body> {
    let Some(status) = response.extensions().get::<Status>().filter(|status| status.details().is_empty())
    else {
        return response;
    };
    let problem = match status.code() {
        Code::OutOfRange => {
            let sizes = status.message().split_once(": ").map_or(status.message(), |(_, sizes)| sizes);
            let message = format!("the request is over the size limit: {sizes}");
            Problem::new(Code::InvalidArgument, "REQUEST_TOO_LARGE", message)
        }
        Code::Internal => Problem::new(Code::InvalidArgument, "MALFORMED_MESSAGE", status.message()),
        _ => return response,
    };
    Status::from(problem).into_http()
}
