//! The server stack: authentication, health, reflection and an orderly stop.

use std::{
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::future::{BoxFuture, FutureExt, ready};
use tokio::{net::TcpListener, sync::watch};
use tokio_util::sync::CancellationToken;
use tonic::{
    Code, Status,
    body::Body,
    server::NamedService,
    service::Routes,
    transport::{Server, server::TcpIncoming},
};
use tonic_health::{ServingStatus, server::HealthReporter};
use tower::{Service, ServiceExt};

use crate::{access::Principals, files::Reloading, problem::Problem, telemetry::ServerMetrics};

/// How long a stopping service waits for the work that it has taken on.
pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
/// How long it then waits for its last answers to be sent.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// A client with more calls than this on one connection queues them at its own end.
const MAX_STREAMS: u32 = 8192;

/// The pages of runs authenticate for themselves, since some are public.
const PUBLIC_PATHS: [&str; 4] =
    ["/grpc.health.", "/grpc.reflection.", "/quittance.signer.v1.SignerService/GetKeys", "/verifications/"];

/// What the process gives a service to run on.
pub struct Host {
    pub listener: TcpListener,
    pub principals: Reloading<Principals>,
    /// Cancelled when the service should stop.
    pub shutdown: CancellationToken,
}

/// Whether a service can do its work, as it changes.
pub type Health = watch::Receiver<bool>;

/// The health of a service that depends on nothing.
pub fn always_healthy() -> Health {
    watch::channel(true).1
}

impl Host {
    /// Serves until shutdown. It then reports not serving, waits for `drained`, and closes its connections.
    pub async fn serve<S>(
        self,
        service: S,
        health: Health,
        drained: impl Future<Output = ()>,
    ) -> anyhow::Result<()>
    where
        S: Service<http::Request<Body>, Response = http::Response<Body>, Error = Infallible, Future: Send>,
        S: NamedService + Clone + Send + Sync + 'static,
    {
        self.serve_with_pages(service, None, health, drained).await
    }

    /// Like [`Host::serve`], and answers plain HTTP requests for `pages` on the same port.
    pub async fn serve_with_pages<S>(
        self,
        service: S,
        pages: Option<Routes>,
        health: Health,
        drained: impl Future<Output = ()>,
    ) -> anyhow::Result<()>
    where
        S: Service<http::Request<Body>, Response = http::Response<Body>, Error = Infallible, Future: Send>,
        S: NamedService + Clone + Send + Sync + 'static,
    {
        let has_pages = pages.is_some();
        let (reporter, health_service) = tonic_health::server::health_reporter();
        let reflection = || {
            [
                quittance_proto::DESCRIPTORS,
                tonic_health::pb::FILE_DESCRIPTOR_SET,
                tonic_types::pb::FILE_DESCRIPTOR_SET,
            ]
            .into_iter()
            .fold(tonic_reflection::server::Builder::configure(), |builder, set| {
                builder.register_encoded_file_descriptor_set(set)
            })
            .with_service_name(S::NAME)
            .with_service_name("grpc.health.v1.Health")
        };
        let routes = pages
            .unwrap_or_default()
            .add_service(service)
            .add_service(health_service)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);

        let metrics = Arc::new(ServerMetrics::new(S::NAME, health.clone()));
        let closing = CancellationToken::new();
        let server = Server::builder()
            .accept_http1(has_pages)
            .max_concurrent_streams(MAX_STREAMS)
            .initial_stream_window_size(1 << 20)
            .initial_connection_window_size(16 << 20)
            .http2_max_pending_accept_reset_streams(MAX_STREAMS.try_into().ok())
            .http2_keepalive_interval(Some(Duration::from_secs(60)))
            .serve_with_incoming_shutdown(
                Gate { routes: routes.prepare(), principals: self.principals }
                    .map_response(move |response| metrics.note(response)),
                TcpIncoming::from(self.listener).with_nodelay(Some(true)),
                closing.cancelled(),
            );
        let lifetime = async {
            self.shutdown.run_until_cancelled(follow_health::<S>(&reporter, health)).await;
            report::<S>(&reporter, ServingStatus::NotServing).await;
            let _ = tokio::time::timeout(DRAIN_TIMEOUT, drained).await;
            closing.cancel();
            tokio::time::sleep(CLOSE_TIMEOUT).await;
        };
        tokio::select! {
            served = server => Ok(served?),
            () = lifetime => Ok(()),
        }
    }
}

async fn follow_health<S: NamedService>(reporter: &HealthReporter, mut health: Health) {
    loop {
        let is_healthy = *health.borrow_and_update();
        report::<S>(reporter, if is_healthy { ServingStatus::Serving } else { ServingStatus::NotServing })
            .await;
        if health.changed().await.is_err() {
            return std::future::pending().await;
        }
    }
}

async fn report<S: NamedService>(reporter: &HealthReporter, status: ServingStatus) {
    for name in ["", S::NAME] {
        reporter.set_service_status(name, status).await;
    }
}

/// Authenticates a request from its headers, before any of its body is read.
#[derive(Clone)]
struct Gate {
    routes: Routes,
    principals: Reloading<Principals>,
}

impl Service<http::Request<Body>> for Gate {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: http::Request<Body>) -> Self::Future {
        if !PUBLIC_PATHS.iter().any(|public| request.uri().path().starts_with(public)) {
            match self.principals.current().authenticate(request.headers()) {
                Ok(caller) => request.extensions_mut().insert(caller),
                Err(problem) => return ready(Ok(Status::from(problem).into_http())).boxed(),
            };
        }
        self.routes.call(request).map(|response| response.map(explain)).boxed()
    }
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
