//! How large a request may be. A delivery alone may be as large as an output, if there is room for it.

use std::{
    convert::Infallible,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures::{FutureExt, StreamExt, future::BoxFuture};
use http_body_util::{BodyStream, StreamBody};
use quittance_proto::admission::v1::admission_service_server::{AdmissionServiceServer, SERVICE_NAME};
use quittance_runtime::access::{Caller, Role};
use tonic::{Status, body::Body, server::NamedService};
use tower::Service;

use super::{Api, error::Error};
use crate::{Admission, gate::FREE_OUTPUT_BYTES};

const DELIVER: &str = "/quittance.admission.v1.AdmissionService/Deliver";
/// Room in a request for what is not its arguments or output, above all grant tokens.
const REQUEST_OVERHEAD_BYTES: usize = 320 << 10;

type Answer = Result<http::Response<Body>, Infallible>;

#[derive(Clone)]
pub struct Door {
    admission: Arc<Admission>,
    server: AdmissionServiceServer<Api>,
}

impl Door {
    pub fn new(admission: Arc<Admission>) -> Self {
        let server = AdmissionServiceServer::new(Api(admission.clone()))
            .max_decoding_message_size(admission.settings.max_arguments_bytes + REQUEST_OVERHEAD_BYTES);
        Self { admission, server }
    }

    /// Reserves the length that the delivery declares before the rest is read, and until it is answered.
    async fn let_in(self, caller: Caller, request: http::Request<Body>) -> Answer {
        let most = self.admission.settings.max_output_bytes + REQUEST_OVERHEAD_BYTES;
        let (head, body) = request.into_parts();
        let mut frames = BodyStream::new(body).peekable();
        let first = Pin::new(&mut frames).peek().await.and_then(|frame| frame.as_ref().ok()?.data_ref());
        let bytes = first.and_then(|data| declared_length(data)).unwrap_or(most);

        // One that is over the limit is refused unread.
        let needs_room = (FREE_OUTPUT_BYTES..=most).contains(&bytes);
        let sender = caller.tenant().ok().filter(|_| needs_room).map(|it| (it, caller.seller().cloned()));
        let _room = match sender.map(|sender| self.admission.gate.take_in(sender, bytes)).transpose() {
            Ok(room) => room,
            Err(shed) => return Ok(Status::from(Error::from(shed)).into_http()),
        };
        let request = http::Request::from_parts(head, Body::new(StreamBody::new(frames)));
        self.server.max_decoding_message_size(most).call(request).await
    }
}

/// A gRPC message starts with a byte of flags and four of length.
fn declared_length(message: &[u8]) -> Option<usize> {
    u32::from_be_bytes(message.get(1..5)?.try_into().ok()?).try_into().ok()
}

impl Service<http::Request<Body>> for Door {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Answer>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let may_deliver = |caller: &&Caller| caller.has(Role::Seller) || caller.has(Role::Backend);
        let caller =
            (request.uri().path() == DELIVER).then(|| request.extensions().get::<Caller>()).flatten();
        match caller.filter(may_deliver).cloned() {
            Some(caller) => self.clone().let_in(caller, request).boxed(),
            None => self.server.call(request),
        }
    }
}

impl NamedService for Door {
    const NAME: &'static str = SERVICE_NAME;
}
