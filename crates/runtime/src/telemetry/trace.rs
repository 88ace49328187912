//! Spans. Trace context travels as the text of a W3C `traceparent`, which is empty if there is none.
//!
//! A call that is not sampled costs a look at that text's last digit, and nothing else.

use std::{fmt::Display, sync::OnceLock};

pub use opentelemetry::trace::SpanKind;
use opentelemetry::{
    Context, KeyValue, SpanId, TraceFlags, TraceId,
    trace::{Span as _, SpanBuilder, SpanContext, Status, TraceContextExt, TraceState, TracerProvider},
};
use opentelemetry_sdk::{
    Resource,
    trace::{Sampler, SdkTracer, SdkTracerProvider, SpanExporter},
};

struct Installed {
    tracers: Vec<(&'static str, SdkTracer)>,
    sample_ratio: f64,
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();

pub(super) fn provider(resource: Resource, exporter: impl SpanExporter + 'static) -> SdkTracerProvider {
    // Only sampled calls get as far as the provider.
    let builder = SdkTracerProvider::builder().with_sampler(Sampler::AlwaysOn);
    builder.with_resource(resource).with_batch_exporter(exporter).build()
}

pub(super) fn install<'a>(
    providers: impl Iterator<Item = (&'static str, &'a SdkTracerProvider)>,
    sample_ratio: f64,
) {
    let tracers = providers.map(|(service, provider)| (service, provider.tracer("quittance"))).collect();
    INSTALLED.get_or_init(|| Installed { tracers, sample_ratio });
}

/// Starts the spans of the service that it names.
#[derive(Clone, Copy)]
pub struct Tracer(pub &'static str);

impl Tracer {
    /// Whether spans go anywhere.
    pub fn is_on(self) -> bool {
        INSTALLED.get().is_some()
    }

    /// A span under `traceparent` if that is sampled. If there is none, it may begin a trace.
    pub fn enter(self, name: &'static str, traceparent: &str) -> Option<Span> {
        if !traceparent.is_empty() {
            return self.child(name, SpanKind::Server, traceparent);
        }
        let is_sampled = rand::random_bool(INSTALLED.get()?.sample_ratio);
        is_sampled.then(|| self.start(name, SpanKind::Server, &Context::new()))?
    }

    /// A span under `traceparent`, if that is sampled.
    pub fn child(self, name: &'static str, kind: SpanKind, traceparent: &str) -> Option<Span> {
        let parent = sampled_context(traceparent)?;
        self.start(name, kind, &Context::new().with_remote_span_context(parent))
    }

    /// A span for each sampled item of a batch, each in its own trace.
    pub fn batch<T>(self, name: &'static str, items: &[T], traceparent: fn(&T) -> &str) -> Vec<Span> {
        let start = |item| {
            let mut span = self.child(name, SpanKind::Server, traceparent(item))?;
            span.0.set_attribute(KeyValue::new("quittance.batch.size", i64::try_from(items.len()).ok()?));
            Some(span)
        };
        items.iter().filter_map(start).collect()
    }

    fn start(self, name: &'static str, kind: SpanKind, parent: &Context) -> Option<Span> {
        let (_, tracer) = INSTALLED.get()?.tracers.iter().find(|(service, _)| *service == self.0)?;
        Some(Span(SpanBuilder::from_name(name).with_kind(kind).start_with_context(tracer, parent).into()))
    }
}

/// Ends when it is dropped.
pub struct Span(Box<opentelemetry_sdk::trace::Span>);

impl Span {
    /// The context for work that is done on this span's behalf.
    pub fn traceparent(&self) -> String {
        let context = self.0.span_context();
        format!("00-{}-{}-01", context.trace_id(), context.span_id())
    }

    /// Never give it a token, an argument or an output.
    pub fn set(&mut self, key: &'static str, value: impl Display) {
        self.0.set_attribute(KeyValue::new(key, value.to_string()));
    }

    pub fn fail(&mut self, cause: impl Display) {
        self.0.set_status(Status::error(cause.to_string()));
    }
}

/// The trace id in `traceparent`, for the log.
pub fn trace_id(traceparent: &str) -> Option<&str> {
    traceparent.get(3..35)
}

fn sampled_context(traceparent: &str) -> Option<SpanContext> {
    let flags = u8::from_str_radix(traceparent.get(53..)?, 16).ok().map(TraceFlags::new);
    let flags = flags.filter(TraceFlags::is_sampled)?;
    let trace = TraceId::from_hex(trace_id(traceparent)?).ok()?;
    let span = SpanId::from_hex(traceparent.get(36..52)?).ok()?;
    Some(SpanContext::new(trace, span, flags, true, TraceState::NONE)).filter(SpanContext::is_valid)
}
