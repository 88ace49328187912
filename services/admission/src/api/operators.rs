//! What an operator does: the brake, stuck operations, and erasure.

use std::sync::Arc;

use quittance_proto::admission::v1::{
    self as pb, ErasePayerRequest, ErasePayerResponse, GetStatusRequest, GetStatusResponse, PauseRequest,
    PauseResponse, ResolveOperationRequest, ResolveOperationResponse, ResumeRequest, ResumeResponse,
    RetryOperationRequest, RetryOperationResponse,
};
use quittance_runtime::{access::Caller, page::Page, problem::required};

use super::{Result, error::Error, operations::find, present, steer::steer};
use crate::{
    Admission,
    domain::{Event, Operation},
};

pub async fn status(admission: &Admission, caller: Caller, _: GetStatusRequest) -> Result<GetStatusResponse> {
    let tenant = caller.tenant()?;
    let (open_operations, stuck_operations) = admission.store.count_open(&tenant).await?;
    Ok(GetStatusResponse {
        paused: admission.store.is_paused(&tenant).await?,
        open_operations,
        stuck_operations,
    })
}

pub async fn pause(admission: &Admission, caller: Caller, _: PauseRequest) -> Result<PauseResponse> {
    admission.store.set_paused(&caller.tenant()?, true).await?;
    Ok(PauseResponse {})
}

pub async fn resume(admission: &Admission, caller: Caller, _: ResumeRequest) -> Result<ResumeResponse> {
    admission.store.set_paused(&caller.tenant()?, false).await?;
    Ok(ResumeResponse {})
}

pub async fn retry(
    admission: &Arc<Admission>,
    caller: Caller,
    request: RetryOperationRequest,
) -> Result<RetryOperationResponse> {
    // One with no setback has a driver, which may be waiting for a seller and must not be displaced.
    let choose = |operation: &Operation| Ok(operation.setback.is_some().then_some(Event::Resumed));
    Ok(RetryOperationResponse {
        operation: Some(intervene(admission, &caller, &request.operation_id, choose).await?),
    })
}

pub async fn resolve(
    admission: &Arc<Admission>,
    caller: Caller,
    request: ResolveOperationRequest,
) -> Result<ResolveOperationResponse> {
    let choose = |operation: &Operation| match operation.ending() {
        Some(_) => Ok(None),
        None if operation.is_stuck() => Ok(Some(Event::GivenUp)),
        None => Err(Error::NotStuck),
    };
    let operation = intervene(admission, &caller, &request.operation_id, choose).await?;
    Ok(ResolveOperationResponse { operation: Some(operation) })
}

async fn intervene(
    admission: &Arc<Admission>,
    caller: &Caller,
    id: &str,
    choose: impl Fn(&Operation) -> Result<Option<Event>>,
) -> Result<pb::Operation> {
    let logged = |operation: &Operation| {
        Ok(choose(operation)?.inspect(|event| {
            tracing::info!(operation = id, user = %caller.user(), event = <&str>::from(event), "an operator stepped in");
        }))
    };
    steer(admission, find(admission, caller, id).await?, None, logged).await.map(present::operation)
}

pub async fn erase(
    admission: &Admission,
    caller: Caller,
    request: ErasePayerRequest,
) -> Result<ErasePayerResponse> {
    let (tenant, payer) = (caller.tenant()?, required("payer", &request.payer)?);
    let is_paged = request.page_size != 0;
    let page_size = if is_paged { request.page_size } else { i32::MAX };
    let count = |count: usize| count.try_into().unwrap_or(i64::MAX);
    let mut answer = ErasePayerResponse { next_page_token: request.page_token, ..Default::default() };
    loop {
        let page = Page::read(page_size, &answer.next_page_token, ("erasure", &payer))?;
        let erasure = admission.store.erase(&tenant, &payer, &page).await?;
        answer.erased_operations += count(erasure.erased);
        answer.open_operations += count(erasure.open);
        answer.next_page_token = erasure.next_page_token;
        if answer.next_page_token.is_empty() {
            admission.peers.verification.scrub().await?;
            return Ok(answer);
        }
        if is_paged {
            return Ok(answer);
        }
    }
}
