//! The seller as a `ToolService`.

use std::sync::Arc;

use futures::TryStreamExt;
use quittance_proto::tool::v1::{
    CallRequest, CallResponse,
    call_response::Output,
    tool_service_server::{ToolService, ToolServiceServer},
};
use tokio::{
    io::{self, DuplexStream},
    net::{TcpListener, TcpStream},
};
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

use super::Shop;

const PIPE_BYTES: usize = 256 << 10;

pub async fn serve(shop: Arc<Shop>, listener: TcpListener) -> anyhow::Result<()> {
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true)).map_ok(gather_writes);
    Ok(Server::builder().serve_with_incoming(ToolServiceServer::from_arc(shop), incoming).await?)
}

/// HTTP/2 flushes after each reply. Behind a pipe, the replies that are ready together share a system call.
fn gather_writes(mut socket: TcpStream) -> DuplexStream {
    let (near, mut far) = io::duplex(PIPE_BYTES);
    tokio::spawn(async move {
        io::copy_bidirectional_with_sizes(&mut socket, &mut far, PIPE_BYTES, PIPE_BYTES).await
    });
    near
}

#[tonic::async_trait]
impl ToolService for Shop {
    type CallStream = tokio_stream::Once<Result<CallResponse, Status>>;

    async fn call(&self, request: Request<CallRequest>) -> Result<Response<Self::CallStream>, Status> {
        let no_item = || Status::not_found("no such item");
        let order = serde_json::from_str(&request.get_ref().arguments).map_err(|_| no_item())?;
        let text = self.sell(&order).await.and_then(|text| String::from_utf8(text.into()).ok());
        let output = Some(Output::Value(text.ok_or_else(no_item)?));
        Ok(Response::new(tokio_stream::once(Ok(CallResponse { output, ..Default::default() }))))
    }
}
