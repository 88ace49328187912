//! Sellers that speak plain HTTP: `POST URL/TOOL`.

use std::time::Duration;

use reqwest::{Response, StatusCode, header::CONTENT_TYPE, redirect, retry};

use super::{Answer, Attempt, Body, NoAnswer};
use crate::domain::Failure;

const COST_HEADER: &str = "quittance-cost";

/// Shorter than common servers keep a connection. A call sent just as the seller closes one is lost,
/// since it may not be sent again.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Client(reqwest::Client);

impl Client {
    pub fn new() -> reqwest::Result<Self> {
        let builder = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .no_proxy()
            .pool_idle_timeout(IDLE_TIMEOUT)
            .http2_initial_stream_window_size(super::grpc::STREAM_WINDOW)
            .http2_initial_connection_window_size(super::grpc::CONNECTION_WINDOW)
            .user_agent(concat!("quittance/", env!("CARGO_PKG_VERSION")));
        builder.build().map(Self)
    }

    pub async fn call(&self, attempt: Attempt<'_>, max_bytes: usize) -> Result<Answer, NoAnswer> {
        let mut response = self.send(&attempt).await?;
        if !response.status().is_success() {
            return Err(Failure::HttpStatus(response.status().as_u16()).into());
        }
        if response.status() == StatusCode::ACCEPTED {
            return Err(NoAnswer::Deferred);
        }
        let mut costs =
            response.headers().get_all(COST_HEADER).iter().map(|cost| cost.to_str().ok()?.parse().ok());
        let cost = match (costs.next(), costs.next()) {
            (None, _) => None,
            (Some(Some(cost)), None) => Some(cost),
            _ => return Err(Failure::BadCost.into()),
        };
        if response.status() == StatusCode::NO_CONTENT {
            return Ok(Answer { body: Body::Nothing, cost });
        }

        // A compressed or chunked reply declares no length. Its bytes are counted as they are decoded.
        let declared = response.content_length().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        if declared.is_some_and(|length| length > max_bytes) {
            return Err(NoAnswer::TooLarge);
        }
        let mut text = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|_| Failure::BrokenReply)? {
            if text.len() + chunk.len() > max_bytes {
                return Err(NoAnswer::TooLarge);
            }
            attempt.meter.count(chunk.len(), declared.unwrap_or(max_bytes)).await;
            text.extend_from_slice(&chunk);
        }
        Ok(Answer { body: Body::Value(text), cost })
    }

    async fn send(&self, attempt: &Attempt<'_>) -> Result<Response, Failure> {
        let operation = attempt.operation;
        let mut url = attempt.seller.url.clone();
        url.path_segments_mut()
            .map_err(|()| Failure::Unreachable)?
            .pop_if_empty()
            .push(operation.request.tool.as_str());
        let mut request = self
            .0
            .post(url)
            .header(CONTENT_TYPE, "application/json")
            .header("idempotency-key", operation.id.to_string())
            .body(attempt.arguments.clone().into_bytes());
        if !attempt.traceparent.is_empty() {
            request = request.header("traceparent", attempt.traceparent);
        }
        if let Some((token, deadline)) = operation.delivery_terms() {
            request = request
                .header("quittance-delivery-token", token.to_string())
                .header("quittance-deliver-by", deadline.to_string());
        }
        let failure = |error: reqwest::Error| {
            if error.is_connect() { Failure::Unreachable } else { Failure::BrokenReply }
        };
        request.send().await.map_err(failure)
    }
}
