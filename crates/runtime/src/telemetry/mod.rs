//! Metrics, traces and logs.
//!
//! They belong to the process: [`Telemetry::start`] runs once, before any service. Without it, every
//! instrument and span does nothing.

mod collector;
pub mod logs;
pub mod metrics;
mod queue;
mod scrape;
mod serving;
mod settings;
mod trace;

use std::time::Duration;

use futures::future::join_all;
pub use opentelemetry::KeyValue;
use opentelemetry_sdk::{Resource, metrics::SdkMeterProvider, trace::SdkTracerProvider};
use quittance_formats::Hex;
pub use settings::{LogFormat, Settings};
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;
pub use trace::{Span, SpanKind, Tracer, trace_id};
use tracing::level_filters::LevelFilter;
pub(crate) use {queue::QueueMetrics, serving::ServerMetrics};

use crate::tls::Acceptor;

/// How long a stopping process waits for the collector to take what is left.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Telemetry {
    meters: Option<SdkMeterProvider>,
    tracers: Vec<SdkTracerProvider>,
    _scrapes: Option<AbortOnDropHandle<()>>,
}

impl Telemetry {
    /// Sets up logs, metrics and traces for a process that runs `services`.
    pub async fn start(
        settings: &Settings,
        services: &[&'static str],
        tls: Option<Acceptor>,
    ) -> anyhow::Result<Self> {
        logs::start(settings.log_format, LevelFilter::INFO);
        let instance = Hex::<8>(rand::random()).to_string();
        let resource = |services: &[&str]| {
            let name = if let [only] = services { format!("quittance-{only}") } else { "quittance".into() };
            Resource::builder()
                .with_service_name(name)
                .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
                .with_attribute(KeyValue::new("service.instance.id", instance.clone()))
                .build()
        };
        let collector = settings.otlp_endpoint.as_ref().map(collector::Collector::at).transpose()?;

        let mut meters = SdkMeterProvider::builder().with_resource(resource(services));
        let mut scrapes = None;
        if let Some(address) = settings.metrics_listen {
            anyhow::ensure!(tls.is_some() || !settings.metrics_tls, "`telemetry.metrics_tls` needs `[tls]`");
            let (reader, server) = scrape::serve(address, tls.filter(|_| settings.metrics_tls)).await?;
            (meters, scrapes) = (meters.with_reader(reader), Some(server));
        }
        if let Some(collector) = &collector {
            meters = meters.with_periodic_exporter(collector.for_metrics()?);
        }
        let meters = (scrapes.is_some() || collector.is_some()).then(|| meters.build());
        meters.iter().for_each(metrics::install);

        // A provider has one resource, so each service needs its own to appear under its own name.
        let mut tracers = Vec::new();
        if let Some(collector) = &collector {
            for service in services {
                tracers.push(trace::provider(resource(&[service]), collector.for_spans()?));
            }
            trace::install(services.iter().copied().zip(&tracers), settings.trace_sample_ratio.get());
        }
        Ok(Self { meters, tracers, _scrapes: scrapes })
    }

    /// Exports what is left, unless the collector is slow to take it.
    pub async fn stop(self) {
        let tracers = self.tracers.into_iter().map(|provider| spawn_blocking(move || provider.shutdown()));
        let meters = self.meters.map(|provider| spawn_blocking(move || provider.shutdown()));
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, join_all(tracers.chain(meters))).await;
    }
}
