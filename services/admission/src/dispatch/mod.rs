//! Calls a seller, once, and turns whatever comes back into a [`Reply`].

mod connections;
mod download;
mod grpc;
mod headers;
mod http;
mod mcp;
mod meter;
mod terms;

use std::sync::Arc;

use connections::Connections;
pub use connections::are_authorities;
pub use headers::reserved_header;
pub use meter::Meter;
use quittance_formats::{Amount, Timestamp, json::Canonical};
use quittance_runtime::off_thread_if_large;

use crate::{
    Settings,
    domain::{Credentials, Denial, Failure, Operation, Output, Protocol, Reply, Seller},
};

pub struct Dispatcher {
    connections: Connections,
    grpc: grpc::Client,
    mcp: mcp::Client,
    limits: Limits,
}

#[derive(Clone, Copy)]
struct Limits {
    bytes: usize,
    depth: usize,
}

/// One attempt at one call.
pub struct Attempt<'a> {
    pub operation: &'a Operation,
    pub seller: Arc<Seller>,
    pub credentials: Credentials,
    pub arguments: Canonical,
    pub deadline: Timestamp,
    pub traceparent: &'a str,
    pub meter: Arc<Meter>,
}

/// A seller's whole answer, as it sent it.
struct Answer {
    body: Body,
    cost: Option<Amount>,
}

enum Body {
    Nothing,
    Value(Vec<u8>),
    Chunks(Vec<String>),
}

/// Why there is no [`Answer`].
enum NoAnswer {
    Failed(Failure),
    Unusable(Denial),
    TooLarge,
    /// It is to come through `Deliver`.
    Deferred,
}

impl From<Failure> for NoAnswer {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Denial> for NoAnswer {
    fn from(denial: Denial) -> Self {
        Self::Unusable(denial)
    }
}

impl Dispatcher {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let limits = Limits { bytes: settings.max_output_bytes, depth: settings.max_depth };
        Ok(Self {
            connections: Connections::new()?,
            grpc: grpc::Client::new(),
            mcp: mcp::Client::new(),
            limits,
        })
    }

    pub async fn call(&self, attempt: Attempt<'_>) -> Reply {
        let (seller, limits) = (attempt.seller.clone(), self.limits);
        let meter = attempt.meter.clone();
        let exchange = async {
            match seller.protocol {
                Protocol::Http => {
                    let client = self.connections.client(&attempt.credentials)?;
                    Box::pin(http::call(client, attempt, limits.bytes)).await
                }
                Protocol::Mcp(settings) => {
                    let client = self.connections.client(&attempt.credentials)?;
                    Box::pin(self.mcp.call(client, attempt, settings, limits.bytes)).await
                }
                Protocol::Grpc => Box::pin(self.grpc.call(attempt, limits.bytes)).await,
            }
        };
        let answer = match tokio::time::timeout(seller.timeout, exchange).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(NoAnswer::Failed(failure))) => return Reply::Failed(failure),
            Ok(Err(NoAnswer::Unusable(denial))) => return Reply::Unusable(denial),
            Ok(Err(NoAnswer::TooLarge)) => return Reply::Unusable(Denial::TooLarge(limits.bytes)),
            Ok(Err(NoAnswer::Deferred)) => return Reply::Accepted,
            Err(_) if meter.has_waited() => return Reply::Failed(Failure::Crowded),
            Err(_) => return Reply::Failed(Failure::TimedOut),
        };
        self.read(answer, seller).await
    }

    /// Treats an output that came through `Deliver` as it would the same one in a reply.
    pub async fn receive(&self, output: String, cost: Option<Amount>, seller: Arc<Seller>) -> Reply {
        if output.len() > self.limits.bytes {
            return Reply::Unusable(Denial::TooLarge(self.limits.bytes));
        }
        self.read(Answer { body: Body::Value(output.into_bytes()), cost }, seller).await
    }

    async fn read(&self, Answer { body, cost }: Answer, seller: Arc<Seller>) -> Reply {
        let limits = self.limits;
        match off_thread_if_large(body.size(), move || body.into_output(&seller, limits)).await {
            Ok(output) => Reply::Delivered { output, cost },
            Err(denial) => Reply::Unusable(denial),
        }
    }
}

impl Body {
    fn size(&self) -> usize {
        match self {
            Self::Nothing => 0,
            Self::Value(text) => text.len(),
            Self::Chunks(chunks) => chunks.iter().map(String::len).sum(),
        }
    }

    /// Canonical form, then transforms, then the hash.
    fn into_output(self, seller: &Seller, limits: Limits) -> Result<Output, Denial> {
        let read = |text: &[u8]| {
            let value = Canonical::parse_within(text, limits.depth);
            value.map(|value| seller.transform(value)).map_err(|error| Denial::NotJson(error.to_string()))
        };
        let output = match self {
            Self::Nothing => Output::value(Canonical::of(&())),
            Self::Value(text) => Output::value(read(&text)?),
            Self::Chunks(chunks) => Output::stream(
                &chunks.into_iter().map(|chunk| read(chunk.as_bytes())).collect::<Result<Vec<_>, _>>()?,
            ),
        };
        // Canonical text can be longer than what it came from: `1e20` has 21 digits.
        if output.content.size() > limits.bytes { Err(Denial::TooLarge(limits.bytes)) } else { Ok(output) }
    }
}
