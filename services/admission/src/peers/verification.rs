//! Checks of deliveries.

use quittance_formats::{Digest, json::Canonical};
use quittance_proto::verification::v1::{
    self as pb, CheckItem, CheckRequest, CheckResult, Verdict, check_result,
    verification_service_client::VerificationServiceClient,
};
use quittance_runtime::{
    batch::Batcher,
    client::{BatchedRpc, Calls, Connection, batched},
};
use tonic::Status;

use super::{PeerError, Service};
use crate::domain::{Event, Operation, RunResult};

const VERIFICATION: Service = Service("verification");

pub struct Verification(Batcher<Calls<Check>>);

impl Verification {
    pub(super) fn new(connection: Connection) -> Self {
        Self(batched(Check(VerificationServiceClient::new(connection))))
    }

    pub async fn check(
        &self,
        operation: &Operation,
        output: Canonical,
        expected: Digest,
        trace: &str,
    ) -> Result<Event, PeerError> {
        let item = CheckItem {
            tenant: (&operation.request.tenant).into(),
            traceparent: trace.into(),
            operation_id: operation.id.to_string(),
            expected_digest: expected.to_string(),
            output: output.into_bytes(),
            requested_by: (&operation.request.requested_by).into(),
            ..CheckItem::default()
        };
        match self.0.submit(item).await.map_err(|status| VERIFICATION.unanswered(status))?.result {
            Some(check_result::Result::Verdict(verdict)) => read(&verdict).ok_or(VERIFICATION.unreadable()),
            Some(check_result::Result::Error(error)) => Err(VERIFICATION.refused(error)),
            _ => Err(VERIFICATION.unreadable()),
        }
    }
}

fn read(verdict: &Verdict) -> Option<Event> {
    let result = match verdict.result() {
        pb::RunResult::Unspecified => return None,
        pb::RunResult::Verified => RunResult::Verified,
        pb::RunResult::Refuted => RunResult::Refuted,
        pb::RunResult::Inconclusive => RunResult::Inconclusive,
        pb::RunResult::Error => RunResult::Error,
    };
    Some(Event::Checked {
        run: verdict.run_id.parse().ok()?,
        result,
        observed: verdict.observed_digest.parse().ok()?,
    })
}

struct Check(VerificationServiceClient<Connection>);

impl BatchedRpc for Check {
    type Item = CheckItem;
    type Result = CheckResult;

    const NAME: &'static str = "admission.check";

    fn bytes(item: &CheckItem) -> usize {
        item.output.len()
    }

    async fn call(&self, items: Vec<CheckItem>) -> Result<Vec<CheckResult>, Status> {
        Ok(self.0.clone().check(CheckRequest { items }).await?.into_inner().results)
    }
}
