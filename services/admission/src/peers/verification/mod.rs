//! Checks of deliveries, and what admission needs to know of problems.

mod sales;

use std::time::Duration;

use moka::sync::Cache;
use quittance_formats::{Digest, RevisionId, RunId, Tenant, json::Canonical};
use quittance_proto::{
    convert,
    verification::v1::{
        self as pb, CheckItem, CheckRequest, CheckResult, check_result,
        verification_service_client::VerificationServiceClient,
    },
};
use quittance_runtime::{
    batch::Batcher,
    client::{BatchedRpc, Calls, Connection, batched},
};
pub use sales::Revoked;
use tonic::{Code, Status};

use super::{PeerError, Service};
use crate::domain::{Event, Operation, Outline, RunResult, Scale, Verdict};

const VERIFICATION: Service = Service("verification");
const CACHED_OUTLINES: u64 = 16_384;

type Client = VerificationServiceClient<Connection>;

pub struct Verification {
    client: Client,
    digests: Batcher<Calls<Check>>,
    /// A queue of their own, so that no digest waits for a schema.
    revisions: Batcher<Calls<Check>>,
    outlines: Cache<(Tenant, RevisionId), Outline>,
}

impl Verification {
    pub(super) fn new(connection: Connection) -> Self {
        let client = Client::new(connection);
        let queue = || batched(Check(client.clone()));
        Self { digests: queue(), revisions: queue(), outlines: Cache::new(CACHED_OUTLINES), client }
    }

    pub async fn check(
        &self,
        operation: &Operation,
        output: Canonical,
        expected: Digest,
        trace: &str,
    ) -> Result<Event, PeerError> {
        let item =
            CheckItem { expected_digest: expected.to_string(), ..item(operation, Some(output), trace) };
        read(self.digests.submit(item).await)
    }

    /// With no `output`, it only asks how a run stands.
    pub async fn verify(
        &self,
        operation: &Operation,
        output: Option<Canonical>,
        (revision, retries): (RevisionId, u8),
        trace: &str,
    ) -> Result<Event, PeerError> {
        let (problem_revision_id, retries) = (revision.to_string(), retries.into());
        read(
            self.revisions
                .submit(CheckItem { problem_revision_id, retries, ..item(operation, output, trace) })
                .await,
        )
    }

    /// Returns when the run has finished, or after `wait`.
    pub async fn await_run(&self, tenant: &Tenant, run: RunId, wait: Duration) -> Result<(), PeerError> {
        let message = pb::GetRunRequest { run_id: run.to_string(), wait: Some(convert::duration(wait)) };
        VERIFICATION
            .ask(tenant, message, |it| async { self.client.clone().get_run(it).await })
            .await
            .map(drop)
    }

    /// Nothing, if there is no such revision.
    pub async fn outline(&self, tenant: &Tenant, revision: RevisionId) -> Result<Option<Outline>, PeerError> {
        let key = (tenant.clone(), revision);
        if let Some(known) = self.outlines.get(&key) {
            return Ok(Some(known));
        }
        let message = pb::OutlineProblemRequest { problem_revision_id: revision.to_string() };
        let outline = match VERIFICATION
            .ask(tenant, message, |it| async { self.client.clone().outline_problem(it).await })
            .await
        {
            Err(PeerError::Unanswered { status, .. }) if status.code() == Code::NotFound => return Ok(None),
            answer => read_outline(answer?).ok_or(VERIFICATION.unreadable())?,
        };
        self.outlines.insert(key, outline);
        Ok(Some(outline))
    }
}

fn item(operation: &Operation, output: Option<Canonical>, trace: &str) -> CheckItem {
    let issuer = operation.request.grant.as_ref().and_then(|grant| grant.issued_by.as_ref());
    CheckItem {
        tenant: (&operation.request.tenant).into(),
        traceparent: trace.into(),
        operation_id: operation.id.to_string(),
        output: output.map_or_default(Canonical::into_bytes),
        requested_by: (&operation.request.requested_by).into(),
        issued_by: issuer.map_or_default(Into::into),
        ..CheckItem::default()
    }
}

fn read(answer: Result<CheckResult, Status>) -> Result<Event, PeerError> {
    let event = match answer.map_err(|status| VERIFICATION.unanswered(status))?.result {
        Some(check_result::Result::Verdict(verdict)) => read_verdict(&verdict).map(Event::Checked),
        Some(check_result::Result::PendingRunId(_)) => Some(Event::Pending),
        Some(check_result::Result::Error(error)) => return Err(VERIFICATION.refused(error)),
        None => None,
    };
    event.ok_or(VERIFICATION.unreadable())
}

fn read_verdict(verdict: &pb::Verdict) -> Option<Verdict> {
    let result = match verdict.result() {
        pb::RunResult::Unspecified => return None,
        pb::RunResult::Verified => RunResult::Verified,
        pb::RunResult::Refuted => RunResult::Refuted,
        pb::RunResult::Inconclusive => RunResult::Inconclusive,
        pb::RunResult::Error => RunResult::Error,
    };
    Some(Verdict {
        run: verdict.run_id.parse().ok()?,
        result,
        observed: verdict.observed_digest.parse().ok()?,
        score: verdict.score.map(TryInto::try_into).transpose().ok()?,
    })
}

fn read_outline(outline: pb::OutlineProblemResponse) -> Option<Outline> {
    let scale = match outline.scale {
        Some(pb::Scale { min, max, higher_is_better, .. }) => {
            Some(Scale { min: min.try_into().ok()?, max: max.try_into().ok()?, higher_is_better })
        }
        None => None,
    };
    Some(Outline {
        longest_run: outline.longest_run?.try_into().ok()?,
        takes_one_file: outline.takes_one_file,
        scale,
        score_release_at: outline.score_release_at.map(convert::read_timestamp),
        withholds_unpaid: outline.withholds_unpaid,
    })
}

struct Check(Client);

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
