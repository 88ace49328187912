//! `/metrics`, for Prometheus.

use std::{convert::Infallible, io, net::SocketAddr};

use anyhow::Context;
use axum::{Router, routing::get};
use futures::{FutureExt, StreamExt, stream::BoxStream};
use http::{StatusCode, header::CONTENT_TYPE};
use opentelemetry_prometheus::PrometheusExporter;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::server::TlsStream;
use tokio_util::task::AbortOnDropHandle;

use crate::tls::Acceptor;

/// Returns the reader that each scrape collects from, and the task that serves.
pub(super) async fn serve(
    address: SocketAddr,
    tls: Option<Acceptor>,
) -> anyhow::Result<(PrometheusExporter, AbortOnDropHandle<()>)> {
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address} (`metrics_listen`)"))?;
    tracing::info!(address = %listener.local_addr()?, "serving metrics");

    let registry = Registry::new();
    let reader = opentelemetry_prometheus::exporter()
        .with_registry(registry.clone())
        .scope_info_enabled(false)
        .build()?;
    let scrape = move || {
        let text = TextEncoder::new().encode_to_string(&registry.gather());
        let page = text.map(|text| ([(CONTENT_TYPE, TEXT_FORMAT)], text));
        std::future::ready(page.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())))
    };
    let routes = Router::new().route("/metrics", get(scrape));
    let server = match tls {
        Some(tls) => tokio::spawn(axum::serve(Secured::new(listener, tls)?, routes).into_future().map(drop)),
        None => tokio::spawn(axum::serve(listener, routes).into_future().map(drop)),
    };
    Ok((reader, AbortOnDropHandle::new(server)))
}

/// A listener behind TLS, as axum takes one.
struct Secured {
    connections: BoxStream<'static, Result<TlsStream<TcpStream>, Infallible>>,
    address: SocketAddr,
}

impl Secured {
    fn new(listener: TcpListener, tls: Acceptor) -> io::Result<Self> {
        Ok(Self { address: listener.local_addr()?, connections: tls.accept(listener.into()).boxed() })
    }
}

impl axum::serve::Listener for Secured {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        let Some(Ok(connection)) = self.connections.next().await else { return std::future::pending().await };
        (connection, self.address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }
}
