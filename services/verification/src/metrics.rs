//! What verification reports about itself.

use std::sync::LazyLock;

use quittance_runtime::db::{Database, Query};
use quittance_runtime::telemetry::metrics::{Histogram, duration, gauge, survey};
use quittance_runtime::telemetry::{KeyValue, Tracer};

use crate::domain::execution::Report;

pub const TRACER: Tracer = Tracer("verification");

static STAGES: LazyLock<Histogram<f64>> =
    LazyLock::new(|| duration("quittance.stage.duration", "Time that a sandbox stage executed for"));

pub fn record_stage(report: &Report) {
    let outcome = KeyValue::new("outcome", report.finding.outcome.to_string());
    STAGES.record(report.duration.unwrap_or_default().as_secs_f64(), &[outcome]);
}

/// Follows the queue of runs, which all replicas share.
pub async fn watch_runs(database: Database) {
    let open = gauge("quittance.runs.open", "Verification runs that have not finished");
    let ready = gauge("quittance.runs.ready", "Verification runs that wait for a worker");
    let read = || async {
        let query =
            "SELECT COUNT(*), COUNT(CASE WHEN due_at <= NOW_MS THEN 1 END) FROM runs WHERE due_at >= 0";
        let counts: (i64, i64) = database.fetch_optional(Query::new(query)).await?.unwrap_or_default();
        open.record(counts.0, &[]);
        ready.record(counts.1, &[]);
        Ok(())
    };
    survey(read).await;
}
