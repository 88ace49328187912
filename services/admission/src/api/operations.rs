//! What callers do with an operation: read it and its receipt, or cancel it.

use std::{sync::Arc, time::Duration};

use quittance_proto::admission::v1::{
    CancelOperationRequest, CancelOperationResponse, GetOperationRequest, GetOperationResponse,
    GetReceiptRequest, GetReceiptResponse, ListOperationsRequest, ListOperationsResponse, OperationState,
    WaitOperationRequest, WaitOperationResponse,
};
use quittance_proto::convert;
use quittance_runtime::{
    access::Caller,
    page::Page,
    problem::{Problem, checked, optional, required},
};
use tokio::time::Instant;

use super::{Result, error::Error, present, steer::steer};
use crate::{
    Admission,
    domain::{Audience, Event, Operation, Outcome},
    store::{Filter, Stored},
};

const DEFAULT_WAIT: Duration = Duration::from_mins(1);
const LONGEST_WAIT: Duration = Duration::from_hours(1);

pub async fn get(
    admission: &Admission,
    caller: Caller,
    request: GetOperationRequest,
) -> Result<GetOperationResponse> {
    let stored = find(admission, &caller, &request.operation_id).await?;
    Ok(GetOperationResponse { operation: Some(present::shown_to(&caller, present::operation(stored))) })
}

pub async fn wait(
    admission: &Admission,
    caller: Caller,
    request: WaitOperationRequest,
) -> Result<WaitOperationResponse> {
    let deadline = deadline(request.wait)?;
    let stored = find(admission, &caller, &request.operation_id).await?;
    let stored = admission.waiting.wait(&admission.store, stored, deadline, Stored::has_ended).await?;
    Ok(WaitOperationResponse { operation: Some(present::shown_to(&caller, present::operation(stored))) })
}

pub async fn cancel(
    admission: &Arc<Admission>,
    caller: Caller,
    request: CancelOperationRequest,
) -> Result<CancelOperationResponse> {
    let choose = |operation: &Operation| match operation.outcome() {
        _ if operation.can_be_cancelled() => Ok(Some(Event::Cancelled)),
        Some(Outcome::Refused(_)) => Ok(None),
        _ => Err(Error::TooLateToCancel),
    };
    let stored =
        steer(admission, find(admission, &caller, &request.operation_id).await?, None, choose).await?;
    Ok(CancelOperationResponse { operation: Some(present::operation(stored)) })
}

pub async fn list(
    admission: &Admission,
    caller: Caller,
    request: ListOperationsRequest,
) -> Result<ListOperationsResponse> {
    if caller.seller().is_some() && !request.reference.is_empty() {
        return Err(
            Problem::invalid("reference", "must be left out: a seller is not shown references").into()
        );
    }
    let filter = Filter {
        tenant: caller.tenant()?,
        audience: audience(&caller),
        payer: optional("payer", &request.payer)?,
        seller: optional("seller", &request.seller)?,
        request_id: optional("request_id", &request.request_id)?,
        reference: optional("reference", &request.reference)?,
        from: request.from_time.map(convert::read_timestamp),
        to: request.to_time.map(convert::read_timestamp),
        state: checked::<OperationState, _>("state", request.state)?.known(),
        stuck: request.stuck,
        run_revoked: request.run_revoked,
    };
    let page = Page::read(request.page_size, &request.page_token, &filter)?;
    let mut rows = admission.store.operations(&filter, &page).await?;
    let next_page_token = page.finish(&mut rows, |row| row.id);
    Ok(ListOperationsResponse {
        operations: rows.into_iter().map(|row| present::shown_to(&caller, present::listed(row))).collect(),
        next_page_token,
    })
}

pub async fn receipt(
    admission: &Admission,
    caller: Caller,
    request: GetReceiptRequest,
) -> Result<GetReceiptResponse> {
    let stored = find(admission, &caller, &request.operation_id).await?;
    Ok(GetReceiptResponse { receipt: stored.receipt.ok_or(Error::StillOpen)?.to_string() })
}

/// The operation, if the caller may read it. One that it may not is as good as absent.
pub async fn find(admission: &Admission, caller: &Caller, id: &str) -> Result<Stored> {
    let stored = admission.store.operation(&(caller.tenant()?, required("operation_id", id)?)).await?;
    stored.filter(|stored| audience(caller).sees(&stored.operation)).ok_or(Error::OperationNotFound)
}

pub fn audience(caller: &Caller) -> Audience {
    match caller.seller() {
        Some(seller) => Audience::Seller(seller.clone()),
        None => caller.limited_to().map_or(Audience::Tenant, Audience::User),
    }
}

pub fn deadline(wait: Option<prost_types::Duration>) -> Result<Instant> {
    let wait = wait.map(|wait| checked("wait", wait)).transpose()?.unwrap_or(DEFAULT_WAIT);
    Ok(Instant::now() + wait.min(LONGEST_WAIT))
}
