//! How a run becomes a row, and back.

use std::fmt::Display;
use std::time::Duration;

use quittance_formats::{Tenant, Timestamp};
use quittance_runtime::db::{Body, Columns, DbError, Query, Table, Transaction, Value};

use super::submissions::ARTIFACTS_OF_SUBMISSION;
use crate::domain::problem::Revision;
use crate::domain::projection::result_sealed_until;
use crate::domain::run::{Record, Revocation, Run};

pub const RUNS: Table = Table {
    name: "runs",
    key: &["tenant", "id"],
    fixed: &["submission_id", "revision_id", "is_public", "operation_id", "buyers", "parties"],
    mutable: &["status", "result", "score", "sealed_until", "implementations", "awaiting", "due_at", "body"],
};

pub struct RunRow<'a> {
    tenant: &'a Tenant,
    revision: &'a Revision,
    run: &'a Run,
    due_at: Option<Timestamp>,
}

impl<'a> RunRow<'a> {
    pub fn new(
        tenant: &'a Tenant,
        revision: &'a Revision,
        run: &'a Run,
        now: Timestamp,
        lease: Duration,
    ) -> Self {
        Self { tenant, revision, run, due_at: run.due_at(now, lease) }
    }
}

impl Columns for RunRow<'_> {
    fn append_to(&self, values: &mut Vec<Value>) {
        let Self { tenant, revision, run, due_at } = self;
        let finding = run.settled().map(|settled| &settled.finding);
        let (operation, buyers) = run.sale.as_ref().map(|sale| (sale.operation, &sale.buyers)).unzip();
        let parties = run.is_delivery().then(|| {
            id_list(
                revision
                    .contract
                    .terms
                    .judges()
                    .chain([&revision.author])
                    .chain(buyers.into_iter().flatten()),
            )
        });
        let is_public = revision.edition.public && !run.is_delivery();
        (tenant, run.id, run.submission_id, revision.id, is_public, operation, buyers.map(id_list), parties)
            .append_to(values);
        (
            run.status() as i64,
            finding.map(|finding| finding.outcome),
            finding.and_then(|finding| finding.score).map(sortable),
            result_sealed_until(run, revision.edition.sealing).unwrap_or_default(),
            id_list(run.implementations()),
            (!run.awaited().is_empty()).then(|| id_list(run.awaited())),
            due_at,
            Body(run),
        )
            .append_to(values);
    }
}

/// Stores runs that have moved. A delivery's bytes are kept only while its run is open.
pub async fn update(transaction: &mut Transaction, rows: Vec<RunRow<'_>>) -> Result<(), DbError> {
    let examined = rows.iter().filter(|row| row.run.is_delivery() && row.run.settled().is_some());
    let examined = examined.map(|row| (row.tenant, row.run.submission_id)).collect();
    transaction.delete(ARTIFACTS_OF_SUBMISSION, examined).await?;
    transaction.upsert(&RUNS, rows).await
}

pub const RECORD: &str = "body, revocation, redactions, \
    (SELECT COUNT(*) FROM paid WHERE paid.tenant = runs.tenant AND paid.submission_id = runs.submission_id)";
pub type RecordRow = (Body<Run>, Option<Body<Revocation>>, String, bool);

pub fn select_records() -> Query {
    Query::new("SELECT").then(RECORD).then("FROM runs")
}

pub fn record((Body(run), revocation, redactions, is_paid): RecordRow) -> Result<Record, DbError> {
    let redactions = redactions.lines().map(serde_json::from_str).collect::<Result<_, _>>();
    Ok(Record {
        run,
        revocation: revocation.map(|body| body.0),
        redactions: redactions.map_err(DbError::rejected)?,
        is_paid,
    })
}

fn id_list(ids: impl IntoIterator<Item: Display>) -> String {
    ids.into_iter().map(|id| format!(" {id} ")).collect()
}

/// The `LIKE` pattern for a list of ids. The only wildcard in an id is the `_` of its prefix.
pub fn containing(id: impl Display) -> String {
    format!("% {id} %")
}

/// An integer that orders as `score` does.
pub fn sortable(score: f64) -> i64 {
    let magnitude = score.abs().to_bits().cast_signed();
    if score < 0.0 { -magnitude } else { magnitude }
}

#[cfg(test)]
mod tests {
    use proptest::num::f64::{INFINITE, NEGATIVE, NORMAL, POSITIVE, SUBNORMAL, ZERO};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn score_columns_order_as_scores_do(scores in [POSITIVE | NEGATIVE | NORMAL | SUBNORMAL | ZERO | INFINITE; 2]) {
            let columns = scores.map(super::sortable);
            prop_assert_eq!(scores[0].partial_cmp(&scores[1]), Some(columns[0].cmp(&columns[1])));
        }
    }
}
