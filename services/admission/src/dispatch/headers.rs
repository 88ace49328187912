//! The headers of a request to a seller: its own, the call's terms, and Standard Webhooks signatures.

use aws_lc_rs::hmac;
use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};
use quittance_runtime::now;

use super::Attempt;
use crate::domain::Credentials;

/// A final `*` stands for anything.
const RESERVED: [&str; 18] = [
    "accept",
    "accept-encoding",
    "connection",
    "content-*",
    "expect",
    "grpc-*",
    "host",
    "idempotency-key",
    "keep-alive",
    "mcp-*",
    "proxy-connection",
    "quittance-*",
    "te",
    "traceparent",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "webhook-*",
];

/// The rule that keeps `name` out of a seller's own headers, if there is one.
pub fn reserved_header(name: &HeaderName) -> Option<&'static str> {
    RESERVED.into_iter().find(|rule| match rule.strip_suffix('*') {
        Some(prefix) => name.as_str().starts_with(prefix),
        None => name == rule,
    })
}

/// For the paid call itself.
pub(super) fn of_call(attempt: &Attempt, body: &[u8], max_output_bytes: usize) -> HeaderMap {
    let (id, timestamp) = (attempt.operation.id.to_string(), now().seconds());
    let mut headers = signed_at(timestamp, &attempt.credentials, &id, body);
    let terms = serde_json::to_string(&attempt.terms(max_output_bytes)).unwrap_or_default();
    // The standard signs the body alone. The terms are a message of their own, under an id that no body has.
    if !attempt.credentials.signing_keys.is_empty() {
        let signature = sign(&attempt.credentials, &format!("{id}:terms"), timestamp, terms.as_bytes());
        set(&mut headers, "quittance-terms-signature", signature);
    }
    set(&mut headers, "quittance-terms", terms);
    set(&mut headers, "idempotency-key", id);
    set(&mut headers, "traceparent", attempt.traceparent.into());
    headers
}

/// For any request: what shows the seller who sent it.
pub(super) fn of_message(credentials: &Credentials, id: &str, body: &[u8]) -> HeaderMap {
    signed_at(now().seconds(), credentials, id, body)
}

fn signed_at(timestamp: i64, credentials: &Credentials, id: &str, body: &[u8]) -> HeaderMap {
    let mut headers = own(credentials);
    if !credentials.signing_keys.is_empty() {
        set(&mut headers, "webhook-id", id.into());
        set(&mut headers, "webhook-timestamp", timestamp.to_string());
        set(&mut headers, "webhook-signature", sign(credentials, id, timestamp, body));
    }
    headers
}

/// The seller's own headers, which were checked when it was registered.
pub(super) fn own(credentials: &Credentials) -> HeaderMap {
    let header = |(name, value): (&String, &String)| {
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name).ok()?, value))
    };
    credentials.headers.iter().filter_map(header).collect()
}

fn sign(credentials: &Credentials, id: &str, timestamp: i64, payload: &[u8]) -> String {
    let signatures = credentials.signing_keys.iter().map(|key| {
        let mut mac = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key));
        mac.update(format!("{id}.{timestamp}.").as_bytes());
        mac.update(payload);
        format!("v1,{}", STANDARD.encode(mac.sign()))
    });
    signatures.collect::<Vec<_>>().join(" ")
}

/// Sets a header to text of our own making, unless that is empty.
pub(super) fn set(headers: &mut HeaderMap, name: &'static str, value: String) {
    if let Some(value) = HeaderValue::try_from(value).ok().filter(|value| !value.is_empty()) {
        headers.insert(name, value);
    }
}
