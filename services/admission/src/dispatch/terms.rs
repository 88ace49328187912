//! What a seller is told about a call, besides its arguments.

use quittance_formats::{Amount, Currency, OperationId, ToolName, constraint::Constraint};
use serde::Serialize;

use super::Attempt;

#[derive(Serialize)]
pub(super) struct Terms<'a> {
    attempt_id: OperationId,
    tool: &'a ToolName,
    amount_held: Amount,
    currency: &'a Currency,
    deadline: String,
    constraints: Vec<&'a Constraint>,
    max_output_bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    delivery_token: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deliver_by: Option<String>,
}

impl Attempt<'_> {
    pub(super) fn terms(&self, max_output_bytes: usize) -> Terms<'_> {
        let delivery = self.operation.delivery_terms();
        Terms {
            attempt_id: self.operation.id,
            tool: &self.operation.request.tool,
            amount_held: self.operation.request.terms.price,
            currency: self.operation.currency(),
            deadline: self.deadline.to_string(),
            constraints: self.output_constraints(),
            max_output_bytes,
            delivery_token: delivery.map(|(token, _)| token.to_string()),
            deliver_by: delivery.map(|(_, deadline)| deadline.to_string()),
        }
    }

    /// What the output is checked against. The other constraints are between the buyer and its issuer.
    pub(super) fn output_constraints(&self) -> Vec<&Constraint> {
        let constraints = self.operation.request.terms.constraints.iter();
        constraints
            .filter(|it| matches!(it, Constraint::OutputDigestSha256(_) | Constraint::RequireVerifiedRun(_)))
            .collect()
    }
}
