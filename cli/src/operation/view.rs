//! An operation as a record, in brief or in full.

use quittance_proto::admission::v1::{DisputeRead, Operation, StateChange};

use crate::{
    output::{Field, Record},
    word::Word,
};

/// What whoever made the request wants to know.
pub fn summarize(operation: &Operation, with_receipt: bool) -> anyhow::Result<Record> {
    with_ending(identify(operation), operation, with_receipt)
}

fn identify(operation: &Operation) -> Record {
    Record::default()
        .with("operation_id", operation.operation_id.as_str())
        .with("request_id", operation.request_id.as_str())
        .with_text("reference", &operation.reference)
        .with("state", operation.state().word())
        .with_some("expire_time", operation.expire_time)
        .with_text("pending_run_id", &operation.pending_run_id)
}

pub fn describe(operation: &Operation, with_receipt: bool) -> anyhow::Result<Record> {
    let approval = |is_granted| operation.approval.as_ref().filter(|it| it.approved == is_granted);
    let record = identify(operation)
        .with_some("create_time", operation.create_time)
        .with("requested_by", operation.requested_by.as_str())
        .with("payer", operation.payer.as_str())
        .with("payee", operation.payee.as_str())
        .with("seller", operation.seller.as_str())
        .with("tool", operation.tool.as_str())
        .with("rail", operation.rail().word())
        .with("price", operation.price)
        .with_some("bounty_id", operation.bounty.as_ref().map(|bounty| bounty.bounty_id.as_str()))
        .with_some("deliver_by", operation.deferral.and_then(|deferral| deferral.deadline))
        .with_some("deliver_time", operation.deferral.and_then(|deferral| deferral.deliver_time))
        .with("arguments_sha256", operation.arguments_sha256.as_str())
        .with_some("grant_id", operation.grants.last().map(|grant| grant.grant_id.as_str()))
        .with_some("approved_by", approval(true).map(|it| it.user.as_str()))
        .with_some("rejected_by", approval(false).map(|it| it.user.as_str()));
    let mut record = with_ending(record, operation, with_receipt)?;
    if let Some(setback) = &operation.setback {
        record = record
            .with("stuck", setback.stuck)
            .with("failures", setback.failures)
            .with("setback", setback.reason.as_str())
            .with_text("remedy", &setback.remedy);
    }
    let change = |change: &StateChange| {
        Record::default().with_some("time", change.time).with("state", change.state().word())
    };
    let read = |read: &DisputeRead| {
        Record::default()
            .with_some("time", read.time)
            .with("user", read.user.as_str())
            .with("reason", read.reason.as_str())
    };
    Ok(record
        .with("history", operation.history.iter().map(change).collect::<Field>())
        .with("dispute_reads", operation.dispute_reads.iter().map(read).collect::<Field>()))
}

/// Adds the currency and, once there is one, the ending.
pub fn with_ending(record: Record, operation: &Operation, with_receipt: bool) -> anyhow::Result<Record> {
    let refund = operation.refund.as_ref();
    let record = record
        .with_some("refund_of", refund.map(|refund| refund.original_operation_id.as_str()))
        .with_some("funded_by", refund.map(|refund| refund.funding_account.as_str()))
        .with_some("refunded", operation.ending.as_ref().and(refund).map(|refund| refund.refunded))
        .with_nonzero("fee_returned", refund.map_or(0, |refund| refund.fee_returned))
        .with_some("charged", operation.ending.as_ref().map(|ending| ending.charged))
        .with_nonzero("fee", operation.ending.as_ref().map_or(0, |ending| ending.fee))
        .with("currency", operation.currency.as_str());
    let Some(ending) = &operation.ending else { return Ok(record) };
    Ok(record
        .with("decision", ending.decision().word())
        .with_text("guard", &ending.guard)
        .with_text("reason", &ending.reason)
        .with_text("run_id", &ending.run_id)
        .with_some("run_revoked", operation.run_revoked.then_some(true))
        .with_some("streamed", ending.streamed.then_some(true))
        .with_some("receipt", with_receipt.then(|| Field::json(&ending.receipt)).transpose()?))
}
