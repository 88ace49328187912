//! JSON-RPC with one server on behalf of one attempt: a POST for each message, answered in JSON or with events.

use std::time::Duration;

use http::{
    HeaderMap, HeaderValue,
    header::{ACCEPT, CONTENT_TYPE},
};
use quittance_runtime::off_thread_if_large;
use reqwest::{Client, Response};
use serde::de::DeserializeOwned;
use serde_json::{Value, json, value::RawValue};

use super::{events::Events, message::Message};
use crate::{
    dispatch::{Attempt, NoAnswer, connections, download::Download, headers},
    domain::Failure,
};

const SESSION_HEADER: &str = "mcp-session-id";
/// For the answer to anything but the call.
const MAX_PRELIMINARY_BYTES: usize = 4 << 20;
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Conversation<'a> {
    client: Client,
    attempt: &'a Attempt<'a>,
    max_output_bytes: usize,
    /// The protocol's version and the session's id, once they are known.
    context: HeaderMap,
    messages_sent: u32,
}

impl<'a> Conversation<'a> {
    pub fn new(client: Client, attempt: &'a Attempt<'a>, max_output_bytes: usize) -> Self {
        Self { client, attempt, max_output_bytes, context: HeaderMap::new(), messages_sent: 0 }
    }

    pub fn speak(&mut self, version: &'static str) {
        self.context.insert("mcp-protocol-version", HeaderValue::from_static(version));
    }

    /// Makes the paid call, and returns its result.
    pub async fn call(&mut self, params: &str, routing: HeaderMap) -> Result<Box<RawValue>, NoAnswer> {
        let id = self.attempt.operation.id.to_string();
        let body = format!(r#"{{"jsonrpc":"2.0","id":"{id}","method":"tools/call","params":{params}}}"#);
        let mut headers = headers::of_call(self.attempt, body.as_bytes(), self.max_output_bytes);
        headers.extend(routing);
        let response = self.post(Some("tools/call"), headers, body).await?;
        let is_stream = is_stream(&response);
        let download = Download::new(response, &self.attempt.meter, self.max_reply_bytes())?;
        self.result(&id, download, is_stream).await
    }

    /// Makes a request that comes before the call. However it fails, the seller has done no paid work.
    pub async fn ask<T: DeserializeOwned>(
        &mut self,
        method: &'static str,
        params: Value,
    ) -> Result<T, Failure> {
        let id = self.next_id(method);
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        let response = self.tell(&id, Some(method), request).await?;
        if let Some(session) = response.headers().get(SESSION_HEADER).filter(|_| method == "initialize") {
            self.context.insert(SESSION_HEADER, session.clone());
        }
        let (attempt, is_stream) = (self.attempt, is_stream(&response));
        let download = Download::new(response, &attempt.meter, MAX_PRELIMINARY_BYTES);
        let download = download.map_err(|_| Failure::NoHandshake)?.reserving(self.max_reply_bytes());
        let result = self.result(&id, download, is_stream).await.map_err(|_| Failure::NoHandshake)?;
        serde_json::from_str(result.get()).map_err(|_| Failure::NoHandshake)
    }

    pub async fn notify(&mut self, method: &'static str) -> Result<(), Failure> {
        let id = self.next_id(method);
        self.tell(&id, Some(method), json!({"jsonrpc": "2.0", "method": method})).await.map(drop)
    }

    /// A result usually holds its output twice, once as indented and escaped text.
    fn max_reply_bytes(&self) -> usize {
        4 * self.max_output_bytes + (64 << 10)
    }

    /// No other message has it, since a server may take a repeated `id` or `webhook-id` for a repeated message.
    fn next_id(&mut self, subject: &str) -> String {
        self.messages_sent = self.messages_sent.saturating_add(1);
        format!("{}:{subject}:{}", self.attempt.operation.id, self.messages_sent)
    }

    async fn result(
        &mut self,
        id: &str,
        mut download: Download<'_>,
        is_stream: bool,
    ) -> Result<Box<RawValue>, NoAnswer> {
        if !is_stream {
            let result = self.receive(id, download.whole().await?).await?;
            return result.ok_or(Failure::BrokenReply.into());
        }
        let mut events = Events::default();
        while let Some(chunk) = download.chunk().await? {
            for data in events.feed(&chunk) {
                if let Some(result) = self.receive(id, data).await? {
                    return Ok(result);
                }
            }
        }
        Err(Failure::BrokenReply.into())
    }

    /// Takes one message, and returns its result if it answers the request `id`.
    async fn receive(&mut self, id: &str, text: Vec<u8>) -> Result<Option<Box<RawValue>>, NoAnswer> {
        let id = id.to_owned();
        match off_thread_if_large(text.len(), move || Message::read(&text, &id)).await? {
            Message::Result(result) => return Ok(Some(result)),
            Message::Unrelated => {}
            // The server waits for an answer before it goes on. If ours is lost, the timeout ends the call.
            Message::Request { answer } => {
                let id = self.next_id("answer");
                let _ = self.tell(&id, None, answer).await;
            }
        }
        Ok(None)
    }

    /// Sends any message but the call.
    async fn tell(
        &self,
        id: &str,
        method: Option<&'static str>,
        message: Value,
    ) -> Result<Response, Failure> {
        let body = message.to_string();
        let headers = headers::of_message(&self.attempt.credentials, id, body.as_bytes());
        let sent = self.post(method, headers, body).await;
        sent.map_err(|failure| if failure == Failure::BrokenReply { Failure::NoHandshake } else { failure })
    }

    async fn post(
        &self,
        method: Option<&'static str>,
        mut headers: HeaderMap,
        body: String,
    ) -> Result<Response, Failure> {
        headers.extend(self.context.clone());
        headers.extend(
            method.map(|it| (http::HeaderName::from_static("mcp-method"), HeaderValue::from_static(it))),
        );
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        connections::send(self.client.post(self.attempt.seller.url.clone()).headers(headers).body(body)).await
    }
}

/// Ends the session, after a timeout too, without keeping the buyer waiting.
impl Drop for Conversation<'_> {
    fn drop(&mut self) {
        if self.context.contains_key(SESSION_HEADER)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let id = self.next_id("end");
            let request = self.client.delete(self.attempt.seller.url.clone()).timeout(FAREWELL_TIMEOUT);
            let request = request.headers(headers::of_message(&self.attempt.credentials, &id, b""));
            runtime.spawn(connections::send(request.headers(self.context.clone())));
        }
    }
}

fn is_stream(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next());
    media_type.is_some_and(|it| it.trim().eq_ignore_ascii_case("text/event-stream"))
}
