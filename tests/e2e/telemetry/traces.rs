//! One trace for each call.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::{
    Trace,
    collector::{Collector, Span},
    logged, observed,
};
use crate::harness::{Link, Order, Plan, Proxy, Reply, Seller, Service, quittance, run, until};

/// Once these have arrived, so have the spans that ended before them.
const WHOLE: [&str; 5] = ["Invoke", "Hold", "Check", "Settle", "Sign"];

/// Each span as its service and its path from the backend's span.
fn outline(spans: &[Span]) -> BTreeSet<String> {
    let path = |span| {
        let parent = |span: &&Span| {
            let is_top = span.parent == Trace::PARENT;
            (!is_top)
                .then(|| spans.iter().find(|it| it.id == span.parent).expect("its parent is in the trace"))
        };
        let mut names: Vec<_> =
            std::iter::successors(Some(span), parent).map(|it| it.name.as_str()).collect();
        names.reverse();
        names.join("/")
    };
    spans.iter().map(|span| format!("{} {}", span.service, path(span))).collect()
}

fn named<'a>(spans: &'a [Span], name: &str) -> &'a Span {
    spans.iter().find(|span| span.name == name).unwrap()
}

#[track_caller]
fn assert_crosses_all_services(spans: &[Span]) {
    let outline = outline(spans);
    for expected in [
        "quittance-admission Invoke",
        "quittance-admission Invoke/admit",
        "quittance-admission Invoke/commit",
        "quittance-admission Invoke/call",
        "quittance-payments Invoke/hold/Hold",
        "quittance-verification Invoke/check/Check",
        "quittance-payments Invoke/capture/Settle",
        "quittance-signer Invoke/sign/Sign",
    ] {
        assert!(outline.contains(expected), "no `{expected}` in {outline:#?}");
    }
}

#[tokio::test]
async fn a_trace_runs_from_the_backend_through_four_services_to_the_seller() {
    for (plan, seller) in [(Plan::default(), Seller::http()), (Plan::default().apart(), Seller::grpc())] {
        let (collector, trace) = (Collector::start(), Trace(1));
        let market = observed(plan, seller, &collector.setting()).await;
        let purchase = trace.sampled(&market).buy(Order::new("r1")).await;

        let spans = collector.trace(&trace.id(), &WHOLE).await;
        assert_crosses_all_services(&spans);
        let root = &named(&spans, "Invoke").attributes;
        assert_eq!((&*root["quittance.operation"], &*root["quittance.decision"]), (purchase.id(), "allow"));
        let sent = &market.seller.calls()[0].headers["traceparent"];
        assert_eq!(*sent, format!("00-{}-{}-01", trace.id(), named(&spans, "call").id));
    }
}

#[tokio::test]
async fn calls_that_share_a_batch_keep_their_own_traces() {
    let collector = Collector::start();
    let market = observed(Plan::default(), Seller::grpc(), &collector.setting()).await;
    market.seller.stall();
    let begin = async |number| Trace(number).sampled(&market).begin(Order::new(number).price(1)).await;
    let operations = join_all((0..40).map(begin)).await;
    market.seller.called(40).await;
    market.seller.proceed();

    for (number, operation) in (0..).zip(operations) {
        let spans = collector.trace(&Trace(number).id(), &WHOLE).await;
        assert_crosses_all_services(&spans);
        assert_eq!(named(&spans, "Invoke").attributes["quittance.operation"], operation);
    }
    let is_shared = |span: &Span| span.attributes.get("quittance.batch.size").is_some_and(|size| size != "1");
    assert!(collector.spans().iter().any(is_shared));
}

#[tokio::test]
async fn a_trace_says_why_a_call_was_denied() {
    let (collector, trace) = (Collector::start(), Trace(1));
    let market = observed(Plan::default(), Seller::http(), &collector.setting()).await;
    market.seller.answer(Reply::json("{}").status(503));
    trace.sampled(&market).buy(Order::new("r1")).await;

    let spans = collector.trace(&trace.id(), &["Invoke", "Settle"]).await;
    assert!(outline(&spans).contains("quittance-payments Invoke/release/Settle"));
    assert_eq!(named(&spans, "Invoke").attributes["quittance.guard"], "seller");
    assert_eq!(named(&spans, "call").error, "the seller answered with HTTP status 503");
}

#[tokio::test]
async fn a_call_that_parks_goes_on_in_its_trace() {
    let (collector, trace) = (Collector::start(), Trace(1));
    let market = observed(Plan::default().apart(), Seller::http(), &collector.setting()).await;
    market.proxy(Service::Signer).set(Link::Cut);
    trace.sampled(&market).begin(Order::new("r1")).await;
    let parked = collector.trace(&trace.id(), &["Invoke"]).await;
    assert!(named(&parked, "sign").error.contains("did not answer"));

    market.proxy(Service::Signer).set(Link::Up);
    let has_ended = |span: &Span| span.name == "Resume" && span.attributes.contains_key("quittance.decision");
    until("the call has ended", async || collector.spans().iter().any(has_ended)).await;
    let spans = collector.trace(&trace.id(), &WHOLE).await;
    assert!(outline(&spans).contains("quittance-signer Invoke/Resume/sign/Sign"));
}

#[tokio::test]
async fn the_backend_decides_what_is_sampled_and_the_ratio_decides_the_rest() {
    for (ratio, traces) in [(0, 1), (1, 3)] {
        let collector = Collector::start();
        let settings = format!("{}trace_sample_ratio = {ratio}", collector.setting());
        let market = observed(Plan::default(), Seller::http(), &settings).await;
        let unsampled = Trace(1).header("00");
        market.with_header("traceparent", &unsampled).buy(Order::new("unsampled")).await;
        market.with_header("traceparent", "nonsense").buy(Order::new("malformed")).await;
        market.buy(Order::new("untraced")).await;
        Trace(2).sampled(&market).buy(Order::new("last")).await;

        collector.trace(&Trace(2).id(), &WHOLE).await;
        let seen: BTreeSet<_> = collector.spans().into_iter().map(|span| span.trace).collect();
        assert!(seen.len() == traces && !seen.contains(&Trace(1).id()), "{seen:?}");
        let calls = market.seller.calls();
        assert_eq!(calls[0].headers["traceparent"], unsampled);
        assert_eq!(calls[2].headers.contains_key("traceparent"), ratio == 1);
    }
}

#[tokio::test]
async fn a_dead_collector_is_logged_once_and_holds_nothing_up() {
    let collector = Collector::start();
    let way = Proxy::to(collector.address);
    way.set(Link::Cut);
    let market = observed(Plan::default(), Seller::http(), &format!("otlp_endpoint = '{}'", way.url())).await;
    let node = market.node(Service::Admission);
    let buy = async |number| {
        assert!(Trace(number).sampled(&market).buy(Order::new(number).price(1)).await.output.is_some())
    };

    for number in 0..10 {
        buy(number).await;
        let failures = r#"quittance_export_failures_total{signal="traces"}"#;
        until("exports fail", async || {
            super::metrics::scrape(node).await.get(failures) > Some(&number.into())
        })
        .await;
    }
    let complaints = logged(node, "cannot export to the collector");
    assert_eq!(complaints.iter().filter(|line| line["signal"] == "traces").count(), 1);
    assert!(node.log().lines().count() < 30, "{}", node.log());

    way.set(Link::Up);
    let mut numbers = 10..;
    until("spans arrive again", async || {
        buy(numbers.next().unwrap()).await;
        !logged(node, "the collector is back").is_empty() && !collector.spans().is_empty()
    })
    .await;

    // A collector that takes connections and never answers is the slowest kind.
    way.set(Link::Stalled);
    join_all(numbers.take(200).map(buy)).await;
    assert!(node.stop().await.success());
}

#[tokio::test]
async fn the_benchmark_can_pay_for_telemetry() {
    let mut bench = quittance();
    bench.args("bench --json --calls 20 --warmup 0 --payers 4 --telemetry 1".split(' '));
    let figures = run(bench).await.succeeds().json();
    assert!(figures["spans"].as_u64() > Some(0), "{figures}");
}
