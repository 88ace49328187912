//! What a seller answers, over either protocol.

use std::{io, time::Duration};

use axum::{body::Body, response::Response};
use bytes::Bytes;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use quittance_proto::tool::v1::{CallResponse, call_response::Output};
use tonic::Status;

const COST_HEADER: &str = "quittance-cost";

#[derive(Clone, Debug)]
pub struct Reply {
    status: u16,
    headers: Vec<(&'static str, String)>,
    parts: Vec<Bytes>,
    is_whole: bool,
    finish: Finish,
    closing_cost: Option<i64>,
    pub(super) delay: Duration,
}

/// What follows the parts.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Finish {
    End,
    Cut,
    Hang,
    Repeat,
}

impl Reply {
    /// One value, or any bytes that pass for one.
    pub fn json(body: impl AsRef<[u8]>) -> Self {
        Self { is_whole: true, ..Self::chunks([body]) }
    }

    /// Over HTTP, a chunked body. Over gRPC, a stream.
    pub fn chunks(parts: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        let parts = parts.into_iter().map(|part| Bytes::copy_from_slice(part.as_ref())).collect();
        Self {
            status: 200,
            headers: Vec::new(),
            parts,
            is_whole: false,
            finish: Finish::End,
            closing_cost: None,
            delay: Duration::ZERO,
        }
    }

    /// A slow seller's word that it will deliver later.
    pub fn accepted() -> Self {
        Self::json(r#"{"status":"queued"}"#).status(202)
    }

    /// Over gRPC, any status but 200 and 202 is an error whose message is the body.
    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn cost(self, cost: impl ToString) -> Self {
        self.header(COST_HEADER, cost)
    }

    /// Over gRPC, a last message that has nothing but this cost.
    pub fn then_cost(self, cost: i64) -> Self {
        Self { closing_cost: Some(cost), ..self }
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Breaks off after the parts: a closed connection over HTTP, an error status over gRPC.
    pub fn then_cut(self) -> Self {
        Self { finish: Finish::Cut, ..self }
    }

    /// Sends the parts, and never ends.
    pub fn then_hang(self) -> Self {
        Self { finish: Finish::Hang, ..self }
    }

    /// Sends the parts again and again.
    pub fn for_ever(self) -> Self {
        Self { finish: Finish::Repeat, ..self }
    }

    fn stream(&self) -> BoxStream<'static, io::Result<Bytes>> {
        let parts = stream::iter(self.parts.clone());
        let cut = async {
            // The server sends what it has buffered only when the body makes it wait.
            tokio::time::sleep(Duration::from_millis(20)).await;
            Err(io::Error::other("the seller broke off"))
        };
        match self.finish {
            Finish::End => parts.map(Ok).boxed(),
            Finish::Cut => parts.map(Ok).chain(stream::once(cut)).boxed(),
            Finish::Hang => parts.map(Ok).chain(stream::pending()).boxed(),
            Finish::Repeat => parts.cycle().map(Ok).boxed(),
        }
    }

    pub(super) fn into_http(self) -> Response {
        let has_length = self.is_whole && self.finish == Finish::End;
        let body = if has_length { self.parts[0].clone().into() } else { Body::from_stream(self.stream()) };
        let mut head = Response::builder().status(self.status);
        if !self.headers.iter().any(|(name, _)| *name == "content-type") {
            head = head.header("content-type", "application/json");
        }
        self.headers.iter().fold(head, |head, (name, value)| head.header(*name, value)).body(body).unwrap()
    }

    pub(super) fn into_grpc(self) -> Result<BoxStream<'static, Result<CallResponse, Status>>, Status> {
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        if self.status == 202 {
            return Ok(stream::iter([Ok(CallResponse { accepted: true, ..Default::default() })]).boxed());
        }
        if self.status != 200 {
            return Err(Status::failed_precondition(text(&self.parts.concat())));
        }
        let cost = self.headers.iter().find(|(name, _)| *name == COST_HEADER);
        let cost = cost.map(|(_, cost)| cost.parse().unwrap());
        let form = if self.is_whole { Output::Value } else { Output::Chunk };
        let message = move |part: io::Result<Bytes>| match part {
            Ok(part) => Ok(CallResponse { output: Some(form(text(&part))), cost, accepted: false }),
            Err(error) => Err(Status::aborted(error.to_string())),
        };
        let closing = self
            .closing_cost
            .map(|cost| Ok(CallResponse { output: None, cost: Some(cost), accepted: false }));
        Ok(self.stream().map(message).chain(stream::iter(closing)).boxed())
    }
}
