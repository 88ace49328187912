//! Admission's records as the API shows them. No output passes through here.

use quittance_formats::{BountyId, Digest, FeeRate, OperationId, json::Canonical, receipt::Decision};
use quittance_proto::{
    admission::v1::{self as pb, OperationState, transform::Edit},
    common::v1::Rail,
    convert,
};
use quittance_runtime::access::Caller;

use crate::{
    domain::{
        Approval, Budget, Caps, Conclusion, DisputeRead, Form, GrantUse, Money, Protocol, Revocation, Seller,
        Setback, Transform,
    },
    store::{Listed, Stored},
};

pub fn operation(Stored { operation, receipt }: Stored) -> pb::Operation {
    let request = &operation.request;
    let change = |(state, at)| pb::StateChange {
        state: OperationState::from(state).into(),
        time: Some(convert::timestamp(at)),
    };
    let dispute_read = |read: &DisputeRead| pb::DisputeRead {
        user: (&read.user).into(),
        reason: read.reason.clone(),
        time: Some(convert::timestamp(read.at)),
    };
    let approval = |approval: &Approval| pb::Approval {
        user: (&approval.user).into(),
        approved: approval.is_granted,
        time: Some(convert::timestamp(approval.at)),
    };
    let caps = |(id, caps): (Digest, Caps)| pb::GrantCaps {
        grant_id: id.to_string(),
        max_invocations: caps.invocations.into(),
        max_total: caps.total.units(),
    };
    let refunded = operation.ending().map_or_default(|(_, money)| money.refunded());
    let refund = operation.refund().map(|refund| pb::RefundDetails {
        original_operation_id: refund.original.to_string(),
        funding_account: (&refund.funder).into(),
        refunded: refunded.amount.units(),
        fee_returned: refunded.fee.units(),
    });
    let bounty = operation.bounty().map(|bounty| pb::BountyDetails {
        bounty_id: BountyId::to_string(&operation.id.derive()),
        problem_revision_id: bounty.offer.revision.to_string(),
        deadline: Some(convert::timestamp(bounty.deadline)),
        opened: bounty.is_announced,
        submission_id: bounty.winner.as_ref().map_or_default(|winner| winner.submission.to_string()),
    });
    let fee = operation.fee_rate().unwrap_or_default();
    let deferral = operation.deliver_by().map(|deadline| pb::Deferral {
        deadline: Some(convert::timestamp(deadline)),
        waiting: operation.awaits_delivery(),
        deliver_time: operation.handover().map(|first| convert::timestamp(first.at)),
    });
    pb::Operation {
        operation_id: operation.id.to_string(),
        request_id: (&request.request_id).into(),
        state: OperationState::from(operation.state()).into(),
        payer: (&request.terms.payer).into(),
        payee: operation.payee().into(),
        seller: (&request.seller).into(),
        tool: (&request.tool).into(),
        price: request.terms.price.units(),
        currency: operation.currency().into(),
        rail: Rail::from(request.terms.rail).into(),
        requested_by: (&request.requested_by).into(),
        history: operation.history().map(change).collect(),
        ending: operation.ending().map(|(conclusion, money)| ending(conclusion, money, fee, receipt)),
        setback: operation.setback.as_ref().map(|it| setback(operation.id, it)),
        dispute_reads: operation.dispute_reads.iter().map(dispute_read).collect(),
        arguments_sha256: request.arguments.to_string(),
        grants: request.grant.iter().flat_map(GrantUse::links).map(caps).collect(),
        approval: operation.approval.as_ref().map(approval),
        expire_time: operation.waits_until().map(convert::timestamp),
        refund,
        bounty,
        deferral,
        pending_run_id: operation.pending_run().map_or_default(|run| run.to_string()),
        run_revoked: operation.is_run_revoked,
        reference: request.reference.as_ref().map_or_default(String::from),
        create_time: Some(convert::timestamp(operation.id.generated_at())),
    }
}

/// Keeps from a seller what is between the buyer and the marketplace, and is not in the receipt.
pub fn shown_to(caller: &Caller, mut operation: pb::Operation) -> pb::Operation {
    if caller.seller().is_some() {
        operation.reference.clear();
        operation.grants.clear();
        operation.dispute_reads.clear();
        (operation.approval, operation.setback) = (None, None);
    }
    operation
}

pub fn listed(Listed { id, stored }: Listed) -> pb::Operation {
    let damaged = |_| pb::Operation {
        operation_id: id.to_string(),
        setback: Some(pb::Setback {
            reason: "its stored record is damaged".into(),
            failures: 1,
            stuck: true,
            remedy: "restore its row from a backup, then run `quittance audit`; its hold expires by itself"
                .into(),
        }),
        ..Default::default()
    };
    stored.map_or_else(damaged, operation)
}

fn ending(conclusion: &Conclusion, money: Money, fee: FeeRate, receipt: Option<Canonical>) -> pb::Ending {
    let (decision, guard, reason) = match conclusion.outcome.decision() {
        Decision::Allow => (pb::Decision::Allow, String::new(), String::new()),
        Decision::Deny { guard, reason } => (pb::Decision::Deny, guard, reason),
        Decision::Incomplete { reason } => (pb::Decision::Incomplete, String::new(), reason),
    };
    pb::Ending {
        decision: decision.into(),
        guard,
        reason,
        charged: money.charged().units(),
        fee: fee.split(money.charged()).fee.units(),
        run_id: conclusion.run.map_or_default(|run| run.to_string()),
        receipt: receipt.map_or_default(|receipt| receipt.to_string()),
        streamed: conclusion.delivery.is_some_and(|delivery| delivery.form == Form::Stream),
    }
}

fn setback(id: OperationId, setback: &Setback) -> pb::Setback {
    let remedy = match (setback.is_stuck, setback.is_contradiction) {
        (false, _) => String::new(),
        (true, false) => format!(
            "mend the cause, and it goes on by itself, or at once with `quittance operation retry {id}`"
        ),
        (true, true) => {
            format!("run `quittance audit` to see what disagrees, then `quittance operation resolve {id}`")
        }
    };
    let failures = setback.failures.try_into().unwrap_or(i32::MAX);
    pb::Setback { reason: setback.cause.clone(), failures, stuck: setback.is_stuck, remedy }
}

pub fn seller(seller: &Seller) -> pb::Seller {
    let transform = |transform: &Transform| pb::Transform {
        edit: Some(match transform {
            Transform::Remove(pointer) => Edit::Remove(pointer.to_string()),
            Transform::Redact(pointer) => Edit::Redact(pointer.to_string()),
        }),
    };
    let (protocol, mcp) = match seller.protocol {
        Protocol::Http => (pb::Protocol::Http, None),
        Protocol::Grpc => (pb::Protocol::Grpc, None),
        Protocol::Mcp(mcp) => (pb::Protocol::Mcp, Some(mcp)),
    };
    let credentials = seller.credentials.as_ref();
    pb::Seller {
        seller_id: (&seller.id).into(),
        url: seller.url.to_string(),
        protocol: protocol.into(),
        payee: (&seller.payee).into(),
        currency: (&seller.currency).into(),
        timeout: Some(convert::duration(seller.timeout)),
        delivery_window: seller.delivery_window.map(convert::duration),
        idempotent: seller.idempotent,
        transforms: seller.transforms.iter().map(transform).collect(),
        max_concurrency: seller.max_concurrency.try_into().unwrap_or(i32::MAX),
        listing_key: seller.listing_key.map_or_default(|key| key.to_string()),
        fee: seller.fee.if_any().map(Into::into),
        paused: seller.is_paused,
        mcp_version: mcp.and_then(|mcp| mcp.version).map_or("", Into::into).into(),
        mcp_text_is_json: mcp.is_some_and(|mcp| mcp.text_is_json),
        headers: Default::default(),
        ca_certificates: String::new(),
        signing_secrets: Vec::new(),
        header_names: credentials.map_or_default(|label| label.header_names.clone()),
        has_ca_certificates: credentials.is_some_and(|label| label.has_authorities),
        signed: credentials.is_some_and(|label| label.signs),
    }
}

pub fn usage(budget: &Budget) -> pb::GrantUsage {
    let revocation = |revocation: &Revocation| pb::Revocation {
        user: (&revocation.by).into(),
        time: Some(convert::timestamp(revocation.at)),
        invocations: revocation.invocations.into(),
    };
    pb::GrantUsage {
        grant_id: budget.grant.to_string(),
        invocations: budget.invocations.into(),
        total: budget.total.units(),
        revocation: budget.revocation.as_ref().map(revocation),
    }
}
