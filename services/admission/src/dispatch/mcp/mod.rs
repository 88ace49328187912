//! Sellers that are MCP servers, over streamable HTTP.
//!
//! The protocol's own clients send a call again after a lost stream or session, and hold its result in a type that
//! hides duplicate keys. Neither will do here.

mod conversation;
mod events;
mod message;
mod mirror;

use std::{sync::Arc, time::Duration};

use conversation::Conversation;
use http::HeaderMap;
use mirror::Mirrors;
use moka::future::Cache;
use quittance_runtime::off_thread_if_large;
use quittance_runtime::working_set::Keyed;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{Answer, Attempt, NoAnswer, headers};
use crate::domain::{Failure, Mcp, McpVersion, SellerKey};

/// How long what a server said about itself is believed.
const MEMORY: Duration = Duration::from_mins(1);
const MAX_SERVERS: u64 = 16_384;
const MAX_TOOL_PAGES: usize = 64;
/// Their `tools/call` is the same, as far as we use it.
const HANDSHAKE_VERSIONS: [&str; 3] = ["2025-11-25", "2025-06-18", "2025-03-26"];

pub(super) struct Client {
    dialects: Cache<(SellerKey, Url, Option<McpVersion>), Dialect>,
}

#[derive(Clone)]
enum Dialect {
    Stateless(Arc<Mirrors>),
    Handshake,
}

impl Client {
    pub fn new() -> Self {
        Self { dialects: Cache::builder().max_capacity(MAX_SERVERS).time_to_live(MEMORY).build() }
    }

    pub async fn call(
        &self,
        client: reqwest::Client,
        attempt: Attempt<'_>,
        settings: Mcp,
        max_bytes: usize,
    ) -> Result<Answer, NoAnswer> {
        let converse = || Conversation::new(client.clone(), &attempt, max_bytes);
        let key = (attempt.seller.key(), attempt.seller.url.clone(), settings.version);
        let learning = learn(converse(), settings.version, attempt.seller.timeout / 2);
        let dialect = self.dialects.try_get_with_by_ref(&key, learning).await.map_err(|failure| *failure)?;

        let answer = call_tool(converse(), &attempt, &dialect, settings, max_bytes).await;
        // The server may have been replaced by one of another version, or with other tools.
        if let Err(NoAnswer::Failed(Failure::HttpStatus(_) | Failure::Unreachable | Failure::NoHandshake)) =
            answer
        {
            self.dialects.invalidate(&key).await;
        }
        answer
    }
}

/// Finds out how to call a server, with requests that do no paid work.
async fn learn(
    mut conversation: Conversation<'_>,
    version: Option<McpVersion>,
    patience: Duration,
) -> Result<Dialect, Failure> {
    conversation.speak(McpVersion::Stateless.into());
    let version = match version {
        Some(version) => version,
        None => tokio::time::timeout(patience, discover(&mut conversation))
            .await
            .unwrap_or(Ok(McpVersion::Handshake))?,
    };
    if version == McpVersion::Handshake {
        return Ok(Dialect::Handshake);
    }
    // Few tools need any header mirrored, so a server that does not list them is called all the same.
    let mut mirrors = Mirrors::default();
    let _ = tokio::time::timeout(patience, list_tools(&mut conversation, &mut mirrors)).await;
    Ok(Dialect::Stateless(mirrors.into()))
}

async fn discover(conversation: &mut Conversation<'_>) -> Result<McpVersion, Failure> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Discovered {
        supported_versions: Vec<String>,
    }
    let stateless: &str = McpVersion::Stateless.into();
    match conversation.ask::<Discovered>("server/discover", json!({"_meta": stateless_meta()})).await {
        Ok(server) if server.supported_versions.iter().any(|it| it == stateless) => Ok(McpVersion::Stateless),
        Err(failure @ (Failure::Unreachable | Failure::Untrusted)) => Err(failure),
        // Older servers turn the question down in every way that there is.
        _ => Ok(McpVersion::Handshake),
    }
}

async fn list_tools(conversation: &mut Conversation<'_>, mirrors: &mut Mirrors) -> Result<(), Failure> {
    let mut params = json!({"_meta": stateless_meta()});
    for _ in 0..MAX_TOOL_PAGES {
        let page: Value = conversation.ask("tools/list", params.clone()).await?;
        page["tools"].as_array().into_iter().flatten().for_each(|tool| mirrors.note(tool));
        let Some(cursor) = page["nextCursor"].as_str() else { break };
        params["cursor"] = cursor.into();
    }
    Ok(())
}

async fn call_tool(
    mut conversation: Conversation<'_>,
    attempt: &Attempt<'_>,
    dialect: &Dialect,
    settings: Mcp,
    max_bytes: usize,
) -> Result<Answer, NoAnswer> {
    let (tool, arguments) = (&attempt.operation.request.tool, &attempt.arguments);
    let (version, mut meta, routing) = match dialect {
        Dialect::Stateless(mirrors) => {
            conversation.speak(McpVersion::Stateless.into());
            let mut routing = mirrors.headers(tool, arguments);
            headers::set(&mut routing, "mcp-name", tool.into());
            (McpVersion::Stateless, stateless_meta(), routing)
        }
        Dialect::Handshake => {
            shake_hands(&mut conversation).await?;
            (McpVersion::Handshake, json!({}), HeaderMap::new())
        }
    };
    meta["quittance/terms"] = json!(attempt.terms(max_bytes));
    // The arguments go in as they are. A tool's name needs no escapes.
    let params = format!(r#"{{"name":"{tool}","arguments":{arguments},"_meta":{meta}}}"#);
    let result = conversation.call(&params, routing).await?;
    off_thread_if_large(result.get().len(), move || message::answer(&result, version, settings.text_is_json))
        .await
}

/// Each call has a session of its own. So no buyer meets what another left in one, and none has expired.
async fn shake_hands(conversation: &mut Conversation<'_>) -> Result<(), Failure> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Initialized {
        protocol_version: String,
    }
    let offer =
        json!({"protocolVersion": HANDSHAKE_VERSIONS[0], "capabilities": {}, "clientInfo": client_info()});
    let server: Initialized = conversation.ask("initialize", offer).await?;
    let version = HANDSHAKE_VERSIONS.into_iter().find(|known| *known == server.protocol_version);
    conversation.speak(version.ok_or(Failure::NoHandshake)?);
    conversation.notify("notifications/initialized").await
}

fn stateless_meta() -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": <&str>::from(McpVersion::Stateless),
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": client_info(),
    })
}

fn client_info() -> Value {
    json!({"name": "quittance", "version": env!("CARGO_PKG_VERSION")})
}
