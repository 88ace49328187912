//! Follows a driver from step to step, and turns what it sees into metrics, spans and a line in the log.

use std::{
    num::NonZeroU32,
    sync::LazyLock,
    time::{Duration, Instant},
};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use quittance_formats::receipt::Decision;
use quittance_runtime::{
    now,
    telemetry::{Span, SpanKind, Tracer, trace_id},
};

use crate::{
    domain::{Effect, Event, Operation, Reply, Write},
    metrics::{METRICS, SellerMetrics},
    store::Store,
};

const TRACER: Tracer = Tracer("admission");

/// A call that takes longer is logged even if it is allowed.
const SLOW: Duration = Duration::from_secs(1);
const LINES_PER_SECOND: Quota = Quota::per_second(NonZeroU32::new(100).expect("it is not zero"));

/// One allowance for allowed calls and one for the rest, so that slow calls do not crowd out denials.
static LINES: LazyLock<[DefaultDirectRateLimiter; 2]> =
    LazyLock::new(|| [(); 2].map(|()| RateLimiter::direct(LINES_PER_SECOND)));

#[derive(Default)]
pub struct Timeline {
    /// The context of this driver's span if it has one, and otherwise the caller's.
    traceparent: String,
    /// When this replica admitted the call. Absent once it has been taken over.
    admitted: Option<Instant>,
    step: Option<Step>,
    slowest: (Duration, &'static str),
    span: Option<Span>,
}

struct Step {
    name: &'static str,
    started: Instant,
    span: Option<(Span, String)>,
}

impl Timeline {
    /// Begins a live call, with the step that stores it.
    pub fn admit(traceparent: String) -> Self {
        let mut timeline = Self::under(TRACER.enter("Invoke", &traceparent), traceparent);
        timeline.admitted = Some(timeline.begin_step("admit"));
        timeline
    }

    fn under(span: Option<Span>, caller: String) -> Self {
        Self { traceparent: span.as_ref().map_or(caller, Span::traceparent), span, ..Self::default() }
    }

    /// Names the operation. One that is taken over goes on in the trace that it was parked with.
    pub async fn follow(&mut self, operation: &Operation, store: &Store) {
        if self.admitted.is_none() && TRACER.is_on() {
            let parked = store.kept_trace(&operation.key()).await.ok().flatten().unwrap_or_default();
            *self = Self::under(TRACER.child("Resume", SpanKind::Internal, &parked), parked);
        }
        if let Some(span) = &mut self.span {
            span.set("quittance.operation", operation.id);
            span.set("quittance.tenant", &operation.request.tenant);
            span.set("quittance.seller", &operation.request.seller);
            span.set("quittance.tool", &operation.request.tool);
        }
    }

    /// The context to send with the present step.
    pub fn traceparent(&self) -> &str {
        self.step.as_ref().and_then(|step| step.span.as_ref()).map_or(&self.traceparent, |(_, own)| own)
    }

    pub fn trace_id(&self) -> Option<&str> {
        trace_id(&self.traceparent)
    }

    pub async fn begin(&mut self, effect: &Effect, operation: &Operation, store: &Store) {
        // Only a sampled call that parks pays for this commit. If it fails, the trace ends here.
        if matches!(effect, Effect::Commit(Write::Park { .. }))
            && self.admitted.is_some()
            && self.span.is_some()
        {
            let _ = store.keep_trace(&operation.key(), &self.traceparent).await;
        }
        self.begin_step(effect.into());
    }

    fn begin_step(&mut self, name: &'static str) -> Instant {
        let span = self.span.as_ref().and_then(|_| TRACER.child(name, SpanKind::Client, &self.traceparent));
        let span = span.map(|span| {
            let traceparent = span.traceparent();
            (span, traceparent)
        });
        self.step.insert(Step { name, started: Instant::now(), span }).started
    }

    /// Ends the present step with what came of it.
    pub fn end(&mut self, event: &Event, operation: &Operation) {
        let Some(Step { name, started, span }) = self.step.take() else { return };
        let (took, metrics) = (started.elapsed(), METRICS.steps.of([name]));
        metrics.duration.record(took.as_secs_f64());
        self.slowest = self.slowest.max((took, name));
        if let Event::Replied(_) = event {
            seller_of(operation).duration.record(took.as_secs_f64());
        }
        let failure: &dyn std::fmt::Display = match event {
            Event::Faltered(cause) | Event::Contradicted(cause) => cause,
            Event::Replied(Reply::Failed(failure)) => failure,
            _ => return,
        };
        metrics.failures.add(1);
        if let Some((mut span, _)) = span {
            span.fail(failure);
        }
    }

    /// Ends the driver's last commit. `has_ended` says whether that commit stored the receipt.
    pub fn stop(mut self, operation: &Operation, has_ended: bool) {
        self.end(&Event::Committed, operation);
        if let Some(span) = &mut self.span {
            span.set("quittance.state", operation.state());
        }
        if let Some((conclusion, _)) = operation.ending().filter(|_| has_ended) {
            self.report(operation, &conclusion.outcome.decision());
        }
    }

    fn report(mut self, operation: &Operation, decision: &Decision) {
        let (decision, guard, reason) = match decision {
            Decision::Allow => ("allow", "none", None),
            Decision::Deny { guard, reason } => ("deny", guard.as_str(), Some(reason)),
            Decision::Incomplete { reason } => ("incomplete", "none", Some(reason)),
        };
        let took = self.admitted.map_or_else(|| now().since(operation.id.generated_at()), |at| at.elapsed());
        METRICS.decisions.of([decision, guard]).add(1);
        METRICS.calls.record(took.as_secs_f64());
        if reason.is_some() && operation.was_dispatched() && operation.seller().is_some() {
            seller_of(operation).not_allowed.add(1);
        }
        if let Some(span) = &mut self.span {
            span.set("quittance.decision", decision);
            span.set("quittance.guard", guard);
            reason.inspect(|reason| span.set("quittance.reason", reason));
        }

        if (reason.is_some() || took >= SLOW) && LINES[usize::from(reason.is_some())].check().is_ok() {
            let milliseconds = |time: Duration| u64::try_from(time.as_millis()).ok();
            tracing::info!(
                operation = %operation.id,
                trace_id = self.trace_id(),
                tenant = %operation.request.tenant,
                seller = %operation.request.seller,
                decision,
                guard,
                reason,
                duration_ms = milliseconds(took),
                slowest_step = self.slowest.1,
                slowest_step_ms = milliseconds(self.slowest.0),
                "a call ended"
            );
        }
    }
}

fn seller_of(operation: &Operation) -> &'static SellerMetrics {
    METRICS.sellers.of([operation.request.tenant.as_str(), operation.request.seller.as_str()])
}
