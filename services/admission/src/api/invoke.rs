//! `Invoke` and `Preflight`: one paid call, made at once or in two stages.

use std::sync::Arc;

use quittance_formats::{
    Hex, OperationId, Tenant,
    grant::{Call, Intent},
    json::Canonical,
};
use quittance_proto::admission::v1::{InvokeRequest, InvokeResponse, PreflightRequest, PreflightResponse};
use quittance_runtime::{
    access::{Caller, Role},
    batch::Lost,
    db::DbError,
    off_thread_if_large,
    problem::{Problem, checked, optional, required},
};
use tokio::sync::oneshot;
use tonic::Response;

use super::{Result, error::Error, grants, operations, outputs, present, steer::steer, terms};
use crate::{
    Admission, Settings,
    domain::{Admit, Answer, Command, Event, Operation, Request, Stage},
    driver::{Driven, Driver},
    gate::{Shed, Ticket},
    store::Stored,
    timeline::Timeline,
};

pub async fn invoke(
    admission: &Arc<Admission>,
    caller: Caller,
    call: InvokeRequest,
) -> Result<Response<InvokeResponse>> {
    let stage = optional("execution_nonce", &call.execution_nonce)?.map_or(Stage::Whole, Stage::Execution);
    let Driven { stored, output } = submit(admission, caller, call, stage).await?;
    let is_allowed = stored.operation.is_allowed();
    let (output, room) = match is_allowed {
        true => outputs::take_up(admission, &stored.operation, output).await?,
        false => Default::default(),
    };
    let output_deleted = is_allowed && output.is_none();
    Ok(room.around(InvokeResponse { operation: Some(present::operation(stored)), output_deleted, output }))
}

pub async fn preflight(
    admission: &Arc<Admission>,
    caller: Caller,
    request: PreflightRequest,
) -> Result<PreflightResponse> {
    let call = request.call.ok_or_else(|| Problem::missing("call"))?;
    if !call.execution_nonce.is_empty() {
        return Err(
            Problem::invalid("call.execution_nonce", "must be left out: a preflight makes one").into()
        );
    }
    let Driven { stored, .. } =
        submit(admission, caller, call, Stage::Preflight(Hex(rand::random()))).await?;
    let nonce = stored.operation.nonce.filter(|_| stored.operation.awaits_nonce());
    Ok(PreflightResponse {
        execution_nonce: nonce.map_or_default(|nonce| nonce.value.to_string()),
        operation: Some(present::operation(stored)),
    })
}

/// Admits a call, or finds it, and follows it to the end of its `stage` or of the caller's wait.
async fn submit(
    admission: &Arc<Admission>,
    caller: Caller,
    mut call: InvokeRequest,
    stage: Stage,
) -> Result<Driven> {
    let tenant = caller.tenant()?;
    admission.gate.check(&tenant)?;
    let deadline = operations::deadline(call.wait)?;
    let arguments = read_arguments(admission, std::mem::take(&mut call.arguments)).await?;
    let request = Arc::new(read_request(admission, &caller, tenant.clone(), &call, &arguments, stage).await?);
    let outline = match request.verified_run() {
        Some(required) => {
            admission.peers.verification.outline(&tenant, required.problem_revision_id).await?.map(Box::new)
        }
        None => None,
    };
    let ticket = enter(admission, &request, &arguments).await?;
    let is_done = |stored: &Stored| {
        stored.has_ended() || (matches!(stage, Stage::Preflight(_)) && stored.operation.awaits_nonce())
    };

    // In a task of its own, so that the call goes on when the caller hangs up.
    let Settings { lease, approval_timeout, longest_hold, .. } = admission.settings;
    let admit = Admit {
        id: OperationId::generate(),
        request,
        arguments,
        stage,
        lease,
        approval_timeout,
        outline,
        longest_hold,
        delivery_secret: Hex(rand::random()),
    };
    let (tell, admitted) = oneshot::channel();
    let driver = admission.drivers.spawn(admit_and_drive(admission.clone(), admit, ticket, caller, tell));
    if let Ok(Ok(Some(driven))) = tokio::time::timeout_at(deadline, driver).await
        && is_done(&driven.stored)
    {
        return Ok(driven);
    }

    // It is a replay, or it parked, was taken over, or outlasts the wait.
    let key = (tenant, admitted.await.map_err(|_| DbError::from(Lost))??);
    let mut stored = admission.store.operation(&key).await?.ok_or(Error::OperationNotFound)?;
    if let Stage::Execution(_) = stage {
        let execute = |operation: &Operation| Ok(operation.awaits_nonce().then_some(Event::Executed));
        stored = steer(admission, stored, Some(deadline), execute).await?;
    }
    Ok(Driven {
        stored: admission.waiting.wait(&admission.store, stored, deadline, is_done).await?,
        output: None,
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
            operation.seller().inspect(|seller| ticket.lane.follow(seller));
            let driver = Driver::new(&admission, *operation, ticket).live(admit.arguments, timeline);
            return driver.run(Event::Committed).await;
        }
        Ok(Answer::Replayed(first)) => Ok(first.id),
        Ok(Answer::Rejected(rejection)) => Err(rejection.into()),
        Ok(_) => Err(DbError::from(Lost).into()),
        Err(error) => Err(error.into()),
    };
    let _ = admitted.send(not_ours);
    None
}

async fn enter(admission: &Admission, request: &Request, arguments: &Canonical) -> Result<Ticket> {
    let lane = match admission.gate.known_lane(&request.seller_key()) {
        Some(lane) => lane,
        None => match admission.store.seller(request.seller_key()).await? {
            Some(seller) => admission.gate.lane(&seller),
            // A request is honoured for ever, and so after its seller is removed.
            None if admission.store.has_request(&request.key()).await? => {
                return Ok(admission.gate.reenter(None));
            }
            None => return Err(Error::SellerNotFound(request.seller.clone())),
        },
    };
    match admission.gate.enter(lane, arguments.size()) {
        // A repeat calls no seller, and may be waiting for the very call that fills the lane.
        Err(Shed::SellerBusy | Shed::OutOfMemory) if admission.store.has_request(&request.key()).await? => {
            Ok(admission.gate.reenter(None))
        }
        entered => Ok(entered?),
    }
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
    stage: Stage,
) -> Result<Request> {
    let request_id = required("request_id", &call.request_id)?;
    let (seller, tool) = (required("seller", &call.seller)?, required("tool", &call.tool)?);
    let (terms, grant, holder) = match (&call.terms, call.grants.as_slice()) {
        (Some(terms), []) => {
            // Terms carry constraints, and only an issuer may set one.
            caller.require(&[Role::Backend])?;
            (terms::read(terms, call.must_prepay)?, None, None)
        }
        (None, tokens @ [_, ..]) => {
            let (terms, grant, holder) = grants::select(admission, tokens, (&tenant, &seller, &tool)).await?;
            (terms, Some(grant), holder)
        }
        _ => return Err(Problem::invalid("terms", "or `grants` must be given, and not both").into()),
    };
    if !call.reference.is_empty() {
        // A holder could otherwise file its call under any of the backend's orders.
        caller.require(&[Role::Backend])?;
    }
    let request = Request {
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
        reference: optional("reference", &call.reference)?,
    };
    if let Some((grant, holder)) = request.grant.as_ref().zip(holder) {
        let signed = Call {
            arguments_sha256: request.arguments,
            grant_id: grant.id,
            max_price: request.max_price,
            must_prepay: request.must_prepay,
            request_id: &request.request_id,
            tool: &request.tool,
        };
        let intent =
            if let Stage::Preflight(_) = stage { Intent::Preflight(signed) } else { Intent::Invoke(signed) };
        grants::check_proof(&intent, &call.holder_proof, [holder.key])?;
    }
    Ok(request)
}
