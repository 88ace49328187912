//! Outputs on their way to a caller. A large one counts against `max_bytes_in_flight` until it is sent.

use std::sync::Arc;

use http_body_util::BodyExt;
use quittance_formats::json::Canonical;
use quittance_proto::admission::v1::{
    GetOutputRequest, GetOutputResponse, ReadDeniedOutputRequest, ReadDeniedOutputResponse,
};
use quittance_runtime::{access::Caller, now, off_thread_if_large, problem::Problem};
use tonic::{Response, body::Body};

use super::{Result, error::Error, operations::find};
use crate::{
    Admission,
    domain::{Advance, Answer, Command, DisputeRead, Effect, Event, Form, Operation, PayloadKind, step},
    gate::{FREE_OUTPUT_BYTES, Reservation},
    store::Stored,
};

const MAX_REASON_BYTES: usize = 500;

pub(super) async fn paid(
    admission: &Admission,
    caller: Caller,
    request: GetOutputRequest,
) -> Result<Response<GetOutputResponse>> {
    let Stored { operation, .. } = find(admission, &caller, &request.operation_id).await?;
    if operation.bounty().is_some() {
        return Err(Error::BountyHasNoOutput);
    }
    if !operation.is_allowed() {
        return Err(operation.ending().map_or(Error::StillOpen, |_| Error::OutputWithheld));
    }
    let (output, room) = take_up(admission, &operation, None).await?;
    Ok(room.around(GetOutputResponse { output: output.ok_or(Error::OutputDeleted)? }))
}

/// The output is handed over only once the record of the read is durable.
pub(super) async fn denied(
    admission: &Admission,
    caller: Caller,
    request: ReadDeniedOutputRequest,
) -> Result<Response<ReadDeniedOutputResponse>> {
    if request.reason.trim().is_empty() || request.reason.len() > MAX_REASON_BYTES {
        let rule = format_args!("is required, and at most {MAX_REASON_BYTES} bytes");
        return Err(Problem::invalid("reason", rule).into());
    }
    loop {
        let Stored { mut operation, .. } = find(admission, &caller, &request.operation_id).await?;
        let (conclusion, _) = operation.ending().ok_or(Error::StillOpen)?;
        conclusion.delivery.filter(|it| it.form != Form::Unusable).ok_or(Error::NoDeniedOutput)?;

        let read =
            Event::Disputed(DisputeRead { user: caller.user(), reason: request.reason.clone(), at: now() });
        let Ok(Effect::Commit(write)) = step(&mut operation, read, now(), &admission.settings.policy())
        else {
            return Err(Error::NoDeniedOutput);
        };
        let (output, room) = take_up(admission, &operation, None).await?;
        let output = output.ok_or(Error::OutputDeleted)?;
        // Being fenced means that another arbiter's read was recorded meanwhile.
        if let Answer::Advanced =
            admission.store.commit(Command::Advance(Advance { operation, write }.into())).await?
        {
            return Ok(room.around(ReadDeniedOutputResponse { output }));
        }
    }
}

/// The output of an operation that has ended, unless it was deleted. The caller has checked who may read it.
pub(super) async fn take_up(
    admission: &Admission,
    operation: &Operation,
    mut in_hand: Option<Canonical>,
) -> Result<(Option<String>, Room)> {
    let Some(delivery) = operation.ending().and_then(|(conclusion, _)| conclusion.delivery) else {
        return Ok(Default::default());
    };
    let mut room = None;
    if delivery.size > FREE_OUTPUT_BYTES {
        room = admission.gate.answers().try_reserve(delivery.size);
        if room.is_none() {
            in_hand = None;
            room = admission.gate.answers().reserve(delivery.size).await;
        }
    }
    let output = match in_hand {
        Some(output) => Some(output),
        None => {
            let stored = admission.store.payload(operation.id, PayloadKind::Output).await?;
            let check =
                move || stored.map(|it| delivery.is_intact(&it).then_some(it).ok_or(Error::OutputDamaged));
            off_thread_if_large(delivery.size, check).await.transpose()?
        }
    };
    Ok((output.map(|output| output.to_string()), Room(room.map(Arc::new))))
}

/// The memory that was reserved for an output.
#[derive(Clone, Default)]
pub(super) struct Room(Option<Arc<Reservation>>);

impl Room {
    pub fn around<T>(self, message: T) -> Response<T> {
        let mut response = Response::new(message);
        if self.0.is_some() {
            response.extensions_mut().insert(self);
        }
        response
    }
}

/// Ties a response's room to its body, which lives until the caller has read it.
pub fn keep_room_until_sent(mut response: http::Response<Body>) -> http::Response<Body> {
    let Some(room) = response.extensions_mut().remove::<Room>() else { return response };
    response.map(|body| {
        Body::new(body.map_frame(move |frame| {
            let _held = &room;
            frame
        }))
    })
}
