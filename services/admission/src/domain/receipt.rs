//! Writes an operation's receipt, ready for the signer.

use quittance_formats::{
    Digest, OperationId, RunId, Timestamp,
    json::Canonical,
    receipt::{
        Action, BoundaryClass, Comparison, Decision, DeliveryContract, DeliveryContractSchema, Financial,
        Metadata, Particulars, Receipt, ReceiptKind, RedactionMode, Settlement, SettlementStatus, ToolOrigin,
        TrustLevel,
    },
};
use serde::Serialize;

use super::{Conclusion, Delivery, Denial, Form, Money, Operation, Outcome, Seller, Terms};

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
        seller: &'a Seller,
        terms: &'a Terms,
    }
    let (request, seller) = (&operation.request, &operation.seller);
    let stored = conclusion.delivery.filter(|delivery| delivery.form != Form::Unusable);
    Receipt {
        action: Action::new(request.arguments),
        boundary_class: BoundaryClass::Prevent,
        capability_id: request
            .grant
            .as_ref()
            .map_or_else(|| operation.id.to_string(), |grant| grant.id.to_string()),
        content_hash: conclusion.delivery.map_or_else(Digest::of_null, |delivery| delivery.digest),
        decision: conclusion.outcome.decision(),
        kernel_key: None,
        metadata: Metadata {
            delivery_contract: request.expected_digest().zip(conclusion.delivery).map(delivery_contract),
            financial: financial(operation, &conclusion.outcome, money),
            quittance: Particulars {
                invocations_spent: operation.was_dispatched().into(),
                operation_id: operation.id,
                output_bytes: stored.map(|delivery| delivery.size as u64),
                payee: seller.payee.clone(),
                payer: request.terms.payer.clone(),
                post_guard_decision_digest: conclusion.decision_digest,
                price: request.terms.price,
                rail: request.terms.rail,
                request_id: request.request_id.clone(),
                requested_by: request.requested_by.clone(),
                run_id: conclusion.run,
                settlement: settlement(&conclusion.outcome, money),
                state: conclusion.outcome.terminal_state(operation.was_dispatched()),
            },
        },
        policy_hash: Canonical::of(&Frozen { seller, terms: &request.terms }).digest(),
        receipt_kind: ReceiptKind::MediatedDecision,
        redaction_mode: RedactionMode::None,
        tenant_id: request.tenant.clone(),
        timestamp: now.seconds(),
        tool_name: request.tool.clone(),
        tool_origin: ToolOrigin::CallerExecuted,
        tool_server: seller.id.clone(),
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

fn financial(operation: &Operation, outcome: &Outcome, money: Money) -> Financial {
    let (request, grant) = (&operation.request, operation.request.grant.as_ref());
    Financial {
        attempted_cost: matches!(outcome.decision(), Decision::Deny { .. }).then_some(request.terms.price),
        budget_remaining: operation.budget_before.saturating_sub(money.charged()),
        budget_total: grant.map_or(request.terms.price, |grant| grant.caps.total),
        cost_charged: money.charged(),
        currency: operation.currency().clone(),
        delegation_depth: 0,
        grant_index: grant.map_or(0, |grant| grant.index),
        payment_reference: (money != Money::Untouched).then_some(operation.id),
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
        (Money::Expired, _) => Settlement::Expired,
        (Money::Released, Outcome::Denied(Denial::DigestMismatch | Denial::StreamUnderDigest)) => {
            Settlement::ContractualZeroCharge
        }
        (Money::Released, _) => Settlement::Released,
    }
}
