//! The metrics of a batcher, recorded once for each batch.

use std::time::Duration;

use opentelemetry::KeyValue;

use super::metrics::{BoundCounter, BoundHistogram, counter, duration, meter};

pub(crate) struct QueueMetrics {
    items: BoundCounter<u64>,
    batches: BoundHistogram<f64>,
}

impl QueueMetrics {
    /// `depth` is asked at each collection, so a queue that has stopped moving still shows.
    pub fn new(name: &'static str, depth: impl Fn() -> usize + Send + Sync + 'static) -> Self {
        let labels = [KeyValue::new("queue", name)];
        let metrics = Self {
            items: counter("quittance.queue.items", "Items that have been through a queue").bind(&labels),
            batches: duration(
                "quittance.batch.duration",
                "Time that one batch took to commit or to be answered",
            )
            .bind(&labels),
        };
        meter()
            .u64_observable_gauge("quittance.queue.depth")
            .with_description("Items that wait for a batch")
            .with_callback(move |gauge| gauge.observe(depth() as u64, &labels))
            .build();
        metrics
    }

    pub fn record(&self, items: usize, took: Duration) {
        self.items.add(items as u64);
        self.batches.record(took.as_secs_f64());
    }
}
