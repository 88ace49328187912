//! What the log says and what it never says, and the settings.

use std::{fs, time::Duration};

use super::{Trace, collector::Collector, logged, metrics::scrape, observed, restart_with};
use crate::harness::{Order, Plan, REPORT, Reply, Seller, Service, digest_of, quittance, run};

#[tokio::test]
async fn a_denied_or_slow_call_is_logged_with_its_ids_and_its_cause() {
    let market = observed(Plan::default(), Seller::http(), "").await;
    let backend = market.with_header("traceparent", &Trace(1).header("00"));
    let denied = backend.buy(Order::new("denied").expecting(digest_of("1"))).await;
    market.seller.answer(Reply::json(REPORT).after(Duration::from_secs(1)));
    let slow = market.buy(Order::new("slow")).await;

    let lines = logged(market.node(Service::Admission), "a call ended");
    assert_eq!(lines.len(), 2);
    for (index, key, value) in [
        (0, "operation", denied.id()),
        (0, "trace_id", &Trace(1).id()),
        (0, "guard", "delivery_contract"),
        (0, "seller", "acme"),
        (1, "operation", slow.id()),
        (1, "decision", "allow"),
    ] {
        assert_eq!(lines[index][key], value, "{key}");
    }
    assert!(lines[1]["slowest_step_ms"].as_u64() >= Some(1000), "{}", lines[1]);
}

#[tokio::test]
async fn no_token_argument_or_output_reaches_a_log_a_span_or_a_label() {
    const SECRET: &str = "hush-hush";
    let quoted = format!(r#"{{"{SECRET}":"{SECRET}"}}"#);
    for seller in [Seller::http(), Seller::grpc()] {
        let collector = Collector::start();
        let market = observed(Plan::default(), seller, &collector.setting()).await;
        restart_with(&market, &[("RUST_LOG", "trace"), ("OTEL_BSP_SCHEDULE_DELAY", "50")]).await;
        let grant =
            market.admission().issue_grant(Order::new("g").grant(9)).await.unwrap().into_inner().token;
        let order = |id: usize| Order::new(id).arguments(&quoted);

        let backend = Trace(1).sampled(&market);
        let replies = [
            Reply::json(&quoted),
            Reply::json(&quoted).status(500),
            Reply::json(&quoted).then_cut(),
            Reply::json(SECRET),
            Reply::json(format!(r#"{{"{SECRET}":1,"{SECRET}":2}}"#)),
        ];
        for (id, reply) in replies.into_iter().enumerate() {
            market.seller.answer(reply);
            assert_eq!(backend.buy(order(id).under(&[&grant])).await.output, None);
        }
        market.seller.answer(Reply::json(&quoted));
        backend.invoke(order(10).arguments(SECRET)).await.unwrap_err();
        backend.invoke(order(11).under(&[SECRET])).await.unwrap_err();
        market.with_token(SECRET).invoke(order(12)).await.unwrap_err();
        let paid = Trace(2).sampled(&market).buy(order(13).expecting(digest_of(&quoted))).await;
        assert_eq!(paid.output.as_ref(), Some(&quoted));
        collector.trace(&Trace(2).id(), &["Invoke", "Settle", "Check", "Sign"]).await;

        let node = market.node(Service::Admission);
        assert!(node.log().contains(r#""level":"TRACE""#) && logged(node, "a call ended").len() >= 5);
        let told = format!("{}\n{:#?}\n{:#?}", node.log(), collector.spans(), scrape(node).await);
        let token = |file| fs::read_to_string(market.data().join(file)).unwrap();
        for secret in [SECRET, &grant, token("client.token").trim(), token("admission.token").trim()] {
            assert_eq!(told.lines().find(|line| line.contains(secret)), None);
        }
    }
}

#[tokio::test]
async fn a_bad_setting_stops_the_start_and_is_named() {
    let taken = Collector::start();
    let folder = tempfile::tempdir().unwrap();
    for line in [
        "trace_sample_ratio = 1.5",
        "trace_sample_ratio = nan",
        &format!("otlp_endpoint = '{}'", taken.address),
        &format!("otlp_endpoint = 'http://{}/v1/traces'", taken.address),
        "metrics_listen = '9464'",
        &format!("metrics_listen = '{}'", taken.address),
        "log_format = 'xml'",
        "metric_listen = '127.0.0.1:0'",
    ] {
        fs::write(folder.path().join("quittance.toml"), format!("[telemetry]\n{line}")).unwrap();
        let mut up = quittance();
        up.args(["up", "--port", "0", "--data"]).arg(folder.path());
        let (said, (key, _)) = (run(up).await.exits(1).stderr, line.split_once(' ').unwrap());
        assert!(said.contains(key), "{line}: {said}");
    }
}
