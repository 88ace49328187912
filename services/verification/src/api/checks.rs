//! Check: the verdict on the path of every paid call. It never waits for the sandbox pool.
//!
//! A digest, and a schema that takes little work, are settled at once in one small row. Any other
//! output becomes a submission, whose run is pending until the workers have finished it.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use quittance_formats::{Digest, OperationId, RunId, Tenant, UserId};
use quittance_proto::verification::v1::check_result::Result as Answer;
use quittance_proto::verification::v1::{
    CheckItem, CheckRequest, CheckResponse, CheckResult, RunResult, Verdict,
};
use quittance_runtime::batch::Lost;
use quittance_runtime::db::DbError;
use quittance_runtime::now;
use quittance_runtime::off_thread_if_large;
use quittance_runtime::problem::{Problem, checked, optional, required};

use crate::domain::Outcome;
use crate::domain::delivery::{Delivery, Test};
use crate::domain::problem::{Blob, Revision};
use crate::domain::run::Run;
use crate::domain::sale::{Goods, Sale};
use crate::domain::submission::{self, Attempt, Submission};
use crate::error::{Error, Result};
use crate::judge::Compiler;
use crate::metrics::TRACER;
use crate::service::Service;
use crate::store::{Checked, Offer};

/// A larger schema could take long to compile.
pub const QUICK_SCHEMA_BYTES: usize = 32 << 10;

pub async fn check(service: &Service, CheckRequest { items }: CheckRequest) -> Result<CheckResponse> {
    let _spans = TRACER.batch("Check", &items, |item| &item.traceparent);
    let bytes = items.iter().map(|item| item.output.len()).sum();
    let has_revisions = items.iter().any(|item| !item.problem_revision_id.is_empty());
    let mut questions = Vec::with_capacity(items.len());
    for item in items {
        questions.push(Question::read(service, item).await);
    }
    let (compiler, image) = (service.compiler.clone(), service.host.image);
    let examine =
        move || -> Vec<_> { questions.into_iter().map(|each| each?.examine(&compiler, image)).collect() };
    let examined = if has_revisions {
        service.quick_pool.run(examine).await?
    } else {
        off_thread_if_large(bytes, examine).await
    };

    let (mut checks, mut offers) = (Vec::with_capacity(examined.len()), Vec::new());
    let is_settled = examined.into_iter().map(|examined| {
        match examined? {
            Examined::Settled(checked) => checks.push(checked),
            Examined::Queued(offer) => {
                offers.push(*offer);
                return Ok(false);
            }
        }
        Ok(true)
    });
    let is_settled: Vec<Result<bool>> = is_settled.collect();
    let mut checked = service.store.deliveries.submit_all(checks).await.into_iter();
    let mut offered = service.store.offers.submit_all(offers).await.into_iter();

    let mut answer = |is_settled: Result<bool>| {
        if is_settled? {
            let (run, outcome, observed) = checked.next().ok_or(Lost)??;
            return Ok(verdict(run, outcome, observed, None));
        }
        let run = offered.next().ok_or(Lost)??.ok_or_else(|| Problem::missing("output"))?;
        service.announce(&run);
        Ok(standing(&run))
    };
    let results = is_settled.into_iter().map(|each| match answer(each) {
        // An item's error is for good, and this one may pass.
        Err(Error::Database(error)) if !matches!(error, DbError::Rejected(_)) => Err(error.into()),
        Err(error) => Ok(CheckResult { result: Some(Answer::Error(Problem::from(error).into())) }),
        Ok(answer) => Ok(CheckResult { result: Some(answer) }),
    });
    Ok(CheckResponse { results: results.collect::<Result<_>>()? })
}

struct Question {
    tenant: Tenant,
    operation: OperationId,
    requested_by: UserId,
    issued_by: Option<UserId>,
    output: Bytes,
    expected: Expected,
}

enum Expected {
    Digest(Digest),
    Revision { revision: Arc<Revision>, retries: u8 },
}

enum Examined {
    Settled(Checked),
    Queued(Box<Offer>),
}

impl Question {
    async fn read(service: &Service, item: CheckItem) -> Result<Self> {
        let tenant = required("tenant", &item.tenant)?;
        let expected = match optional("problem_revision_id", &item.problem_revision_id)? {
            None => Expected::Digest(required("expected_digest", &item.expected_digest)?),
            Some(id) => {
                let revision = service.store.catalog.revision(&tenant, id).await?;
                let revision = revision.ok_or_else(|| Error::not_found("problem revision", id))?;
                Expected::Revision { revision, retries: checked("retries", item.retries)? }
            }
        };
        Ok(Self {
            tenant,
            operation: required("operation_id", &item.operation_id)?,
            requested_by: required("requested_by", &item.requested_by)?,
            issued_by: optional("issued_by", &item.issued_by)?,
            output: item.output,
            expected,
        })
    }

    fn examine(self, compiler: &Compiler, runtime_image: Digest) -> Result<Examined> {
        let started = Instant::now();
        let (output, test) = match &self.expected {
            Expected::Digest(expected) => {
                let output = Blob::of(&self.output);
                (output, Test::of_digest(output, *expected))
            }
            Expected::Revision { revision, retries } => match self.apply_schema(compiler, revision, *retries)
            {
                Some(test) => (Blob::of(&self.output), Some(test)),
                None => return self.offer(revision, *retries).map(|offer| Examined::Queued(offer.into())),
            },
        };
        let duration_ms = started.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
        let Self { tenant, operation, requested_by, .. } = self;
        let delivery = Delivery { requested_by, output, test, runtime_image, duration_ms, checked_at: now() };
        Ok(Examined::Settled(Checked { tenant, run_id: operation.derive(), delivery }))
    }

    fn apply_schema(&self, compiler: &Compiler, revision: &Revision, retries: u8) -> Option<Test> {
        let is_first = retries == 0 && !self.output.is_empty();
        let schema =
            revision.bare_schema().filter(|schema| is_first && schema.len() <= QUICK_SCHEMA_BYTES)?;
        let finding = compiler.schema(self.tenant.as_str(), schema).ok()?.check_quickly(&self.output)?;
        Some(Test::Schema { revision: revision.id, is_met: finding.outcome == Outcome::Verified })
    }

    fn offer(&self, revision: &Arc<Revision>, retries: u8) -> Result<Offer> {
        let role = revision.contract.terms.requirements.sole_role();
        let role = role.ok_or_else(|| Problem::invalid("problem_revision_id", "needs more than one file"))?;
        let (operation, buyer) = (self.operation, self.requested_by.clone());
        let output = (!self.output.is_empty()).then(|| {
            let attempt = Attempt { revision_id: revision.id, user: buyer.clone(), on_behalf_of: None };
            let artifacts = [(role.name.clone(), self.output.clone())].into();
            let answer = submission::Answer { artifacts, ..Default::default() };
            let buyers = [buyer].into_iter().chain(self.issued_by.clone()).collect();
            let sale = Some(Sale { operation, buyers, goods: Goods::Delivery });
            (
                Submission { sale, ..Submission::new(operation.derive(), attempt, &answer, now()) },
                self.output.clone(),
            )
        });
        Ok(Offer {
            tenant: self.tenant.clone(),
            run_id: operation.run(retries),
            revision: revision.clone(),
            output,
        })
    }
}

/// A revocation changes nothing here, since one run decides an operation for good.
fn standing(run: &Run) -> Answer {
    match (run.settled(), run.artifacts.first()) {
        (Some(settled), Some(output)) => {
            verdict(run.id, settled.finding.outcome, output.content_hash, settled.finding.score)
        }
        _ => Answer::PendingRunId(run.id.to_string()),
    }
}

fn verdict(run: RunId, outcome: Outcome, observed: Digest, score: Option<f64>) -> Answer {
    let result = RunResult::from(outcome).into();
    Answer::Verdict(Verdict { run_id: run.to_string(), result, observed_digest: observed.to_string(), score })
}

#[cfg(test)]
mod tests {
    use quittance_runtime::db::{Database, Location};

    use super::*;
    use crate::store::SCHEMA;

    #[tokio::test]
    async fn an_operation_keeps_its_first_verdict_and_a_bad_item_fails_alone() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(&Location::Sqlite(folder.path().into()), &SCHEMA).await.unwrap();
        let service = Service::open(database, Default::default()).await.unwrap();
        let operation = OperationId::generate();
        let item = |tenant: &str, output: &'static str| CheckItem {
            tenant: tenant.into(),
            operation_id: operation.to_string(),
            expected_digest: Digest::of("1").to_string(),
            output: output.into(),
            requested_by: "usr_0123456789".into(),
            ..Default::default()
        };
        let answers = async |items| -> Vec<_> {
            let results = check(&service, CheckRequest { items }).await.unwrap().results.into_iter();
            let answer = |result: CheckResult| match result.result.unwrap() {
                Answer::Verdict(verdict) => Ok((verdict.result(), verdict.observed_digest)),
                Answer::Error(error) => Err(error.reason),
                Answer::PendingRunId(run) => Err(run),
            };
            results.map(answer).collect()
        };
        let refuted = Ok((RunResult::Refuted, Digest::of("2").to_string()));
        let verified = Ok((RunResult::Verified, Digest::of("1").to_string()));

        let first = answers(vec![item("a", "2"), item("", "1"), item("a", "1"), item("b", "1")]).await;
        assert_eq!(first, [refuted.clone(), Err("INVALID_FIELD".into()), refuted.clone(), verified.clone()]);
        assert_eq!(answers(vec![item("a", "1"), item("b", "2")]).await, [refuted, verified]);
    }
}
