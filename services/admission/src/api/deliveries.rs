//! `Deliver`: a slow seller's answer.

use std::sync::Arc;

use quittance_proto::admission::v1::{DeliverRequest, DeliverResponse, deliver_request::Answer};
use quittance_runtime::{
    access::Caller,
    problem::{Problem, checked, required},
};

use super::{Result, error::Error, operations, present, steer::steer};
use crate::{
    Admission,
    domain::{DeliveryToken, Event, Failure, Operation, Reply},
    store::Stored,
};

pub async fn deliver(
    admission: &Arc<Admission>,
    caller: Caller,
    request: DeliverRequest,
) -> Result<DeliverResponse> {
    let token: DeliveryToken = required("delivery_token", &request.delivery_token)?;
    let deadline = operations::deadline(request.wait)?;
    let cost = request.cost.map(|cost| checked("cost", cost)).transpose()?;
    let output = match request.answer {
        Some(Answer::Output(output)) if !output.is_empty() => Some(output),
        Some(Answer::Failed(true)) => None,
        _ => return Err(Problem::invalid("output", "must be given as JSON, unless `failed` is true").into()),
    };

    let audience = operations::audience(&caller);
    let stored = admission.store.operation(&(caller.tenant()?, token.operation)).await?;
    let stored = stored.filter(|it| audience.sees(&it.operation) && token.is_for(&it.operation));
    let stored = stored.ok_or(Error::UnknownDeliveryToken)?;
    let reply = match output.zip(stored.operation.seller().cloned()) {
        Some((output, seller)) => admission.dispatcher.receive(output, cost, seller).await,
        None => Reply::Failed(Failure::Abandoned),
    };

    let offer =
        |operation: &Operation| Ok((!operation.has_taken(&reply)?).then(|| Event::Delivered(reply.clone())));
    let stored = steer(admission, stored, Some(deadline), offer).await?;
    // What was stored may be that the delivery came too late.
    stored.operation.has_taken(&reply)?;
    let stored = admission.waiting.wait(&admission.store, stored, deadline, Stored::has_ended).await?;
    Ok(DeliverResponse { operation: Some(present::shown_to(&caller, present::operation(stored))) })
}
