//! `Refund`.

use std::sync::Arc;

use quittance_formats::{Amount, OperationId, receipt::Seal};
use quittance_proto::admission::v1::{RefundRequest, RefundResponse};
use quittance_runtime::{
    access::{Caller, Role},
    db::DbError,
    problem::{Problem, checked, optional, required},
};

use super::{Result, error::Error, operations, present, steer::start};
use crate::{
    Admission,
    domain::{AdmitRefund, Command, Refund},
    store::Stored,
};

pub async fn refund(
    admission: &Arc<Admission>,
    caller: Caller,
    request: RefundRequest,
) -> Result<RefundResponse> {
    let deadline = operations::deadline(request.wait)?;
    let admit = read(admission, &caller, &request).await?;
    let stored = start(admission, Command::AdmitRefund(admit)).await?;
    let stored = admission.waiting.wait(&admission.store, stored, deadline, Stored::has_ended).await?;
    Ok(RefundResponse { operation: Some(present::operation(stored)) })
}

async fn read(admission: &Admission, caller: &Caller, request: &RefundRequest) -> Result<AdmitRefund> {
    let request_id = required("request_id", &request.request_id)?;
    let amount: Option<Amount> = request.amount.map(|amount| checked("amount", amount)).transpose()?;
    if amount.is_some_and(Amount::is_zero) {
        return Err(Problem::invalid("amount", "must be more than zero").into());
    }
    let funder = optional("funding_account", &request.funding_account)?;
    if funder.is_some() {
        caller.require(&[Role::Operator])?;
    }
    let Stored { operation, receipt } = operations::find(admission, caller, &request.operation_id).await?;
    if funder.as_ref().is_some_and(|it| *it == operation.request.terms.payer && it != operation.payee()) {
        return Err(Problem::invalid("funding_account", "must not be the payer, who gets the refund").into());
    }
    let seal = Seal::of(&receipt.ok_or(Error::StillOpen)?).map_err(DbError::rejected)?;
    let refund = Refund::of(&operation, seal.id, amount, funder);
    let mut asked =
        refund.request(&operation.request, request_id, caller.user(), caller.limited_to().is_some());
    asked.reference = optional("reference", &request.reference)?.or(asked.reference);
    Ok(AdmitRefund {
        id: OperationId::generate(),
        request: asked.into(),
        refund: refund.into(),
        lease: admission.settings.lease,
    })
}
