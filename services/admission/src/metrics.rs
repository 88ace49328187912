//! Admission's metrics. A [`Timeline`](crate::timeline::Timeline) records those of one call.

use std::sync::LazyLock;

use quittance_formats::State;
use quittance_runtime::telemetry::{
    KeyValue,
    metrics::{BoundCounter, BoundHistogram, Series, age, age_of, counter, duration, gauge, survey},
};
use strum::VariantArray;

use crate::Admission;

/// An operator can register any number of sellers.
const MAX_SELLERS: usize = 50;
/// More than there are steps, or guards.
const MAX_NAMES: usize = 64;
/// One denial by these raises an alert. Prometheus sees no increase in a counter that starts at 1.
const ALARMING_GUARDS: [&str; 3] = ["hash_agreement", "hold_expiry", "verification_error"];

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub struct Metrics {
    pub decisions: Series<BoundCounter<u64>, 2>,
    pub calls: BoundHistogram<f64>,
    pub steps: Series<StepMetrics, 1>,
    pub sellers: Series<SellerMetrics, 2>,
}

pub struct StepMetrics {
    pub duration: BoundHistogram<f64>,
    pub failures: BoundCounter<u64>,
}

pub struct SellerMetrics {
    pub duration: BoundHistogram<f64>,
    pub not_allowed: BoundCounter<u64>,
}

impl Metrics {
    fn new() -> Self {
        let decisions =
            counter("quittance.decisions", "Calls that ended, by their receipt's decision and guard");
        let calls = duration("quittance.call.duration", "Time from a call's admission to its receipt");
        let steps =
            duration("quittance.step.duration", "Time that one step of a call took, queueing included");
        let failures = counter("quittance.step.failures", "Steps that got no usable answer");
        let answers = duration("quittance.seller.duration", "Time that a seller took to answer");
        let not_allowed = counter("quittance.seller.not_allowed", "Calls to a seller that were not allowed");
        Self {
            decisions: Series::new(["decision", "guard"], MAX_NAMES, move |labels| decisions.bind(labels)),
            calls: calls.bind(&[]),
            steps: Series::new(["step"], MAX_NAMES, move |labels| StepMetrics {
                duration: steps.bind(labels),
                failures: from_zero(failures.bind(labels)),
            }),
            sellers: Series::new(["tenant", "seller"], MAX_SELLERS, move |labels| SellerMetrics {
                duration: answers.bind(labels),
                not_allowed: from_zero(not_allowed.bind(labels)),
            }),
        }
    }
}

fn from_zero(counter: BoundCounter<u64>) -> BoundCounter<u64> {
    counter.add(0);
    counter
}

/// Follows the open operations, which all replicas share, and this replica's room for more.
pub async fn watch(admission: &Admission) {
    METRICS.decisions.of(["allow", "none"]).add(0);
    for guard in ALARMING_GUARDS {
        METRICS.decisions.of(["deny", guard]).add(0);
    }
    let open = gauge("quittance.operations.open", "Operations that have not ended");
    let stuck = gauge("quittance.operations.stuck", "Open operations that need a person");
    let oldest = age("quittance.operations.oldest_age", "Age of the oldest open operation");
    let spare = gauge("quittance.calls.spare", "Room for more busy calls, out of `max_busy_calls`");
    let read = || async {
        spare.record(admission.gate.spare().try_into().unwrap_or(i64::MAX), &[]);
        let backlog = admission.store.backlog().await?;
        stuck.record(backlog.iter().map(|part| part.stuck).sum(), &[]);
        for state in State::VARIANTS.iter().filter(|state| !state.is_terminal()) {
            let part = backlog.iter().find(|part| part.state == i64::from(state.number()));
            let labels = [KeyValue::new("state", state.to_string())];
            open.record(part.map_or(0, |part| part.open), &labels);
            oldest.record(age_of(part.and_then(|part| part.oldest)), &labels);
        }
        Ok(())
    };
    survey(read).await;
}
