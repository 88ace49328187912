//! `Invoke`: one paid call.

use std::sync::Arc;

use quittance_formats::{OperationId, Tenant, json::Canonical};
use quittance_proto::admission::v1::{InvokeRequest, InvokeResponse};
use quittance_runtime::{
    access::{Caller, Role},
    batch::Lost,
    db::DbError,
    problem::{Problem, checked, required},
};
use tokio::{sync::oneshot, time::Instant};

use super::{Result, error::Error, grants, operations, present};
use crate::{
    Admission,
    dispatch::off_thread_if_large,
    domain::{Admit, Answer, Command, Event, PayloadKind, Rejection, Request},
    driver::{Driven, Driver},
    gate::Ticket,
    timeline::Timeline,
};

pub async fn invoke(
    admission: &Arc<Admission>,
    caller: Caller,
    mut call: InvokeRequest,
) -> Result<InvokeResponse> {
    let tenant = caller.tenant()?;
    admission.gate.check(&tenant)?;
    let deadline = operations::deadline(call.wait)?;
    let arguments = read_arguments(admission, std::mem::take(&mut call.arguments)).await?;
    let request = Arc::new(read_request(admission, &caller, tenant.clone(), &call, &arguments).await?);
    let ticket = enter(admission, &request, &arguments).await?;

    // In a task of its own, so that the call goes on when the caller hangs up.
    let admit = Admit { id: OperationId::generate(), request, arguments, lease: admission.settings.lease };
    let (tell, admitted) = oneshot::channel();
    let driver = admission.drivers.spawn(admit_and_drive(admission.clone(), admit, ticket, caller, tell));
    let Driven { stored, output } = match tokio::time::timeout_at(deadline, driver).await {
        Ok(Ok(Some(driven))) if driven.stored.receipt.is_some() => driven,
        _ => {
            await_ending(admission, tenant, admitted.await.map_err(|_| DbError::from(Lost))??, deadline)
                .await?
        }
    };

    let is_allowed = stored.operation.is_allowed();
    let output = match output {
        _ if !is_allowed => None,
        Some(output) => Some(output),
        None => admission.store.payload(stored.operation.id, PayloadKind::Output).await?,
    };
    Ok(InvokeResponse {
        operation: Some(present::operation(stored)),
        output_deleted: is_allowed && output.is_none(),
        output: output.map(|output| output.to_string()),
    })
}

/// Tells `admitted` which operation the request belongs to, and drives that operation if it is new.
async fn admit_and_drive(
    admission: Arc<Admission>,
    admit: Admit,
    ticket: Ticket,
    caller: Caller,
    admitted: oneshot::Sender<Result<OperationId>>,
) -> Option<Driven> {
    let _driving = admission.waiting.drive(admit.id);
    let timeline = Timeline::admit(caller.into_traceparent());
    let not_ours = match admission.store.commit(Command::Admit(admit.clone())).await {
        Ok(Answer::Admitted(operation)) => {
            let _ = admitted.send(Ok(operation.id));
            ticket.lane.follow(&operation.seller);
            let driver = Driver::new(&admission, *operation, ticket).live(admit.arguments, timeline);
            return driver.run(Event::Committed).await;
        }
        Ok(Answer::Replayed(first)) => Ok(first.id),
        Ok(Answer::Rejected(Rejection::Changed { field })) => Err(Error::RequestChanged(field)),
        Ok(Answer::Rejected(Rejection::Paused)) => Err(Error::Paused),
        Ok(Answer::Rejected(Rejection::UnknownSeller)) => {
            Err(Error::SellerNotFound(admit.request.seller.clone()))
        }
        Ok(Answer::Advanced | Answer::Fenced) => Err(DbError::from(Lost).into()),
        Err(error) => Err(error.into()),
    };
    let _ = admitted.send(not_ours);
    None
}

/// For a replay, and for a call that parked, was taken over, or outlasts the wait.
async fn await_ending(
    admission: &Admission,
    tenant: Tenant,
    id: OperationId,
    deadline: Instant,
) -> Result<Driven> {
    let stored = admission.store.operation(&(tenant, id)).await?.ok_or(Error::OperationNotFound)?;
    Ok(Driven { stored: admission.waiting.wait(&admission.store, stored, deadline).await?, output: None })
}

async fn enter(admission: &Admission, request: &Request, arguments: &Canonical) -> Result<Ticket> {
    let lane = match admission.gate.known_lane(&request.seller_key()) {
        Some(lane) => lane,
        None => {
            let seller = admission.store.seller(request.seller_key()).await?;
            admission.gate.lane(&seller.ok_or_else(|| Error::SellerNotFound(request.seller.clone()))?)
        }
    };
    Ok(admission.gate.enter(lane, arguments.size())?)
}

async fn read_arguments(admission: &Admission, text: String) -> Result<Canonical> {
    let (limit, depth) = (admission.settings.max_arguments_bytes, admission.settings.max_depth);
    let check_size = |size| if size > limit { Err(Error::ArgumentsTooLarge(limit)) } else { Ok(()) };
    check_size(text.len())?;
    let parse =
        |text: String| move || Canonical::parse_within(if text.is_empty() { "{}" } else { &text }, depth);
    let arguments = off_thread_if_large(text.len(), parse(text)).await?;
    check_size(arguments.size()).map(|()| arguments)
}

async fn read_request(
    admission: &Admission,
    caller: &Caller,
    tenant: Tenant,
    call: &InvokeRequest,
    arguments: &Canonical,
) -> Result<Request> {
    let request_id = required("request_id", &call.request_id)?;
    let (seller, tool) = (required("seller", &call.seller)?, required("tool", &call.tool)?);
    let (terms, grant) = match (&call.terms, call.grants.as_slice()) {
        (Some(terms), []) => {
            // Terms carry constraints, and only an issuer may set one.
            caller.require(&[Role::Backend])?;
            (grants::read_terms(terms, call.must_prepay)?, None)
        }
        (None, tokens @ [_, ..]) => {
            let (terms, grant) = grants::select(admission, tokens, (&tenant, &seller, &tool)).await?;
            (terms, Some(grant))
        }
        _ => return Err(Problem::invalid("terms", "or `grants` must be given, and not both").into()),
    };
    Ok(Request {
        tenant,
        request_id,
        seller,
        tool,
        arguments: arguments.digest(),
        terms,
        grant,
        max_price: call.max_price.map(|cap| checked("max_price", cap)).transpose()?,
        must_prepay: call.must_prepay,
        requested_by: caller.user(),
        is_limited: caller.limited_to().is_some(),
    })
}
