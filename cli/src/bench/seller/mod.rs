//! The benchmark's seller. It counts its calls, so that a second dispatch shows.
//!
//! No reply copies its goods, so calls that wait for the buyer to read them take little memory.

mod grpc;
mod mcp;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use axum::{Router, http::StatusCode, routing::post, serve::ListenerExt};
use bytes::Bytes;
use quittance_proto::admission::v1::Protocol;
use serde::Deserialize;

use super::goods::Catalogue;
use crate::market;

pub const TOOL: &str = "report";

pub struct Shop {
    pub catalogue: Catalogue,
    pub delay: Duration,
    calls: AtomicU64,
}

/// The tool's arguments.
#[derive(Deserialize)]
struct Order {
    item: usize,
}

impl Shop {
    pub fn new(catalogue: Catalogue, delay: Duration) -> Arc<Self> {
        Arc::new(Self { catalogue, delay, calls: AtomicU64::new(0) })
    }

    /// Serves in the background, at the URL that this returns.
    pub fn open(self: Arc<Self>, protocol: Protocol) -> anyhow::Result<String> {
        let (listener, url) = market::listen(0)?;
        let routes = match protocol {
            Protocol::Grpc => {
                tokio::spawn(grpc::serve(self, listener));
                return Ok(url);
            }
            Protocol::Mcp => {
                let answer =
                    async move |body: Bytes| mcp::answer(&self, &body).await.ok_or(StatusCode::BAD_REQUEST);
                Router::new().route("/", post(answer))
            }
            Protocol::Http | Protocol::Unspecified => {
                let answer = async move |body: Bytes| {
                    let order = serde_json::from_slice(&body).or(Err(StatusCode::BAD_REQUEST))?;
                    self.sell(&order).await.ok_or(StatusCode::NOT_FOUND)
                };
                Router::new().route(&format!("/{TOOL}"), post(answer))
            }
        };
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(url)
    }

    pub fn calls(&self) -> u64 {
        self.calls.load(Ordering::Relaxed)
    }

    async fn sell(&self, order: &Order) -> Option<Bytes> {
        self.work().await;
        Some(self.catalogue.goods().get(order.item)?.text.clone())
    }

    async fn work(&self) {
        self.calls.fetch_add(1, Ordering::Relaxed);
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
    }
}
