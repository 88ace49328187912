//! The benchmark's seller, over gRPC or HTTP. It counts its calls, so that a second dispatch shows.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use axum::{Router, http::StatusCode, routing::post, serve::ListenerExt};
use bytes::Bytes;
use quittance_proto::{
    admission::v1::Protocol,
    tool::v1::{
        CallRequest, CallResponse,
        call_response::Output,
        tool_service_server::{ToolService, ToolServiceServer},
    },
};
use serde::Deserialize;
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

use super::goods::Report;
use crate::market;

pub const TOOL: &str = "report";

pub struct Shop {
    pub goods: Vec<Report>,
    delay: Duration,
    calls: AtomicU64,
}

impl Shop {
    pub fn new(goods: Vec<Report>, delay: Duration) -> Arc<Self> {
        Arc::new(Self { goods, delay, calls: AtomicU64::new(0) })
    }

    /// Serves in the background, at the URL that this returns.
    pub fn open(self: Arc<Self>, protocol: Protocol) -> anyhow::Result<String> {
        let (listener, url) = market::listen(0)?;
        if protocol == Protocol::Grpc {
            let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
            tokio::spawn(Server::builder().serve_with_incoming(ToolServiceServer::from_arc(self), incoming));
        } else {
            let sell = async move |arguments: Bytes| self.sell(&arguments).await.ok_or(StatusCode::NOT_FOUND);
            let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
            tokio::spawn(
                axum::serve(listener, Router::new().route(&format!("/{TOOL}"), post(sell))).into_future(),
            );
        }
        Ok(url)
    }

    pub fn calls(&self) -> u64 {
        self.calls.load(Ordering::Relaxed)
    }

    async fn sell(&self, arguments: &[u8]) -> Option<Bytes> {
        #[derive(Deserialize)]
        struct Order {
            item: usize,
        }

        self.calls.fetch_add(1, Ordering::Relaxed);
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        let Order { item } = serde_json::from_slice(arguments).ok()?;
        Some(self.goods.get(item)?.text.clone())
    }
}

#[tonic::async_trait]
impl ToolService for Shop {
    type CallStream = tokio_stream::Once<Result<CallResponse, Status>>;

    async fn call(&self, request: Request<CallRequest>) -> Result<Response<Self::CallStream>, Status> {
        let text = self.sell(request.get_ref().arguments.as_bytes()).await;
        let text = text.and_then(|text| String::from_utf8(text.into()).ok());
        let output = Some(Output::Value(text.ok_or_else(|| Status::not_found("no such item"))?));
        Ok(Response::new(tokio_stream::once(Ok(CallResponse { output, ..Default::default() }))))
    }
}
