//! The seller as a `ToolService`, whose replies are encoded once.

use std::{convert::Infallible, future::ready, sync::Arc};

use axum::http::{HeaderMap, HeaderValue, Request, Response, header::CONTENT_TYPE};
use bytes::{BufMut, Bytes};
use futures::TryStreamExt;
use http_body_util::{BodyExt, Full};
use prost::Message;
use quittance_proto::tool::v1::{CallRequest, CallResponse, call_response::Output};
use tokio::{
    io::{self, DuplexStream},
    net::{TcpListener, TcpStream},
};
use tonic::{
    Status,
    body::Body,
    metadata::GRPC_CONTENT_TYPE,
    transport::{Server, server::TcpIncoming},
};

use super::{Order, Shop};
use crate::bench::goods::Good;

/// A flag for compression, and the message's length.
const PREFIX_BYTES: usize = 5;
const PIPE_BYTES: usize = 256 << 10;

pub async fn serve(shop: Arc<Shop>, listener: TcpListener) -> anyhow::Result<()> {
    let replies: Arc<[Bytes]> = shop.catalogue.goods().iter().map(encode).collect::<anyhow::Result<_>>()?;
    let service = tower::service_fn(move |request: Request<Body>| {
        let (shop, replies) = (shop.clone(), replies.clone());
        async move {
            let order = read_order(request.into_body()).await;
            shop.work().await;
            Ok::<_, Infallible>(match order.and_then(|order| replies.get(order.item)) {
                Some(reply) => respond(reply.clone()),
                None => Status::not_found("no such item").into_http(),
            })
        }
    });
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true)).map_ok(gather_writes);
    Ok(Server::builder().serve_with_incoming(service, incoming).await?)
}

/// HTTP/2 flushes after each reply. Behind a pipe, the replies that are ready together share a system call.
fn gather_writes(mut socket: TcpStream) -> DuplexStream {
    let (near, mut far) = io::duplex(PIPE_BYTES);
    tokio::spawn(async move {
        io::copy_bidirectional_with_sizes(&mut socket, &mut far, PIPE_BYTES, PIPE_BYTES).await
    });
    near
}

fn encode(good: &Good) -> anyhow::Result<Bytes> {
    let output = Some(Output::Value(str::from_utf8(&good.text)?.into()));
    let message = CallResponse { output, ..Default::default() };
    let mut reply = Vec::with_capacity(PREFIX_BYTES + message.encoded_len());
    reply.put_u8(0);
    reply.put_u32(message.encoded_len().try_into()?);
    message.encode(&mut reply)?;
    Ok(reply.into())
}

async fn read_order(body: Body) -> Option<Order> {
    let body = body.collect().await.ok()?.to_bytes();
    serde_json::from_str(&CallRequest::decode(body.get(PREFIX_BYTES..)?).ok()?.arguments).ok()
}

fn respond(reply: Bytes) -> Response<Body> {
    let ok = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    let mut response = Response::new(Body::new(Full::new(reply).with_trailers(ready(Some(Ok(ok))))));
    response.headers_mut().insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
    response
}
