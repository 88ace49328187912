//! The dashboard and the alert rules, against the real Prometheus and `promtool`.

use std::{fs, process::Command};

use serde_json::Value;
use url::Url;

use super::{collector::Collector, get, metrics_address, observed};
use crate::{
    harness::{Order, Plan, Ports, Process, Seller, digest_of, eventually, in_checkout, run, run_with_input},
    verification::lab::{Folder, VERIFIED},
};

fn read(path: &str) -> String {
    fs::read_to_string(in_checkout(path)).unwrap()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_')
}

fn promtool(arguments: &str) -> Command {
    let mut command = Command::new("promtool");
    command.args(arguments.split(' ')).current_dir(in_checkout("deploy/observability"));
    command
}

#[test]
fn each_alert_links_to_its_entry_in_the_runbook() {
    let (rules, runbook) = (read("deploy/observability/alerts.yml"), read("docs/runbook.md"));
    let values = |key| rules.lines().filter_map(|line| line.trim().strip_prefix(key)).collect::<Vec<_>>();
    let entries: Vec<_> = runbook.lines().filter_map(|line| line.strip_prefix("## ")).collect();
    let links: Vec<_> =
        entries.iter().map(|entry| format!("docs/runbook.md#{}", entry.to_lowercase())).collect();
    assert!(!entries.is_empty());
    assert_eq!(values("- alert: "), entries);
    assert_eq!(values("runbook_url: "), links);
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_passes_the_rules_and_their_tests() {
    run(promtool("check rules --lint-fatal alerts.yml")).await.succeeds();
    run(promtool("test rules alerts.test.yml")).await.succeeds();
}

#[tokio::test]
#[ignore = "needs Prometheus"]
async fn prometheus_scrapes_every_metric_and_answers_every_panel() {
    let collector = Collector::start();
    let market = observed(Plan::default().apart(), Seller::http(), &collector.setting()).await;
    let (targets, ports): (Vec<_>, _) =
        (market.nodes().iter().map(metrics_address).collect(), Ports::reserve(1));
    let config = serde_json::json!({
        "global": {"scrape_interval": "250ms"},
        "rule_files": [in_checkout("deploy/observability/alerts.yml")],
        "scrape_configs": [{"job_name": "quittance", "static_configs": [{"targets": targets}]}],
    });
    fs::write(market.folder().join("prometheus.yml"), config.to_string()).unwrap();
    let mut server = Command::new("prometheus");
    server.current_dir(market.folder()).args(["--config.file=prometheus.yml", "--storage.tsdb.path=series"]);
    server.arg(format!("--web.listen-address={}", ports.address(0)));
    let _server = Process::spawn(&mut server, &market.folder().join("prometheus.log"));

    market.buy(Order::new("allowed")).await;
    market.buy(Order::new("denied").expecting(digest_of("1"))).await;
    market.with_token("wrong").invoke(Order::new("refused")).await.unwrap_err();
    let problem = market.publish(&Folder::puppet("puppet")).await;
    market.submit(&problem, VERIFIED).await;
    market.seller.stall();
    market.begin(Order::new("open")).await;

    let answered = async |query: &str| {
        let url =
            Url::parse_with_params(&format!("http://{}/api/v1/query", ports.address(0)), [("query", query)]);
        let url = url.unwrap();
        eventually(&format!("there is data for {query}"), async || {
            let answer: Value = serde_json::from_str(&get(url.clone()).await.ok()?).ok()?;
            assert_ne!(answer["errorType"], "bad_data", "{query}: {answer}");
            answer["data"]["result"].as_array().filter(|series| !series.is_empty()).map(drop)
        })
        .await;
    };
    answered("sum(up) == 4").await;

    let (dashboard, rules) =
        (read("deploy/observability/dashboard.json"), read("deploy/observability/alerts.yml"));
    for metric in words(&dashboard).chain(words(&rules)).filter(|word| word.starts_with("quittance_")) {
        answered(metric).await;
    }
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row");
    for target in panels.flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let query = target["expr"].as_str().unwrap();
        answered(&query.replace("$job", "quittance").replace("$__rate_interval", "1m")).await;
    }

    let manual = read("docs/observability.md");
    for target in targets {
        let page = get(format!("http://{target}/metrics")).await.unwrap();
        run_with_input(promtool("check metrics"), &page).await.succeeds();
        for metric in page.lines().filter_map(|line| words(line.strip_prefix("# TYPE quittance_")?).next()) {
            assert!(
                manual.contains(&format!("`quittance_{metric}`")),
                "quittance_{metric} is not documented"
            );
        }
    }
}
