//! Exports over OTLP. The exporters run on threads of their own behind bounded queues, so no call waits
//! for them, and what a collector does not take is dropped.

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use opentelemetry::KeyValue;
use opentelemetry_otlp::{RetryPolicy, WithTonicConfig};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    metrics::{Temporality, data::ResourceMetrics, exporter::PushMetricExporter},
    trace::{SpanData, SpanExporter},
};
use tonic::transport::{Channel, ClientTlsConfig};

use super::{
    metrics::{Counter, counter},
    settings::Endpoint,
};

const TIMEOUT: Duration = Duration::from_secs(5);

static FAILURES: LazyLock<Counter<u64>> =
    LazyLock::new(|| counter("quittance.export.failures", "Exports that the OTLP collector did not take"));

pub(super) struct Collector {
    channel: Channel,
    spans: Arc<Outage>,
}

impl Collector {
    /// Connects lazily, so a collector that is away does not delay the start.
    pub fn at(Endpoint(url): &Endpoint) -> anyhow::Result<Self> {
        let mut endpoint = Channel::from_shared(url.to_string())?.connect_timeout(TIMEOUT).timeout(TIMEOUT);
        if url.scheme() == "https" {
            endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots().timeout(TIMEOUT))?;
        }
        Ok(Self { channel: endpoint.connect_lazy(), spans: Outage::of("traces") })
    }

    pub fn for_spans(&self) -> anyhow::Result<impl SpanExporter + use<>> {
        let exporter = self.configure(opentelemetry_otlp::SpanExporter::builder().with_tonic()).build()?;
        Ok(Watched { exporter, outage: self.spans.clone() })
    }

    pub fn for_metrics(&self) -> anyhow::Result<impl PushMetricExporter + use<>> {
        let exporter = self.configure(opentelemetry_otlp::MetricExporter::builder().with_tonic()).build()?;
        Ok(Watched { exporter, outage: Outage::of("metrics") })
    }

    fn configure<B: WithTonicConfig>(&self, builder: B) -> B {
        builder.with_channel(self.channel.clone()).with_retry_policy(RetryPolicy::disabled())
    }
}

/// Logs when one signal's exports start to fail and when they work again, and nothing in between.
#[derive(Debug)]
struct Outage {
    signal: &'static str,
    is_on: AtomicBool,
}

impl Outage {
    fn of(signal: &'static str) -> Arc<Self> {
        Arc::new(Self { signal, is_on: AtomicBool::new(false) })
    }

    fn note(&self, result: OTelSdkResult) -> OTelSdkResult {
        let signal = self.signal;
        FAILURES.add(result.is_err().into(), &[KeyValue::new("signal", signal)]);
        match (&result, self.is_on.swap(result.is_err(), Relaxed)) {
            (Err(error), false) => tracing::warn!(signal, %error, "cannot export to the collector"),
            (Ok(()), true) => tracing::info!(signal, "the collector is back"),
            _ => {}
        }
        result
    }
}

#[derive(Debug)]
struct Watched<E> {
    exporter: E,
    outage: Arc<Outage>,
}

impl<E: SpanExporter> SpanExporter for Watched<E> {
    async fn export(&self, spans: Vec<SpanData>) -> OTelSdkResult {
        self.outage.note(self.exporter.export(spans).await)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

impl<E: PushMetricExporter> PushMetricExporter for Watched<E> {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        self.outage.note(self.exporter.export(metrics).await)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.exporter.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn temporality(&self) -> Temporality {
        self.exporter.temporality()
    }
}
