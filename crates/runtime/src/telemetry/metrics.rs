//! Instruments. Each is defined once, and is read both by Prometheus and for OTLP.
//!
//! A hot path records through a handle that is bound to its labels, which neither allocates nor hashes.

use std::{sync::OnceLock, time::Duration};

pub use opentelemetry::metrics::{BoundCounter, BoundHistogram, Counter, Gauge, Histogram};
use opentelemetry::{KeyValue, global, metrics::Meter};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use quittance_formats::{Id, IdKind};

/// A commit takes a fraction of a millisecond, and a seller may take minutes.
const SECONDS: [f64; 19] = [
    0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0,
    60.0, 300.0, 3600.0,
];
const SURVEY_INTERVAL: Duration = Duration::from_secs(5);

static INSTALLED: OnceLock<()> = OnceLock::new();

pub(super) fn install(provider: &SdkMeterProvider) {
    INSTALLED.get_or_init(|| global::set_meter_provider(provider.clone()));
}

/// Whether anything reads the metrics.
pub fn are_read() -> bool {
    INSTALLED.get().is_some()
}

pub(super) fn meter() -> Meter {
    global::meter("quittance")
}

pub fn counter(name: &'static str, description: &'static str) -> Counter<u64> {
    meter().u64_counter(name).with_description(description).build()
}

pub fn gauge(name: &'static str, description: &'static str) -> Gauge<i64> {
    meter().i64_gauge(name).with_description(description).build()
}

/// A gauge of seconds.
pub fn age(name: &'static str, description: &'static str) -> Gauge<f64> {
    meter().f64_gauge(name).with_description(description).with_unit("s").build()
}

/// A histogram of seconds.
pub fn duration(name: &'static str, description: &'static str) -> Histogram<f64> {
    let meter = meter();
    meter
        .f64_histogram(name)
        .with_description(description)
        .with_unit("s")
        .with_boundaries(SECONDS.into())
        .build()
}

/// The seconds since `id` was generated, or 0 if there is none.
pub fn age_of<K: IdKind>(id: Option<Id<K>>) -> f64 {
    id.map_or(0.0, |id| crate::now().since(id.generated_at()).as_secs_f64())
}

/// Keeps gauges up to date that take a query to read. Returns at once if nothing reads them.
pub async fn survey<F: Future<Output = Result<(), crate::db::DbError>>>(read: impl Fn() -> F) {
    while are_read() {
        // The database reports its own outage.
        if let Err(error) = read().await {
            tracing::debug!(%error, "cannot update the gauges");
        }
        tokio::time::sleep(SURVEY_INTERVAL).await;
    }
}

/// The handles of a metric, one for each combination of label values that has occurred.
///
/// Labels may be user input: past a limit, new combinations share a handle whose labels all read `(other)`.
/// Finding a handle is a short scan with no lock.
pub struct Series<T, const LABELS: usize> {
    names: [&'static str; LABELS],
    bind: Bind<T>,
    known: Box<[OnceLock<Known<T, LABELS>>]>,
    other: OnceLock<T>,
}

type Bind<T> = Box<dyn Fn(&[KeyValue]) -> T + Send + Sync>;
type Known<T, const LABELS: usize> = ([String; LABELS], T);

impl<T, const LABELS: usize> Series<T, LABELS> {
    pub fn new(
        names: [&'static str; LABELS],
        limit: usize,
        bind: impl Fn(&[KeyValue]) -> T + Send + Sync + 'static,
    ) -> Self {
        let known = (0..limit).map(|_| OnceLock::new()).collect();
        Self { names, bind: Box::new(bind), known, other: OnceLock::new() }
    }

    pub fn of(&self, values: [&str; LABELS]) -> &T {
        let mut slots = self
            .known
            .iter()
            .map(|slot| slot.get_or_init(|| (values.map(String::from), self.handle(values))));
        match slots.find(|(known, _)| *known == values) {
            Some((_, handle)) => handle,
            // No name that a user can choose has brackets.
            None => self.other.get_or_init(|| self.handle(["(other)"; LABELS])),
        }
    }

    fn handle(&self, values: [&str; LABELS]) -> T {
        let labels =
            self.names.into_iter().zip(values).map(|(name, value)| KeyValue::new(name, value.to_owned()));
        (self.bind)(&labels.collect::<Vec<_>>())
    }
}
