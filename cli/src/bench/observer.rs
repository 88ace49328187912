//! `--telemetry`: stands in for Prometheus and a collector, so that the services pay what they would for both.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::ensure;
use opentelemetry_proto::tonic::collector::{
    metrics::v1::{
        ExportMetricsServiceRequest, ExportMetricsServiceResponse,
        metrics_service_server::{MetricsService, MetricsServiceServer},
    },
    trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
};
use tempfile::NamedTempFile;
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

use crate::market;

/// Far more often than Prometheus would, so that a short run has its share of scrapes.
const SCRAPE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Observer {
    settings: NamedTempFile,
    metrics_url: String,
    collector: Arc<Collector>,
}

impl Observer {
    pub fn start(sample_ratio: f64) -> anyhow::Result<Self> {
        let (collector, (listener, collector_url)) = (Arc::<Collector>::default(), market::listen(0)?);
        let server = Server::builder()
            .add_service(TraceServiceServer::from_arc(collector.clone()))
            .add_service(MetricsServiceServer::from_arc(collector.clone()));
        tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));

        let free_address = market::listen(0)?.0.local_addr()?;
        let settings = NamedTempFile::new()?;
        let text = format!(
            "[telemetry]\nmetrics_listen = '{free_address}'\notlp_endpoint = '{collector_url}'\n\
             trace_sample_ratio = {sample_ratio:?}\n"
        );
        std::fs::write(&settings, text)?;
        Ok(Self { settings, metrics_url: format!("http://{free_address}/metrics"), collector })
    }

    /// The settings file that points the services here.
    pub fn settings(&self) -> &Path {
        self.settings.path()
    }

    /// Scrapes for as long as `work` takes.
    pub async fn watch<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        let client = reqwest::Client::builder().no_proxy().build()?;
        let scrapes = async {
            loop {
                let page = client.get(&self.metrics_url).send().await?.error_for_status()?.text().await?;
                ensure!(page.contains("quittance_healthy"), "the services' metrics are missing");
                tokio::time::sleep(SCRAPE_INTERVAL).await;
            }
        };
        tokio::select! {
            outcome = work => outcome,
            failed = scrapes => failed,
        }
    }

    /// How many spans have arrived.
    pub fn spans(&self) -> u64 {
        self.collector.spans.load(Relaxed)
    }
}

#[derive(Default)]
struct Collector {
    spans: AtomicU64,
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let scopes = request.get_ref().resource_spans.iter().flat_map(|resource| &resource.scope_spans);
        self.spans.fetch_add(scopes.map(|scope| scope.spans.len() as u64).sum(), Relaxed);
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

#[tonic::async_trait]
impl MetricsService for Collector {
    async fn export(
        &self,
        _: Request<ExportMetricsServiceRequest>,
    ) -> Result<Response<ExportMetricsServiceResponse>, Status> {
        Ok(Response::new(ExportMetricsServiceResponse::default()))
    }
}
