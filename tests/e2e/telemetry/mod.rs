//! Traces, metrics and logs, as a collector, Prometheus and a reader of the log get them.

mod collector;
mod logs;
mod metrics;
mod prometheus;
mod traces;

use serde_json::Value;

use crate::harness::{Client, Market, Node, Plan, Seller};

/// A market with JSON logs, metrics on a free port in each process, and `settings` under `[telemetry]`.
async fn observed(plan: Plan, seller: Seller, settings: &str) -> Market {
    let table = format!("[telemetry]\nmetrics_listen = '127.0.0.1:0'\nlog_format = 'json'\n{settings}");
    let market = Market::new(plan.setting(&table), seller).await;
    let exports_soon = [("OTEL_BSP_SCHEDULE_DELAY", "50"), ("OTEL_METRIC_EXPORT_INTERVAL", "200")];
    if settings.contains("otlp_endpoint") {
        restart_with(&market, &exports_soon).await;
    }
    market
}

async fn restart_with(market: &Market, variables: &[(&str, &str)]) {
    for node in market.nodes() {
        let mut command = node.command();
        command.envs(variables.iter().copied());
        node.launch_as(command);
    }
    futures::future::join_all(market.nodes().iter().map(Node::ready)).await;
}

/// The lines of a node's log that have `message`.
fn logged(node: &Node, message: &str) -> Vec<Value> {
    let log = node.log();
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter(|line| line["message"] == message).collect()
}

fn metrics_address(node: &Node) -> String {
    logged(node, "serving metrics").last().unwrap()["address"].as_str().unwrap().into()
}

async fn get(url: impl reqwest::IntoUrl) -> reqwest::Result<String> {
    reqwest::Client::builder().no_proxy().build()?.get(url).send().await?.text().await
}

/// The `number`th trace of a test, as a backend would begin it.
#[derive(Clone, Copy)]
struct Trace(u32);

impl Trace {
    const PARENT: &str = "00f067aa0ba902b7";

    fn id(self) -> String {
        format!("4bf92f3577b34da6a3ce929d{:08x}", self.0)
    }

    fn header(self, flags: &str) -> String {
        format!("00-{}-{}-{flags}", self.id(), Self::PARENT)
    }

    fn sampled(self, market: &Market) -> Client {
        market.with_header("traceparent", &self.header("01"))
    }
}
