//! An OTLP endpoint that keeps what it is sent.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use opentelemetry_proto::tonic::{
    collector::{
        metrics::v1::{
            ExportMetricsServiceRequest, ExportMetricsServiceResponse,
            metrics_service_server::{MetricsService, MetricsServiceServer},
        },
        trace::v1::{
            ExportTraceServiceRequest, ExportTraceServiceResponse,
            trace_service_server::{TraceService, TraceServiceServer},
        },
    },
    common::v1::{KeyValue, any_value::Value},
    metrics::v1::Metric,
};
use tokio_util::task::AbortOnDropHandle;
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

use crate::harness::eventually;

#[derive(Clone, Debug)]
pub struct Span {
    pub service: String,
    pub name: String,
    pub trace: String,
    pub id: String,
    pub parent: String,
    pub attributes: BTreeMap<String, String>,
    pub error: String,
}

#[derive(Default)]
struct Received {
    spans: Mutex<Vec<Span>>,
    metrics: Mutex<BTreeMap<String, Metric>>,
}

pub struct Collector {
    pub address: SocketAddr,
    received: Arc<Received>,
    _server: AbortOnDropHandle<Result<(), tonic::transport::Error>>,
}

impl Collector {
    pub fn start() -> Self {
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (address, received) = (incoming.local_addr().unwrap(), Arc::<Received>::default());
        let server = Server::builder()
            .add_service(TraceServiceServer::from_arc(received.clone()))
            .add_service(MetricsServiceServer::from_arc(received.clone()));
        Self {
            address,
            received,
            _server: AbortOnDropHandle::new(tokio::spawn(server.serve_with_incoming(incoming))),
        }
    }

    pub fn setting(&self) -> String {
        format!("otlp_endpoint = 'http://{}'\n", self.address)
    }

    pub fn spans(&self) -> Vec<Span> {
        self.received.spans.lock().unwrap().clone()
    }

    /// The spans of one trace, once it has one of each of `names`.
    pub async fn trace(&self, id: &str, names: &[&str]) -> Vec<Span> {
        eventually("the trace has arrived", async || {
            let spans: Vec<_> = self.spans().into_iter().filter(|span| span.trace == id).collect();
            names.iter().all(|name| spans.iter().any(|span| span.name == *name)).then_some(spans)
        })
        .await
    }

    /// The latest export of a metric.
    pub fn metric(&self, name: &str) -> Option<Metric> {
        self.received.metrics.lock().unwrap().get(name).cloned()
    }
}

fn attributes(pairs: Vec<KeyValue>) -> BTreeMap<String, String> {
    let text = |pair: KeyValue| match pair.value.unwrap().value.unwrap() {
        Value::StringValue(text) => (pair.key, text),
        Value::IntValue(number) => (pair.key, number.to_string()),
        other => (pair.key, format!("{other:?}")),
    };
    pairs.into_iter().map(text).collect()
}

#[tonic::async_trait]
impl TraceService for Received {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let hex = |bytes: Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        for batch in request.into_inner().resource_spans {
            let service = &attributes(batch.resource.unwrap().attributes)["service.name"];
            let spans = batch.scope_spans.into_iter().flat_map(|scope| scope.spans).map(|span| Span {
                service: service.clone(),
                name: span.name,
                trace: hex(span.trace_id),
                id: hex(span.span_id),
                parent: hex(span.parent_span_id),
                attributes: attributes(span.attributes),
                error: span.status.unwrap_or_default().message,
            });
            self.spans.lock().unwrap().extend(spans);
        }
        Ok(Response::new(Default::default()))
    }
}

#[tonic::async_trait]
impl MetricsService for Received {
    async fn export(
        &self,
        request: Request<ExportMetricsServiceRequest>,
    ) -> Result<Response<ExportMetricsServiceResponse>, Status> {
        let scopes = request.into_inner().resource_metrics.into_iter().flat_map(|each| each.scope_metrics);
        let metrics = scopes.flat_map(|scope| scope.metrics).map(|metric| (metric.name.clone(), metric));
        self.metrics.lock().unwrap().extend(metrics);
        Ok(Response::new(Default::default()))
    }
}
