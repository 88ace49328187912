//! Writes an operation's receipt, ready for the signer.

use quittance_formats::{
    Digest, OperationId, RunId, Timestamp,
    finding::{PurchaseMarker, RecoveryMarker},
    json::Canonical,
    receipt::{
        self, Action, BoundaryClass, Comparison, Decision, DeliveryContract, DeliveryContractSchema,
        Financial, FindingDelivery, FindingDeliverySchema, FindingRecovery, FindingRecoverySchema,
        MediaTypeCheck, Metadata, Particulars, Receipt, ReceiptKind, RedactionMode, Settlement,
        SettlementStatus, ToolOrigin, TransformProfile, TrustLevel,
    },
};
use serde::Serialize;

use super::{Conclusion, Delivery, Denial, Form, Money, Operation, Outcome, Purchase, Refund, Seller, Terms};

/// The `post_guard_decision_digest`. A reader can compute it again from the receipt.
pub(super) fn decision_digest(
    id: OperationId,
    outcome: &Outcome,
    content: Digest,
    run: Option<RunId>,
) -> Digest {
    #[derive(Serialize)]
    struct Verdict {
        content_hash: Digest,
        decision: Decision,
        operation_id: OperationId,
        run_id: Option<RunId>,
    }
    let decision = outcome.decision();
    Canonical::of(&Verdict { content_hash: content, decision, operation_id: id, run_id: run }).digest()
}

pub(super) fn draft(operation: &Operation, conclusion: &Conclusion, money: Money, now: Timestamp) -> Receipt {
    #[derive(Serialize)]
    struct Frozen<'a> {
        seller: Option<&'a Seller>,
        terms: &'a Terms,
    }
    let (request, seller) = (&operation.request, operation.seller().map(AsRef::as_ref));
    let contract = request.expected_digest().zip(conclusion.delivery).map(delivery_contract);
    let comparison = contract.as_ref().map(|contract| contract.result);
    let stored = conclusion.delivery.filter(|delivery| delivery.form != Form::Unusable);
    Receipt {
        action: Action::new(request.arguments),
        boundary_class: BoundaryClass::Prevent,
        capability_id: operation.capability_id(),
        content_hash: conclusion.delivery.map_or_else(Digest::of_null, |delivery| delivery.digest),
        decision: conclusion.outcome.decision(),
        kernel_key: None,
        metadata: Metadata {
            delivery_contract: contract,
            financial: financial(operation, &conclusion.outcome, money),
            finding_delivery: request.purchase().zip(comparison).map(|it| finding_delivery(operation, it)),
            finding_recovery: comparison.and(request.recovery()).map(finding_recovery),
            quittance: Particulars {
                approved_by: operation.approval.as_ref().filter(|it| it.is_granted).map(|it| it.user.clone()),
                bounty: operation.bounty().map(|bounty| receipt::Bounty {
                    bounty_id: operation.id.derive(),
                    submission_id: bounty.winner.as_ref().map(|winner| winner.submission),
                }),
                delegated_from: request
                    .grant
                    .iter()
                    .flat_map(|it| &it.ancestors)
                    .map(|(id, _)| *id)
                    .collect(),
                fee: operation.fee_rate().map(|rate| receipt::Fee {
                    amount: rate.split(money.charged()).fee,
                    basis_points: rate.basis_points,
                    fixed: rate.fixed,
                }),
                invocations_spent: operation.was_dispatched().into(),
                operation_id: operation.id,
                output_bytes: stored.map(|delivery| delivery.size as u64),
                payee: operation.payee().clone(),
                payer: request.terms.payer.clone(),
                post_guard_decision_digest: conclusion.decision_digest,
                price: request.terms.price,
                rail: request.terms.rail,
                refund: operation.refund().map(|it| refund(it, money)),
                request_id: request.request_id.clone(),
                requested_by: request.requested_by.clone(),
                run_id: conclusion.run,
                settlement: settlement(&conclusion.outcome, money),
                state: conclusion.outcome.terminal_state(operation.was_dispatched()),
                verification: request.verified_run().copied(),
            },
        },
        policy_hash: Canonical::of(&Frozen { seller, terms: &request.terms }).digest(),
        receipt_kind: ReceiptKind::MediatedDecision,
        redaction_mode: RedactionMode::None,
        tenant_id: request.tenant.clone(),
        timestamp: now.seconds(),
        tool_name: request.tool.clone(),
        tool_origin: ToolOrigin::CallerExecuted,
        tool_server: request.seller.clone(),
        trust_level: TrustLevel::Mediated,
    }
}

fn delivery_contract((expected, delivery): (Digest, Delivery)) -> DeliveryContract {
    DeliveryContract {
        expected_digest: expected,
        observed_digest: delivery.digest,
        result: if delivery.meets(expected) { Comparison::Matched } else { Comparison::Mismatched },
        schema: DeliveryContractSchema::V1,
    }
}

/// Admission held the marker against the listing, so its ids are the listing's own.
fn finding_delivery(
    operation: &Operation,
    (marker, digest_check): (&PurchaseMarker, Comparison),
) -> Box<FindingDelivery> {
    Box::new(FindingDelivery {
        accepted_bid_envelope_sha256: Canonical::of(&operation.request.terms).digest(),
        authoritative_payment_operation_id: operation.id,
        digest_check,
        finding_id: marker.finding_id,
        listing_id: marker.listing_id,
        media_type_check: MediaTypeCheck::NotEvaluated,
        purchase_intent_id: Purchase::key_of(operation.id),
        reservation_id: operation.id,
        schema: FindingDeliverySchema::V1,
        settlement_mode: marker.settlement.mode,
        transform_profile: TransformProfile::Identity,
        venue_admission_envelope_sha256: marker.listing_id,
    })
}

fn finding_recovery(marker: &RecoveryMarker) -> Box<FindingRecovery> {
    Box::new(FindingRecovery {
        finding_id: marker.finding_id,
        original_capability_id: marker.original_capability_id.clone(),
        original_delivery_receipt_id: marker.original_delivery_receipt_id,
        purchase_key: marker.purchase_key,
        recovery_id: marker.recovery_id,
        schema: FindingRecoverySchema::V1,
    })
}

fn refund(refund: &Refund, money: Money) -> Box<receipt::Refund> {
    Box::new(receipt::Refund {
        amount: money.refunded().amount,
        fee_returned: Some(money.refunded().fee).filter(|fee| !fee.is_zero()),
        funded_by: refund.funder.clone(),
        original_operation_id: refund.original,
        original_receipt_id: refund.original_receipt,
    })
}

fn financial(operation: &Operation, outcome: &Outcome, money: Money) -> Financial {
    let (request, grant) = (&operation.request, operation.request.grant.as_ref());
    let hold = operation.refund().map_or(operation.id, |refund| refund.original);
    let is_denied_call = operation.refund().is_none() && matches!(outcome.decision(), Decision::Deny { .. });
    Financial {
        attempted_cost: is_denied_call.then_some(request.terms.price),
        budget_remaining: operation.budget_before.saturating_sub(money.charged()),
        budget_total: grant.map_or(request.terms.price, |grant| grant.caps.total),
        cost_charged: money.charged(),
        currency: operation.currency().clone(),
        delegation_depth: grant.map_or(0, |grant| grant.ancestors.len().try_into().unwrap_or(u32::MAX)),
        grant_index: grant.map_or(0, |grant| grant.index),
        payment_reference: (money != Money::Untouched).then_some(hold),
        root_budget_holder: grant
            .map_or_else(|| request.requested_by.to_string(), |it| it.issuer_key.to_string()),
        settlement_status: match (money, outcome) {
            (Money::Untouched, _) => SettlementStatus::NotApplicable,
            (_, Outcome::Denied(Denial::HoldExpired)) => SettlementStatus::Failed,
            _ => SettlementStatus::Settled,
        },
    }
}

fn settlement(outcome: &Outcome, money: Money) -> Settlement {
    match (money, outcome) {
        (Money::Untouched, _) => Settlement::None,
        (Money::Captured(_), _) => Settlement::Captured,
        (Money::Prepaid(_), _) => Settlement::Prepaid,
        (Money::Refunded(_), _) => Settlement::Refunded,
        (Money::Expired, _) => Settlement::Expired,
        (
            Money::Released,
            Outcome::Denied(
                Denial::DigestMismatch
                | Denial::StreamUnderDigest
                | Denial::Refuted
                | Denial::ScoreTooLow
                | Denial::StreamUnderVerifier,
            ),
        ) => Settlement::ContractualZeroCharge,
        (Money::Released, _) => Settlement::Released,
    }
}
