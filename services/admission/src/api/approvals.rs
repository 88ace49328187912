//! What approvers see and decide.

use std::sync::Arc;

use quittance_formats::{Digest, State, first_that_applies};
use quittance_proto::admission::v1::{
    DecideApprovalRequest, DecideApprovalResponse, Decision, ListApprovalsRequest, ListApprovalsResponse,
    Proposal,
};
use quittance_runtime::{
    access::Caller,
    now,
    page::Page,
    problem::{Problem, optional, required},
};

use super::{Result, error::Error, present, steer::steer};
use crate::{
    Admission,
    domain::{Approval, Event, Operation, PayloadKind, Phase},
    store::Filter,
};

/// Arguments are read no further than a page can hold them.
const PAGE_BYTES: usize = 2 << 20;

pub async fn list(
    admission: &Admission,
    caller: Caller,
    request: ListApprovalsRequest,
) -> Result<ListApprovalsResponse> {
    let filter = Filter { state: Some(State::ApprovalRequired), ..Filter::all(caller.tenant()?) };
    let page = Page::read(request.page_size, &request.page_token, &filter)?;
    let (mut rows, mut bytes) = (Vec::new(), 0);
    for listed in admission.store.operations(&filter, &page).await? {
        let is_waiting = listed.stored.as_ref().is_ok_and(|it| it.operation.waits_until().is_some());
        let arguments = match is_waiting && bytes < PAGE_BYTES {
            true => admission.store.payload(listed.id, PayloadKind::Arguments).await?,
            false => None,
        };
        let size = arguments.as_ref().map_or(0, |arguments| arguments.size());
        bytes += size;
        rows.push((listed, arguments, size));
    }
    let next_page_token = page.fitting(&rows, |(.., size)| *size).finish(&mut rows, |(listed, ..)| listed.id);
    let proposals = rows.into_iter().filter_map(|(listed, arguments, _)| {
        Some(Proposal { arguments: arguments?.to_string(), operation: Some(present::listed(listed)) })
    });
    Ok(ListApprovalsResponse { proposals: proposals.collect(), next_page_token })
}

pub async fn decide(
    admission: &Arc<Admission>,
    caller: Caller,
    request: DecideApprovalRequest,
) -> Result<DecideApprovalResponse> {
    let is_granted = match request.decision() {
        Decision::Allow => true,
        Decision::Deny => false,
        _ => return Err(Problem::invalid("decision", "must be DECISION_ALLOW or DECISION_DENY").into()),
    };
    let arguments: Option<Digest> = optional("arguments_sha256", &request.arguments_sha256)?;
    let key = (caller.tenant()?, required("operation_id", &request.operation_id)?);
    // An approver reads other people's calls, but only those that asked for an approval.
    let stored = admission.store.operation(&key).await?;
    let stored = stored.filter(|it| it.operation.has_passed(State::ApprovalRequired));
    let (stored, user) = (stored.ok_or(Error::NoApprovalAsked)?, caller.user());

    let asked = &stored.operation.request;
    let objections = [
        (asked.requested_by == user, Error::OwnRequest),
        (arguments.is_some_and(|it| it != asked.arguments), Error::OtherProposal("arguments_sha256")),
        (request.price.is_some_and(|it| it != asked.terms.price.units()), Error::OtherProposal("price")),
    ];
    first_that_applies(objections).map_or(Ok(()), Err)?;

    let choose = |operation: &Operation| match (&operation.phase, &operation.approval) {
        (Phase::AwaitingApproval { .. }, _) => {
            Ok(Some(Event::Decided(Approval { user: user.clone(), is_granted, at: now() })))
        }
        (_, Some(first)) if first.user != user || first.is_granted != is_granted => {
            Err(Error::AlreadyDecided)
        }
        _ => Ok(None),
    };
    let stored = steer(admission, stored, None, choose).await?;
    stored.operation.approval.as_ref().ok_or(Error::NoLongerWaiting)?;
    Ok(DecideApprovalResponse { operation: Some(present::operation(stored)) })
}
