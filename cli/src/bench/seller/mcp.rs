//! The seller as an MCP server with no sessions, whose output is structured content.

use std::convert::Infallible;

use axum::{
    body::Body,
    http::header::{CONTENT_LENGTH, CONTENT_TYPE},
    response::Response,
};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{Order, Shop, TOOL};

const VERSION: &str = "2026-07-28";

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
    method: &'a str,
    params: Params,
}

#[derive(Deserialize)]
struct Params {
    arguments: Option<Order>,
}

pub async fn answer(shop: &Shop, body: &[u8]) -> Option<Response> {
    let Request { id, method, params } = serde_json::from_slice(body).ok()?;
    let (name, value) = match method {
        "server/discover" => ("supportedVersions", json!([VERSION]).to_string().into()),
        "tools/list" => {
            ("tools", json!([{ "name": TOOL, "inputSchema": { "type": "object" } }]).to_string().into())
        }
        "tools/call" => ("structuredContent", shop.sell(&params.arguments?).await?),
        _ => return None,
    };
    let content = if method == "tools/call" { r#""content":[],"# } else { "" };
    let start =
        format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"resultType":"complete",{content}"{name}":"#);
    let parts = [start.into(), value, Bytes::from_static(b"}}")];
    Response::builder()
        .header(CONTENT_TYPE, "application/json")
        .header(CONTENT_LENGTH, parts.iter().map(Bytes::len).sum::<usize>())
        .body(Body::from_stream(futures::stream::iter(parts.map(Ok::<_, Infallible>))))
        .ok()
}
