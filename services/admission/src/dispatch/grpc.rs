//! Sellers that implement `quittance.tool.v1.ToolService`.

use std::{
    error::Error,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::StreamExt;
use http_body_util::{BodyStream, StreamBody};
use moka::sync::Cache;
use quittance_formats::Digest;
use quittance_proto::{
    convert,
    tool::v1::{CallRequest, CallResponse, call_response::Output, tool_service_client::ToolServiceClient},
};
use quittance_runtime::server::MAX_FRAME_BYTES;
use tonic::{
    Code, ConnectError, Request, Status,
    metadata::MetadataMap,
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint},
};
use tower::ServiceExt;
use url::Url;

use super::{Answer, Attempt, Body, Meter, NoAnswer, connections, headers};
use crate::domain::Failure;

/// A reply that waits for room in memory keeps its window full. The connection's is so much larger that
/// such replies cannot stall the others.
pub(super) const STREAM_WINDOW: u32 = 256 << 10;
pub(super) const CONNECTION_WINDOW: u32 = (1 << 31) - 1;

/// Room in a message for the field tags and the cost.
const MESSAGE_OVERHEAD_BYTES: usize = 64;
/// Each chunk takes about this much memory besides its text, so a flood of empty ones is bounded too.
const CHUNK_OVERHEAD_BYTES: usize = 64;

/// A seller that was removed or moved leaves no connection behind. Calls that are under way keep theirs.
const IDLE_TIMEOUT: Duration = Duration::from_mins(10);

pub(super) struct Client {
    /// By address, and by the digest of the authorities that they trust, if those are not this machine's.
    channels: Cache<(Url, Option<Digest>), Channel>,
}

impl Client {
    pub fn new() -> Self {
        Self { channels: Cache::builder().time_to_idle(IDLE_TIMEOUT).build() }
    }

    pub async fn call(&self, attempt: Attempt<'_>, max_bytes: usize) -> Result<Answer, NoAnswer> {
        let (url, authorities) = (&attempt.seller.url, attempt.credentials.authorities.as_deref());
        let key = (url.clone(), authorities.map(Digest::of));
        let channel = self
            .channels
            .try_get_with(key, || connect(url, authorities))
            .map_err(|_| Failure::Unreachable)?;
        let (meter, has_trailers) = (attempt.meter.clone(), Arc::new(AtomicBool::new(false)));
        let transport = channel.map_response({
            let has_trailers = has_trailers.clone();
            move |response: http::Response<_>| {
                response.map(|body| watch(body, meter, has_trailers, max_bytes))
            }
        });
        let mut client =
            ToolServiceClient::new(transport).max_decoding_message_size(max_bytes + MESSAGE_OVERHEAD_BYTES);
        let mut replies =
            client.call(request(&attempt, max_bytes)).await.map_err(before_any_reply)?.into_inner();

        let mut answer = Answer { body: Body::Nothing, cost: None };
        let (mut bytes, mut chunks) = (0, 0);
        loop {
            let CallResponse { output, cost, accepted } = match replies.message().await {
                Ok(Some(reply)) => reply,
                // Without the seller's own OK, there is no telling whether a stream is whole.
                Ok(None) if has_trailers.load(Relaxed) || bytes == 0 => return Ok(answer),
                Ok(None) => return Err(Failure::BrokenReply.into()),
                Err(status) if has_trailers.load(Relaxed) => return Err(from_seller(&status).into()),
                Err(status) if status.code() == Code::OutOfRange => return Err(NoAnswer::TooLarge),
                Err(_) => return Err(Failure::BrokenReply.into()),
            };
            match (accepted, chunks == 0 && output.is_none()) {
                (true, true) => return Err(NoAnswer::Deferred),
                (true, false) => return Err(Failure::BrokenReply.into()),
                (false, _) => {}
            }
            answer.cost =
                cost.map(TryInto::try_into).transpose().map_err(|_| Failure::BadCost)?.or(answer.cost);
            let Some(output) = output else { continue };
            let (Output::Value(text) | Output::Chunk(text)) = &output;
            (bytes, chunks) = (bytes + text.len(), chunks + 1);
            if bytes > max_bytes || chunks > max_bytes / CHUNK_OVERHEAD_BYTES + 1 {
                return Err(NoAnswer::TooLarge);
            }
            match (&mut answer.body, output) {
                (Body::Nothing, Output::Value(value)) => answer.body = Body::Value(value.into_bytes()),
                (Body::Nothing, Output::Chunk(chunk)) => answer.body = Body::Chunks(vec![chunk]),
                (Body::Chunks(earlier), Output::Chunk(chunk)) => earlier.push(chunk),
                _ => return Err(Failure::BrokenReply.into()),
            }
        }
    }
}

fn connect(url: &Url, authorities: Option<&str>) -> Result<Channel, tonic::transport::Error> {
    let mut endpoint = Endpoint::from_shared(url.to_string())?
        .connect_timeout(connections::CONNECT_TIMEOUT)
        .tcp_keepalive(Some(Duration::from_secs(30)))
        .max_frame_size(MAX_FRAME_BYTES)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW);
    if url.scheme() == "https" {
        endpoint = endpoint.tls_config(match authorities {
            Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            None => ClientTlsConfig::new().with_native_roots(),
        })?;
    }
    Ok(endpoint.connect_lazy())
}

fn request(attempt: &Attempt, max_bytes: usize) -> Request<CallRequest> {
    let Attempt { operation, credentials, arguments, deadline, traceparent, .. } = attempt;
    let (token, deliver_by) = operation.delivery_terms().unzip();
    let mut request = Request::new(CallRequest {
        attempt_id: operation.id.to_string(),
        tool: (&operation.request.tool).into(),
        arguments: arguments.to_string(),
        amount_held: operation.request.terms.price.units(),
        currency: operation.currency().into(),
        deadline: Some(convert::timestamp(*deadline)),
        delivery_token: token.map_or_default(|token| token.to_string()),
        deliver_by: deliver_by.map(convert::timestamp),
        constraints: serde_json::to_string(&attempt.output_constraints()).unwrap_or_default(),
        max_output_bytes: max_bytes.try_into().unwrap_or(i64::MAX),
    });
    // The message has the terms. Only a signature needs them once more, as text.
    let mut metadata = match credentials.signing_keys.is_empty() {
        true => headers::own(credentials),
        false => headers::of_call(attempt, arguments.as_bytes(), max_bytes),
    };
    headers::set(&mut metadata, "traceparent", (*traceparent).into());
    *request.metadata_mut() = MetadataMap::from_headers(metadata);
    request
}

/// Meters a reply's bytes before tonic buffers them, and notes whether the seller gave it a status.
fn watch(
    body: tonic::body::Body,
    meter: Arc<Meter>,
    has_trailers: Arc<AtomicBool>,
    most: usize,
) -> tonic::body::Body {
    let frames = BodyStream::new(body).then(move |frame| {
        let (meter, has_trailers) = (meter.clone(), has_trailers.clone());
        async move {
            let frame = frame?;
            has_trailers.store(frame.is_trailers(), Relaxed);
            meter.count(frame.data_ref().map_or(0, bytes::Bytes::len), most).await;
            Ok::<_, Status>(frame)
        }
    });
    tonic::body::Body::new(StreamBody::new(frames))
}

/// A status that tonic made from a transport error has that error as its source. The seller's own has none.
fn before_any_reply(status: Status) -> Failure {
    let mut causes = std::iter::successors(status.source(), |&cause| cause.source()).peekable();
    if causes.peek().is_none() {
        from_seller(&status)
    } else if causes.any(|cause| cause.is::<ConnectError>()) {
        connections::not_connected(&status)
    } else {
        Failure::BrokenReply
    }
}

fn from_seller(status: &Status) -> Failure {
    match status.code() {
        Code::DeadlineExceeded => Failure::TimedOut,
        code => Failure::GrpcStatus(code.into()),
    }
}
