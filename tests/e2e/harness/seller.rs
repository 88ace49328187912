//! Sellers that follow a script, and keep their own record of the calls that reach them.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, Method, Uri},
    serve::ListenerExt,
};
use futures::stream::BoxStream;
use quittance_proto::{
    admission::v1::{self as admission, Protocol},
    convert,
    tool::v1::{
        CallRequest, CallResponse,
        tool_service_server::{ToolService, ToolServiceServer},
    },
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

use super::{Reply, port::listen, until};

/// One call, as the seller saw it.
#[derive(Clone, Debug, Default)]
pub struct Call {
    pub attempt_id: String,
    /// Over HTTP, the path without its first slash.
    pub tool: String,
    pub arguments: String,
    pub headers: HeaderMap,
    /// Over HTTP only.
    pub method: Method,
    /// Over gRPC only.
    pub message: Option<CallRequest>,
}

impl Call {
    /// What a slow seller was given to deliver with.
    pub fn delivery_token(&self) -> String {
        match &self.message {
            Some(message) => message.delivery_token.clone(),
            None => self.headers["quittance-delivery-token"].to_str().unwrap().into(),
        }
    }
}

type Script = Box<dyn FnMut(&Call) -> Reply + Send>;

struct Desk {
    script: Mutex<Script>,
    calls: Mutex<Vec<Call>>,
    is_open: watch::Sender<bool>,
}

impl Desk {
    fn new() -> Arc<Self> {
        let echo: Script = Box::new(|call| Reply::json(&call.arguments));
        Arc::new(Self { script: echo.into(), calls: Mutex::default(), is_open: watch::Sender::new(true) })
    }

    async fn serve(&self, call: Call) -> Reply {
        let reply = self.script.lock().unwrap()(&call);
        self.calls.lock().unwrap().push(call);
        self.is_open.subscribe().wait_for(|is_open| *is_open).await.unwrap();
        if !reply.delay.is_zero() {
            tokio::time::sleep(reply.delay).await;
        }
        reply
    }
}

/// Until it is given a script, it delivers its arguments.
pub struct Seller {
    desk: Arc<Desk>,
    address: SocketAddr,
    protocol: Protocol,
    _server: AbortOnDropHandle<()>,
}

impl Seller {
    pub fn http() -> Self {
        async fn handle(
            State(desk): State<Arc<Desk>>,
            method: Method,
            uri: Uri,
            headers: HeaderMap,
            arguments: String,
        ) -> axum::response::Response {
            let attempt_id = headers.get("idempotency-key").map_or("", |key| key.to_str().unwrap()).into();
            let tool = uri.path()[1..].into();
            desk.serve(Call { attempt_id, tool, arguments, headers, method, message: None }).await.into_http()
        }

        let (desk, (listener, address)) = (Desk::new(), listen());
        let router =
            Router::new().fallback(handle).layer(DefaultBodyLimit::disable()).with_state(desk.clone());
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let server = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { desk, address, protocol: Protocol::Http, _server: AbortOnDropHandle::new(server) }
    }

    pub fn grpc() -> Self {
        let (desk, (listener, address)) = (Desk::new(), listen());
        let (service, incoming) = (ToolServiceServer::from_arc(desk.clone()), TcpIncoming::from(listener));
        let serving = Server::builder().serve_with_incoming(service, incoming.with_nodelay(Some(true)));
        let server = tokio::spawn(async { serving.await.unwrap() });
        Self { desk, address, protocol: Protocol::Grpc, _server: AbortOnDropHandle::new(server) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Its registration under `name`, with `bob` as its payee.
    pub fn listing(&self, name: &str) -> admission::Seller {
        admission::Seller {
            seller_id: name.into(),
            url: self.url(),
            protocol: self.protocol.into(),
            payee: "bob".into(),
            ..Default::default()
        }
    }

    /// Its registration as a slow seller.
    pub fn slow_listing(&self, name: &str, window: Duration) -> admission::Seller {
        admission::Seller { delivery_window: Some(convert::duration(window)), ..self.listing(name) }
    }

    pub fn script(&self, script: impl FnMut(&Call) -> Reply + Send + 'static) {
        *self.desk.script.lock().unwrap() = Box::new(script);
    }

    /// Gives every call the same reply.
    pub fn answer(&self, reply: Reply) {
        self.script(move |_| reply.clone());
    }

    /// Takes calls, and keeps them waiting until [`Seller::proceed`].
    pub fn stall(&self) {
        self.desk.is_open.send_replace(false);
    }

    pub fn proceed(&self) {
        self.desk.is_open.send_replace(true);
    }

    pub fn calls(&self) -> Vec<Call> {
        self.desk.calls.lock().unwrap().clone()
    }

    pub fn call_count(&self) -> usize {
        self.desk.calls.lock().unwrap().len()
    }

    /// Waits until it has taken `count` calls in all.
    pub async fn called(&self, count: usize) {
        until("the seller is called", async || self.call_count() >= count).await;
    }
}

#[tonic::async_trait]
impl ToolService for Desk {
    type CallStream = BoxStream<'static, Result<CallResponse, Status>>;

    async fn call(&self, request: Request<CallRequest>) -> Result<Response<Self::CallStream>, Status> {
        let (metadata, _, message) = request.into_parts();
        let CallRequest { attempt_id, tool, arguments, .. } = message.clone();
        let headers = metadata.into_headers();
        let call = Call { attempt_id, tool, arguments, headers, message: Some(message), ..Call::default() };
        self.serve(call).await.into_grpc().map(Response::new)
    }
}
