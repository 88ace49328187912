//! Check: the digest comparison on the path of every paid call. It never waits for the sandbox pool.

use std::time::Instant;

use quittance_formats::{Digest, OperationId, RunId};
use quittance_proto::verification::v1::check_result::Result as Answer;
use quittance_proto::verification::v1::{
    CheckItem, CheckRequest, CheckResponse, CheckResult, RunResult, Verdict,
};
use quittance_runtime::batch::Lost;
use quittance_runtime::problem::{Problem, required};

use super::upload::digesting;
use crate::domain::delivery::Delivery;
use crate::domain::problem::Blob;
use crate::error::Result;
use crate::metrics::TRACER;
use crate::service::Service;
use crate::store::Checked;

pub async fn check(service: &Service, CheckRequest { items }: CheckRequest) -> Result<CheckResponse> {
    let _spans = TRACER.batch("Check", &items, |item| &item.traceparent);
    let (image, bytes) = (service.host.image, items.iter().map(|item| item.output.len()).sum::<usize>());
    let examined =
        digesting(bytes, move || items.iter().map(|item| examine(item, image)).collect::<Vec<_>>()).await?;

    let mut checks = Vec::with_capacity(examined.len());
    let verdicts = examined.into_iter().map(|checked| {
        let checked = checked?;
        let verdict = verdict(checked.run_id, &checked.delivery);
        let run_id = checked.run_id;
        checks.push(checked);
        Ok((run_id, verdict))
    });
    let verdicts: Vec<Result<_, Problem>> = verdicts.collect();
    let mut stored = service.store.deliveries.submit_all(checks).await.into_iter();

    let results = verdicts.into_iter().map(|fresh| {
        let durable = fresh.and_then(|(run_id, fresh)| {
            let first = stored.next().unwrap_or_else(|| Err(Lost.into()))?;
            Ok(first.map_or(fresh, |first| verdict(run_id, &first)))
        });
        CheckResult {
            result: Some(durable.map_or_else(|problem| Answer::Error(problem.into()), Answer::Verdict)),
        }
    });
    Ok(CheckResponse { results: results.collect() })
}

fn examine(item: &CheckItem, image: Digest) -> Result<Checked, Problem> {
    let operation: OperationId = required("operation_id", &item.operation_id)?;
    let expected = required("expected_digest", &item.expected_digest)?;
    let requested_by = required("requested_by", &item.requested_by)?;
    let (started, output) = (Instant::now(), Blob::of(&item.output));
    let duration_ms = started.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
    Ok(Checked {
        tenant: required("tenant", &item.tenant)?,
        run_id: operation.derive(),
        delivery: Delivery::new(requested_by, output, expected, image, duration_ms, quittance_runtime::now()),
    })
}

fn verdict(run_id: RunId, delivery: &Delivery) -> Verdict {
    Verdict {
        run_id: run_id.to_string(),
        result: RunResult::from(delivery.outcome()).into(),
        observed_digest: delivery.output.content_hash.to_string(),
    }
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
