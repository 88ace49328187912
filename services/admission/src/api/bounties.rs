//! `OpenBounty`.

use std::{sync::Arc, time::Duration};

use quittance_formats::{Amount, OperationId};
use quittance_proto::admission::v1::{OpenBountyRequest, OpenBountyResponse};
use quittance_runtime::{
    access::Caller,
    problem::{Problem, checked, optional, required},
};

use super::{Result, error::Error, operations, present, steer::start};
use crate::{
    Admission,
    domain::{AdmitBounty, Command, Offer},
    store::Stored,
};

pub async fn open(
    admission: &Arc<Admission>,
    caller: Caller,
    request: OpenBountyRequest,
) -> Result<OpenBountyResponse> {
    admission.gate.check(&caller.tenant()?)?;
    let deadline = operations::deadline(request.wait)?;
    let stored =
        start(admission, Command::AdmitBounty(read(admission, &caller, &request).await?.into())).await?;
    let takes_entries = |stored: &Stored| {
        stored.has_ended() || stored.operation.bounty().is_some_and(|bounty| bounty.is_announced)
    };
    let stored = admission.waiting.wait(&admission.store, stored, deadline, takes_entries).await?;
    Ok(OpenBountyResponse { operation: Some(present::operation(stored)) })
}

async fn read(admission: &Admission, caller: &Caller, request: &OpenBountyRequest) -> Result<AdmitBounty> {
    let (tenant, request_id) = (caller.tenant()?, required("request_id", &request.request_id)?);
    let (revision, payer) =
        (required("problem_revision_id", &request.problem_revision_id)?, required("payer", &request.payer)?);
    let prize: Amount = checked("prize", request.prize)?;
    if prize.is_zero() {
        return Err(Problem::invalid("prize", "must be more than zero").into());
    }
    let open_for: Duration = checked("open_for", request.open_for.unwrap_or_default())?;
    if open_for.as_millis() == 0 {
        return Err(Problem::invalid("open_for", "must be at least a millisecond").into());
    }
    let currency = admission.peers.payments.currency(&tenant, &payer).await?;
    let currency = currency.ok_or_else(|| Error::PayerNotFound(payer.clone()))?;
    let offer = Offer { revision, payer, prize, currency, open_for };
    let mut asked = offer.request(tenant, request_id, caller.user(), caller.limited_to().is_some());
    asked.reference = optional("reference", &request.reference)?;
    Ok(AdmitBounty {
        id: OperationId::generate(),
        outline: admission.peers.verification.outline(&asked.tenant, revision).await?,
        request: asked.into(),
        offer,
        policy: admission.settings.policy(),
    })
}
