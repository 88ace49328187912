//! The delivery contract beyond one digest: delegation, approvals, preflight, findings and refunds.

mod approvals;
mod audit;
mod commands;
mod delegation;
mod findings;
mod preflight;
mod refunds;
mod specifications;
mod states;
mod wire;

use quittance_formats::{
    Hex,
    grant::{Call, Chain, Grant, Holder, Intent},
    keys::Sign,
};
use quittance_proto::admission::v1::{
    CancelOperationRequest, DecideApprovalRequest, Decision, GetGrantRequest, GetGrantResponse,
    InvokeRequest, IssueGrantRequest, Operation, OperationState, PreflightRequest, PreflightResponse,
    RefundRequest, RevokeGrantRequest, get_grant_request, revoke_grant_request,
};
use quittance_signer::keyring::SigningKey;
use tonic::Status;

use crate::harness::{Client, Order, Purchase, digest_of};

const APPROVER: &str = "usr_approver001";

fn key(number: u8) -> SigningKey {
    SigningKey::from_seed(Hex([number; 32])).unwrap()
}

/// A grant, in the hands of the holder whose key has this number.
#[derive(Clone)]
struct Held {
    token: String,
    holder: u8,
}

impl Held {
    fn grant(&self) -> Grant {
        Chain::decode(&self.token).unwrap().leaf().clone()
    }

    /// Signs a child for the holder `to`, whatever `change` makes of it.
    fn delegate(&self, to: u8, change: impl FnOnce(&mut Grant)) -> Self {
        let parent = self.grant();
        let holder = Holder { key: key(to).public_key(), max_depth: parent.holder.unwrap().max_depth - 1 };
        let mut child = Grant { holder: Some(holder), parent: Some(parent.id()), ..parent };
        change(&mut child);
        Self { token: format!("{}~{}", self.token, child.sign(&key(self.holder))), holder: to }
    }

    fn order(&self, request_id: impl ToString) -> Order {
        self.sign(Order::new(request_id), false)
    }

    fn sign(&self, order: Order, is_preflight: bool) -> Order {
        let InvokeRequest { request_id, tool, arguments, .. } = &order.0;
        let call = Call {
            arguments_sha256: digest_of(if arguments.is_empty() { "{}" } else { arguments }),
            grant_id: self.grant().id(),
            max_price: None,
            must_prepay: false,
            request_id: &request_id.parse().unwrap(),
            tool: &tool.parse().unwrap(),
        };
        let intent = if is_preflight { Intent::Preflight(call) } else { Intent::Invoke(call) };
        let proof = intent.sign(&key(self.holder)).to_string();
        order.under(&[&self.token]).with(|request| request.holder_proof = proof)
    }
}

/// A call of 100 that needs an approval.
pub fn costly(request_id: &str) -> Order {
    Order::new(request_id).constraint("require_approval_above", r#"{"threshold_units":99}"#)
}

pub fn refund_of(call: &Purchase, request_id: impl ToString, amount: Option<i64>) -> RefundRequest {
    RefundRequest {
        request_id: request_id.to_string(),
        operation_id: call.id().into(),
        amount,
        ..Default::default()
    }
}

#[track_caller]
fn assert_refused(operation: &Operation, guard: &str, cause: &str) {
    let ending = operation.ending.as_ref().unwrap_or_else(|| panic!("it has not ended: {operation:#?}"));
    let found = (operation.state(), ending.guard.as_str(), ending.charged);
    assert_eq!(found, (OperationState::CompensatedBeforeDispatch, guard, 0), "{}", ending.reason);
    assert!(ending.reason.contains(cause), "{}", ending.reason);
}

impl Client {
    /// Issues a grant to the holder 1, who may hand it on four times over.
    async fn issue_held(&self, request: IssueGrantRequest) -> Held {
        let holder_key = key(1).public_key().to_string();
        Held { token: self.issue(IssueGrantRequest { holder_key, max_depth: 4, ..request }).await, holder: 1 }
    }

    async fn usage(&self, token: &str) -> GetGrantResponse {
        let grant = Some(get_grant_request::Grant::Token(token.into()));
        self.admission().get_grant(GetGrantRequest { grant }).await.unwrap().into_inner()
    }

    /// The invocations and the money that are left.
    async fn left(&self, token: &str) -> (i64, i64) {
        let usage = self.usage(token).await;
        (usage.invocations_left(), usage.total_left())
    }

    async fn revoke_grant(&self, token: &str) {
        let grant = Some(revoke_grant_request::Grant::Token(token.into()));
        self.admission().revoke_grant(RevokeGrantRequest { grant, ..Default::default() }).await.unwrap();
    }

    async fn decide(&self, id: &str, decision: Decision) -> Result<Operation, Status> {
        let request = DecideApprovalRequest {
            operation_id: id.into(),
            decision: decision.into(),
            ..Default::default()
        };
        Ok(self.admission().decide_approval(request).await?.into_inner().operation.unwrap())
    }

    pub async fn approve(&self, id: &str) -> Operation {
        self.acting_for(APPROVER).decide(id, Decision::Allow).await.unwrap()
    }

    async fn cancel(&self, id: &str) -> Result<Operation, Status> {
        let request = CancelOperationRequest { operation_id: id.into() };
        Ok(self.admission().cancel_operation(request).await?.into_inner().operation.unwrap())
    }

    async fn preflight(&self, order: Order) -> Result<PreflightResponse, Status> {
        Ok(self.admission().preflight(PreflightRequest { call: Some(order.0) }).await?.into_inner())
    }

    pub async fn refund(&self, request: RefundRequest) -> Result<Purchase, Status> {
        let operation = self.admission().refund(request).await?.into_inner().operation.unwrap();
        Ok(Purchase { operation, output: None, output_deleted: false })
    }
}
