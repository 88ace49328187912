//! A paid call as a test asks for it, and as it came out.

use std::time::Duration;

use quittance_formats::{Digest, Timestamp, json::Canonical};
use quittance_proto::{
    admission::v1::{
        Constraint, Ending, InvokeRequest, InvokeResponse, IssueGrantRequest, Operation, OperationState,
        Terms,
    },
    common::v1::Rail,
    convert,
};

use super::REPORT;

/// The digest of a JSON text.
pub fn digest_of(json: &str) -> Digest {
    Canonical::parse(json).unwrap().digest()
}

#[derive(Clone, Debug)]
pub struct Order(pub InvokeRequest);

impl Order {
    /// Alice buys acme's `report` for 100, on condition that it is [`REPORT`].
    pub fn new(request_id: impl ToString) -> Self {
        let terms = Terms { payer: "alice".into(), price: Some(100), ..Default::default() };
        let request = InvokeRequest {
            request_id: request_id.to_string(),
            seller: "acme".into(),
            tool: "report".into(),
            terms: Some(terms),
            ..Default::default()
        };
        Self(request).expecting(digest_of(REPORT))
    }

    /// Any change to the request.
    pub fn with(mut self, change: impl FnOnce(&mut InvokeRequest)) -> Self {
        change(&mut self.0);
        self
    }

    /// Any change to its terms.
    pub fn with_terms(self, change: impl FnOnce(&mut Terms)) -> Self {
        self.with(|request| change(request.terms.as_mut().unwrap()))
    }

    pub fn seller(self, seller: &str) -> Self {
        self.with(|request| request.seller = seller.into())
    }

    pub fn tool(self, tool: &str) -> Self {
        self.with(|request| request.tool = tool.into())
    }

    pub fn arguments(self, json: impl ToString) -> Self {
        self.with(|request| request.arguments = json.to_string())
    }

    pub fn wait(self, wait: Duration) -> Self {
        self.with(|request| request.wait = Some(convert::duration(wait)))
    }

    /// Under `tokens`, in place of inline terms.
    pub fn under(self, tokens: &[&str]) -> Self {
        let grants = tokens.iter().map(ToString::to_string).collect();
        Self(InvokeRequest { terms: None, grants, ..self.0 })
    }

    pub fn payer(self, payer: &str) -> Self {
        self.with_terms(|terms| terms.payer = payer.into())
    }

    pub fn price(self, price: i64) -> Self {
        self.with_terms(|terms| terms.price = Some(price))
    }

    pub fn rail(self, rail: Rail) -> Self {
        self.with_terms(|terms| terms.rail = rail.into())
    }

    pub fn unconstrained(self) -> Self {
        self.with_terms(|terms| terms.constraints.clear())
    }

    /// Adds a constraint.
    pub fn constraint(self, tag: &str, value: impl ToString) -> Self {
        let constraint = Constraint { r#type: tag.into(), value: value.to_string() };
        self.with_terms(|terms| terms.constraints.push(constraint))
    }

    /// With this digest as its only constraint.
    pub fn expecting(self, digest: impl ToString) -> Self {
        self.unconstrained().constraint("output_digest_sha256", digest)
    }

    /// The request for a grant of `max_invocations` such calls, good for an hour.
    pub fn grant(self, max_invocations: i32) -> IssueGrantRequest {
        let InvokeRequest { request_id, seller, tool, terms, .. } = self.0;
        let in_an_hour: Timestamp = quittance_runtime::now() + Duration::from_hours(1);
        let expire_time = Some(convert::timestamp(in_an_hour));
        IssueGrantRequest {
            request_id,
            seller,
            tools: vec![tool],
            terms,
            max_invocations,
            expire_time,
            ..Default::default()
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Purchase {
    pub operation: Operation,
    pub output: Option<String>,
    pub output_deleted: bool,
}

impl From<InvokeResponse> for Purchase {
    fn from(InvokeResponse { operation, output, output_deleted }: InvokeResponse) -> Self {
        Self { operation: operation.unwrap(), output, output_deleted }
    }
}

impl Purchase {
    pub fn id(&self) -> &str {
        &self.operation.operation_id
    }

    pub fn state(&self) -> OperationState {
        self.operation.state()
    }

    #[track_caller]
    pub fn ending(&self) -> &Ending {
        self.operation.ending.as_ref().unwrap_or_else(|| panic!("it has not ended: {:#?}", self.operation))
    }

    #[track_caller]
    pub fn receipt(&self) -> serde_json::Value {
        serde_json::from_str(&self.ending().receipt).unwrap()
    }
}
