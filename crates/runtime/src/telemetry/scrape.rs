//! `/metrics`, for Prometheus.

use std::net::SocketAddr;

use anyhow::Context;
use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use opentelemetry_prometheus::PrometheusExporter;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

/// Returns the reader that each scrape collects from, and the task that serves.
pub(super) async fn serve(
    address: SocketAddr,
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
    let server = axum::serve(listener, Router::new().route("/metrics", get(scrape)));
    Ok((reader, AbortOnDropHandle::new(tokio::spawn(async { drop(server.await) }))))
}
