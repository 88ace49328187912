//! The metrics that every service has: its health, and the requests that it answers with an error.

use opentelemetry::KeyValue;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::metrics::{BoundCounter, Series, are_read, counter, meter};
use crate::server::Health;

/// More than any service has reasons.
const MAX_REASONS: usize = 128;

pub(crate) struct ServerMetrics {
    service: &'static str,
    refusals: Series<BoundCounter<u64>, 3>,
}

impl ServerMetrics {
    /// `grpc_name` is like `quittance.payments.v1.PaymentsService`.
    pub fn new(grpc_name: &'static str, health: Health) -> Self {
        let service = grpc_name.split('.').nth(1).unwrap_or(grpc_name);
        let labels = [KeyValue::new("component", service)];
        meter()
            .u64_observable_gauge("quittance.healthy")
            .with_description("1 while a service can do its work, and 0 while its database is away")
            .with_callback(move |gauge| gauge.observe((*health.borrow()).into(), &labels))
            .build();
        let refusals = counter("quittance.refusals", "Requests that were answered with an error");
        let names = ["component", "code", "reason"];
        Self { service, refusals: Series::new(names, MAX_REASONS, move |labels| refusals.bind(labels)) }
    }

    /// Counts `response` if it is an error, and hands it back.
    pub fn note<B>(&self, response: http::Response<B>) -> http::Response<B> {
        let status = response.extensions().get::<Status>();
        if let Some(status) = status.filter(|status| status.code() != Code::Ok && are_read()) {
            let reason = status.get_details_error_info().map_or_else(|| "NONE".into(), |info| info.reason);
            self.refusals.of([self.service, &format!("{:?}", status.code()), &reason]).add(1);
        }
        response
    }
}
