//! The server stack: TLS, authentication, health, reflection and an orderly stop.

mod gate;
mod probes;
mod relay;

use std::{convert::Infallible, sync::Arc, time::Duration};

use gate::Gate;
pub use gate::VERSION_HEADER;
use probes::Reporter;
pub use probes::{Health, always_healthy};
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tonic::{
    body::Body,
    server::NamedService,
    service::Routes,
    transport::{Server, server::TcpIncoming},
};
use tower::{Service, ServiceExt};

use crate::{
    access::Principals, client::Connection, files::Reloading, telemetry::ServerMetrics, tls::Acceptor,
};

/// How long a stopping service waits for the work that it has taken on.
pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
/// How long it then waits for its last answers to be sent.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// A client with more calls than this on one connection queues them at its own end.
const MAX_STREAMS: u32 = 8192;
/// Each frame costs its sender a system call, and the default is 16 KiB.
pub const MAX_FRAME_BYTES: u32 = 256 << 10;
/// How long the calls that were sent before a client heard our goodbye have to arrive.
const GOODBYE_TIME: Duration = Duration::from_millis(500);

/// A running service. Boxed, so that its own crate compiles the server and not each caller.
pub type Serving = futures::future::BoxFuture<'static, anyhow::Result<()>>;

/// What the process gives a service to run on.
pub struct Host {
    pub listener: TcpListener,
    pub tls: Option<Acceptor>,
    /// Answers health checks alone, and without TLS, which kubelet's probes cannot speak.
    pub probe_listener: Option<TcpListener>,
    /// A signer whose public keys are served here too.
    pub relayed_signer: Option<Connection>,
    pub principals: Reloading<Principals>,
    /// Cancelled by the process, to begin the stop.
    pub stop: CancellationToken,
    /// How long the service then works on, while clients move to other replicas.
    pub stop_notice: Duration,
    /// Cancelled once that notice has run out: the service should take on no more work.
    pub shutdown: CancellationToken,
}

impl Host {
    /// Serves until the stop. It then reports not serving, waits for `drained`, and closes its connections.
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
        let (statuses, health_service) = tonic_health::server::health_reporter();
        let reporter = Reporter { statuses, service: S::NAME };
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
        let mut routes = pages
            .unwrap_or_default()
            .add_service(service)
            .add_service(health_service.clone())
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        if let Some(signer) = self.relayed_signer {
            routes = routes.add_service(relay::to(signer));
        }

        let gate = Gate { routes: routes.prepare(), principals: self.principals };
        let metrics = ServerMetrics::new(S::NAME, health.clone());
        let closing = CancellationToken::new();
        let server = accept(self.listener, self.tls, gate, metrics, has_pages, closing.clone());
        let _probes = self.probe_listener.map(|listener| {
            let serving = Server::builder().serve_with_incoming(health_service, TcpIncoming::from(listener));
            AbortOnDropHandle::new(tokio::spawn(serving))
        });

        self.stop.run_until_cancelled(reporter.follow(health)).await;
        reporter.report(false).await;
        if !self.stop_notice.is_zero() {
            sleep(self.stop_notice).await;
            // A client that watches no health reconnects on this goodbye, and so is never refused.
            closing.cancel();
            sleep(GOODBYE_TIME).await;
        }
        self.shutdown.cancel();
        let _ = timeout(DRAIN_TIMEOUT, drained).await;
        closing.cancel();
        match timeout(CLOSE_TIMEOUT, server).await {
            Ok(served) => Ok(served??),
            Err(_) => Ok(()),
        }
    }
}

/// Takes connections until `closing`, and ends when they have all closed.
fn accept(
    listener: TcpListener,
    tls: Option<Acceptor>,
    gate: Gate,
    metrics: ServerMetrics,
    has_pages: bool,
    closing: CancellationToken,
) -> AbortOnDropHandle<Result<(), tonic::transport::Error>> {
    let metrics = Arc::new(metrics);
    let gate = gate.map_response(move |response| metrics.note(response));
    let server = Server::builder()
        .accept_http1(has_pages)
        .max_concurrent_streams(MAX_STREAMS)
        .max_frame_size(MAX_FRAME_BYTES)
        .initial_stream_window_size(1 << 20)
        .initial_connection_window_size(16 << 20)
        .http2_max_pending_accept_reset_streams(MAX_STREAMS.try_into().ok())
        .http2_keepalive_interval(Some(Duration::from_mins(1)));
    let (tcp, closing) = (TcpIncoming::from(listener).with_nodelay(Some(true)), closing.cancelled_owned());
    AbortOnDropHandle::new(match tls {
        Some(tls) => tokio::spawn(server.serve_with_incoming_shutdown(gate, tls.accept(tcp), closing)),
        None => tokio::spawn(server.serve_with_incoming_shutdown(gate, tcp, closing)),
    })
}
