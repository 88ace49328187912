//! The Helm chart, as far as it can be tried with no container engine.

mod api_server;
mod database;
mod pod;
mod rollout;

use std::process::Command;

use serde_json::Value;

use crate::harness::{in_checkout, run, run_with_input};

const NAMESPACE: &str = "shop";

/// `kubectl` or `helm`, with no cluster of whoever runs the tests.
fn tool(name: &str, arguments: &str) -> Command {
    let mut command = Command::new(name);
    command.args(arguments.split_whitespace()).env("KUBECONFIG", "/dev/null").current_dir(in_checkout(""));
    command
}

async fn render(options: &str) -> String {
    let arguments = format!("template quittance deploy/chart --namespace {NAMESPACE} {options}");
    run(tool("helm", &arguments)).await.succeeds().stdout
}

/// Kubernetes objects.
struct Manifest(Vec<Value>);

impl Manifest {
    async fn parse(yaml: &str) -> Self {
        let json =
            run_with_input(tool("kubectl", "label --local --filename - unused- --output json"), yaml).await;
        Self(
            serde_json::Deserializer::from_str(&json.succeeds().stdout)
                .into_iter()
                .map(Result::unwrap)
                .collect(),
        )
    }

    #[track_caller]
    fn get(&self, kind: &str, name: &str) -> &Value {
        let found = self.0.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name);
        found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    /// The objects that make pods, each with its pods' template.
    fn templates(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().filter_map(|it| Some((text(&it["metadata"]["name"]), it["spec"].get("template")?)))
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

fn selects(selector: &Value, template: &Value) -> bool {
    selector.as_object().unwrap().iter().all(|(label, value)| template["metadata"]["labels"][label] == *value)
}

#[tokio::test]
#[ignore = "needs helm and kubectl"]
async fn only_the_signer_has_the_key_and_only_admission_reaches_it() {
    let chart = Manifest::parse(&render("--set secrets.stripe=stripe-keys").await).await;
    let those = |test: &dyn Fn(&Value) -> bool| -> Vec<_> {
        chart.templates().filter(|(_, template)| test(template)).map(|(name, _)| name).collect()
    };
    assert_eq!(
        those(&|template| template.to_string().contains("quittance-signing-keys")),
        ["quittance-signer"]
    );
    assert_eq!(those(&|template| template.to_string().contains("stripe-keys")), ["quittance-payments"]);
    assert!(chart.0.iter().all(|object| object["kind"] != "Secret"), "an upgrade could replace a Secret");

    let policy = &chart.get("NetworkPolicy", "quittance-signer")["spec"];
    assert_eq!(
        those(&|template| selects(&policy["podSelector"]["matchLabels"], template)),
        ["quittance-signer"]
    );
    let rules: Vec<_> = items(&policy["ingress"])
        .filter(|rule| rule["ports"] != serde_json::json!([{"port": "metrics"}]))
        .collect();
    let [peer] = rules.iter().flat_map(|rule| rule["from"].as_array().unwrap()).collect::<Vec<_>>()[..]
    else {
        panic!("{rules:#?}")
    };
    assert_eq!(
        those(&|template| selects(&peer["podSelector"]["matchLabels"], template)),
        ["quittance-admission"]
    );

    assert_eq!(
        chart.get("Service", "quittance-signer")["metadata"]["labels"]["app.kubernetes.io/version"],
        env!("CARGO_PKG_VERSION")
    );
    let misspelt = run(tool("helm", "template deploy/chart --set services.signer.replica=3")).await.exits(1);
    assert!(misspelt.stderr.contains("replica"), "{misspelt:?}");
}
