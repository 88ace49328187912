//! Refuses `Invoke` without decoding it, while the replica has no room for another call.
//!
//! A flood is mostly refusals, so what one costs decides how much is left for the admitted calls.

use std::{
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
};

use futures::future::{BoxFuture, Either, FutureExt};
use http::{Request, Response};
use http_body_util::BodyExt;
use tonic::{Status, body::Body, server::NamedService};
use tower::Service;

use super::error::Error;
use crate::{Admission, gate::Shed};

const INVOKE: &str = "/quittance.admission.v1.AdmissionService/Invoke";

#[derive(Clone)]
pub struct Floodgate<S> {
    admission: Arc<Admission>,
    service: S,
    /// Encoded once.
    refusal: Arc<Response<()>>,
}

impl<S> Floodgate<S> {
    pub(crate) fn new(admission: Arc<Admission>, service: S) -> Self {
        Self { admission, service, refusal: Arc::new(Status::from(Error::Shed(Shed::Busy)).into_http()) }
    }
}

impl<S> Service<Request<Body>> for Floodgate<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible>,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Either<S::Future, BoxFuture<'static, Result<Response<Body>, Infallible>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.service.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        if self.admission.gate.spare() > 0 || request.uri().path() != INVOKE {
            return Either::Left(self.service.call(request));
        }
        let (mut body, refusal) = (request.into_body(), Response::clone(&self.refusal));
        let refuse = async move {
            // An answer before the end of the request resets its stream, and many resets close the connection.
            while let Some(Ok(_)) = body.frame().await {}
            Ok(refusal.map(|()| Body::empty()))
        };
        Either::Right(refuse.boxed())
    }
}

impl<S: NamedService> NamedService for Floodgate<S> {
    const NAME: &'static str = S::NAME;
}
