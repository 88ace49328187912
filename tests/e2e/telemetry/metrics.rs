//! What the metrics count.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::metrics::v1::{metric::Data, number_data_point::Value};
use quittance_proto::{admission::v1::Seller as Listing, common::v1::Rail, payments::v1 as payments};
use tonic::Code;

use super::{collector::Collector, get, metrics_address, observed};
use crate::harness::{Link, Node, Order, Plan, REPORT, Reply, Seller, Service, digest_of, refusal, until};

/// Each series, as Prometheus would read it.
pub async fn scrape(node: &Node) -> BTreeMap<String, f64> {
    let page = get(format!("http://{}/metrics", metrics_address(node))).await.unwrap();
    let samples =
        page.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(series, value)| (series.into(), value.parse().unwrap())).collect()
}

#[track_caller]
fn assert_has(metrics: &BTreeMap<String, f64>, expected: &[(&str, u32)]) {
    for (series, value) in expected {
        assert_eq!(metrics.get(&format!("quittance_{series}")), Some(&f64::from(*value)), "{series}");
    }
}

#[tokio::test]
async fn decisions_and_money_are_counted_once_for_prometheus_and_over_otlp() {
    let collector = Collector::start();
    let market = observed(Plan::default(), Seller::http(), &collector.setting()).await;
    market.seller.answer(Reply::json(REPORT).cost(70));
    let paid = market.buy(Order::new("allowed")).await;
    market.buy(Order::new("allowed")).await;
    market.buy(Order::new("mismatch").expecting(digest_of("1"))).await;
    market.buy(Order::new("dear").price(5000)).await;
    market.buy(Order::new("prepaid").unconstrained().rail(Rail::PrepaidFinal).price(5)).await;
    market.seller.answer(Reply::json(REPORT).then_cut());
    market.buy(Order::new("cut")).await;
    let repeat = payments::SettleItem {
        tenant: market.tenant(),
        hold_id: paid.id().into(),
        ending: Some(payments::settle_item::Ending::Capture(70)),
        ..Default::default()
    };
    market.as_admission().payments().settle(payments::SettleRequest { items: vec![repeat] }).await.unwrap();
    refusal(market.with_token("wrong").invoke(Order::new("r")).await, Code::Unauthenticated);

    let metrics = scrape(market.node(Service::Admission)).await;
    assert_has(
        &metrics,
        &[
            (r#"decisions_total{decision="allow",guard="none"}"#, 2),
            (r#"decisions_total{decision="deny",guard="delivery_contract"}"#, 1),
            (r#"decisions_total{decision="deny",guard="funds"}"#, 1),
            (r#"decisions_total{decision="deny",guard="hash_agreement"}"#, 0),
            (r#"decisions_total{decision="incomplete",guard="none"}"#, 1),
            (r#"money_held_total{currency="USD"}"#, 305),
            (r#"money_captured_total{currency="USD"}"#, 75),
            (r#"money_released_total{currency="USD"}"#, 230),
            (r#"seller_duration_seconds_count{seller="acme",tenant="default"}"#, 4),
            (r#"seller_not_allowed_total{seller="acme",tenant="default"}"#, 2),
            (r#"step_duration_seconds_count{step="sign"}"#, 5),
            (r#"step_failures_total{step="call"}"#, 1),
            (r#"queue_items_total{queue="admission.hold"}"#, 5),
            (
                r#"refusals_total{code="Unauthenticated",component="admission",reason="UNKNOWN_CREDENTIAL"}"#,
                1,
            ),
            ("call_duration_seconds_count", 5),
            ("signatures_total", 5),
        ],
    );
    assert_eq!(market.balance("bob").await, (75, 0));
    assert!(!metrics.keys().any(|series| series.contains("unnamed")), "a queue has no `NAME`");

    until("the collector has the same sum", async || {
        let data = collector.metric("quittance.money.captured").and_then(|metric| metric.data);
        matches!(data, Some(Data::Sum(sum)) if sum.data_points[0].value == Some(Value::AsInt(75)))
    })
    .await;
}

#[tokio::test]
async fn trouble_shows_as_queues_stuck_operations_and_refusals() {
    let plan = Plan::default().apart().setting("stuck_after_failures = 1\nmax_busy_calls = 8");
    let market = observed(plan, Seller::http(), "").await;
    let node = market.node(Service::Admission);
    let value =
        async |series: &str| scrape(node).await.get(&format!("quittance_{series}")).copied().unwrap_or(0.0);

    // Two batches hang, and the calls behind them queue up until there is no room for more.
    market.proxy(Service::Payments).set(Link::Stalled);
    let mut begun = 0;
    while market.invoke(Order::new(begun).wait(Default::default())).await.is_ok() {
        begun += 1;
    }
    assert!(value(r#"queue_depth{queue="admission.hold"}"#).await > 0.0);
    assert_eq!(
        value(r#"refusals_total{code="Unavailable",component="admission",reason="OVERLOADED"}"#).await,
        1.0
    );

    market.proxy(Service::Payments).set(Link::Cut);
    // A scrape may fall between the updates of two gauges.
    until("all are open and stuck, and have an age", async || {
        let all = scrape(node).await;
        let by_state = |name: &'static str| {
            all.iter().filter(move |(series, _)| series.starts_with(name)).map(|(_, it)| *it)
        };
        let oldest = by_state("quittance_operations_oldest_age_seconds").fold(0.0, f64::max);
        all.get("quittance_operations_stuck") == Some(&f64::from(begun))
            && by_state("quittance_operations_open").sum::<f64>() == f64::from(begun)
            && (0.001..600.0).contains(&oldest)
    })
    .await;

    market.proxy(Service::Payments).set(Link::Up);
    until("the gauges are back at zero", async || {
        scrape(node)
            .await
            .iter()
            .all(|(series, value)| !series.starts_with("quittance_operations_") || *value == 0.0)
    })
    .await;
}

#[tokio::test]
async fn made_up_sellers_and_currencies_do_not_add_series_without_end() {
    let market = observed(Plan::default(), Seller::grpc(), "").await;
    let trade = async |number| {
        let name = format!("C{number}");
        let account = payments::CreateAccountRequest { account_id: name.clone(), currency: name.clone() };
        market.payments().create_account(account).await.unwrap();
        let deposit = payments::DepositRequest {
            request_id: "d".into(),
            account_id: name.clone(),
            amount: 1,
            ..Default::default()
        };
        market.payments().deposit(deposit).await.unwrap();
        market.register(Listing { payee: name.clone(), ..market.seller.listing(&name) }).await;
        assert!(market.buy(Order::new("r").seller(&name).payer(&name).price(1)).await.output.is_some());
    };
    futures::future::join_all((0..60).map(trade)).await;

    let metrics = scrape(market.node(Service::Admission)).await;
    let count = |name| metrics.keys().filter(|series| series.starts_with(name)).count();
    assert_eq!((count("quittance_money_held_total"), count("quittance_seller_not_allowed_total")), (33, 51));
    assert_has(
        &metrics,
        &[
            (r#"money_held_total{currency="(other)"}"#, 28),
            (r#"seller_duration_seconds_count{seller="(other)",tenant="(other)"}"#, 10),
        ],
    );
}
