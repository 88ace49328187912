//! The demo, and the public command lines, run by a shell exactly as they are written.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use serde_json::json;

use super::{command_in, start};
use crate::harness::{Deployment, Process, Ran, Service, in_checkout, quittance, run};

const SELLER_URL: &str = "http://127.0.0.1:9000";

/// A sample seller, with what it printed about itself.
struct Shop {
    url: String,
    report_digest: String,
    _process: Process,
}

impl Shop {
    async fn open(mut command: Command, folder: &Path) -> Self {
        let log = folder.join("seller.log");
        command.args(["--port", "0"]);
        let (_process, report) = start(command, &log, "report ").await;
        let printed = fs::read_to_string(log).unwrap();
        let url = printed.split_whitespace().find(|word| word.starts_with("http://")).unwrap().into();
        Self { url, report_digest: report.split_whitespace().nth(1).unwrap().into(), _process }
    }
}

/// Runs `script` in the deployment's folder, with the binary under test as `quittance`.
async fn shell(deployment: &Deployment, script: &str) -> Ran {
    let mut shell = Command::new("sh");
    shell.args(["-ec", &format!("quittance() {{ \"$BINARY\" \"$@\"; }}\n{script}")]);
    shell
        .env("BINARY", quittance().get_program())
        .env_remove("QUITTANCE_CONFIG")
        .current_dir(deployment.folder());
    run(shell).await
}

async fn take_the_tour(seller: Command) {
    let deployment = Deployment::up().await;
    let shop = Shop::open(seller, deployment.folder()).await;
    let line = async |line: &str| {
        shell(&deployment, &format!("export QUITTANCE_CONFIG=data/client.toml\n{line}")).await
    };
    let call = |digest: &str, id: &str| {
        format!(
            r#"quittance call acme report --payer alice --price 100 --digest {digest} --args '{{"q":1}}' --request-id {id} --json"#
        )
    };

    line("quittance account create alice --currency USD").await.succeeds();
    line("quittance account create bob --currency USD").await.succeeds();
    line("quittance account deposit alice 1000 --request-id d1").await.succeeds();
    line(&format!("quittance seller add acme --url {} --payee bob --timeout 2s", shop.url)).await.succeeds();

    let paid = line(&call(&shop.report_digest, "r1")).await.succeeds();
    let answer = paid.json();
    assert_eq!(answer["state"], "completed");
    assert_eq!(answer["output"], json!({"title": "Widget sales", "quarter": "Q3", "units": 1250}));
    assert_eq!(line(&call(&shop.report_digest.to_uppercase(), "r1")).await.succeeds().stdout, paid.stdout);

    let denied = line(&call(&"a".repeat(64), "r2")).await.exits(3).json();
    assert_eq!(denied["state"], "denied_after_delivery");
    assert_eq!(denied.get("output"), None);
    let alice = line("quittance account show alice --json").await.succeeds().json();
    assert_eq!((&alice["available"], &alice["held"]), (&json!(900), &json!(0)));

    let (id, run_id) = (answer["operation_id"].as_str().unwrap(), answer["run_id"].as_str().unwrap());
    let operation = line(&format!("quittance operation show {id} --json")).await.succeeds().json();
    assert_eq!((&operation["state"], &operation["receipt"]), (&answer["state"], &answer["receipt"]));
    let run = line(&format!("quittance run show {run_id} --json")).await.succeeds().json();
    assert_eq!(run, deployment.run(run_id).await.unwrap());
    assert_eq!(run["result"], "verified");

    fs::write(deployment.folder().join("output.json"), format!("{:#}", answer["output"])).unwrap();
    assert_eq!(line("quittance digest output.json").await.succeeds().stdout.trim(), shop.report_digest);
    fs::write(deployment.folder().join("receipt.json"), format!("{:#}", denied["receipt"])).unwrap();
    line("quittance keys --json > keys.json").await.succeeds();
    line("quittance audit").await.succeeds();

    deployment.node(Service::Admission).kill();
    let verified = line("quittance receipt verify receipt.json --keys keys.json").await.succeeds();
    assert!(verified.stdout.contains("delivery_contract"), "{verified:?}");
}

#[tokio::test]
async fn the_public_lines_work_with_the_sample_seller() {
    take_the_tour(command_in(".".as_ref(), "demo seller")).await;
}

#[tokio::test]
#[ignore = "needs python3"]
async fn the_public_lines_work_with_the_python_seller() {
    let mut python = Command::new("python3");
    python.arg(in_checkout("examples/python-seller/seller.py"));
    take_the_tour(python).await;
}

/// Runs the README's blocks that start with each of `openings`, changing only their ports.
async fn follow_the_readme(openings: &[&str]) -> (Deployment, Shop, String) {
    let deployment = Deployment::up().await;
    symlink(deployment.data(), deployment.folder().join("quittance-data")).unwrap();
    let shop = Shop::open(command_in(deployment.folder(), "demo seller"), deployment.folder()).await;
    let admission = deployment.node(Service::Admission).address().to_string();

    let readme = fs::read_to_string(in_checkout("README.md")).unwrap();
    let mut printed = String::new();
    for opening in openings {
        let block = shell_blocks(&readme).find(|block| block.starts_with(opening)).expect(opening);
        let script = block.replace(SELLER_URL, &shop.url).replace("127.0.0.1:7400", &admission);
        printed = shell(&deployment, &script).await.succeeds().stdout;
    }
    (deployment, shop, printed)
}

pub fn shell_blocks(page: &str) -> impl Iterator<Item = &str> {
    page.split("```").filter_map(|block| block.strip_prefix("sh\n"))
}

#[tokio::test]
async fn the_readme_makes_a_paid_call() {
    let (deployment, ..) = follow_the_readme(&["quittance account"]).await;
    assert_eq!(deployment.balance("bob").await, (100, 0));
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn the_readme_makes_a_paid_call_through_reflection() {
    let (deployment, _, printed) = follow_the_readme(&["quittance account", "grpcurl"]).await;
    assert!(printed.contains("DECISION_ALLOW") && printed.contains("Widget sales"), "{printed}");
    assert_eq!(deployment.balance("bob").await, (200, 0));
}

#[tokio::test]
#[ignore = "needs jq"]
async fn the_manual_goes_on_from_the_readme_as_written() {
    let (deployment, _shop, _) = follow_the_readme(&["quittance account"]).await;
    symlink(in_checkout("examples"), deployment.folder().join("examples")).unwrap();
    for page in ["ledger", "grants", "refunds", "findings", "verification", "verified-payments", "books"] {
        let page = fs::read_to_string(in_checkout(&format!("docs/{page}.md"))).unwrap();
        shell(&deployment, &shell_blocks(&page).collect::<String>()).await.succeeds();
    }
    assert_eq!(deployment.balance("bob").await, (100 + 68 + 30 + 10 + 25 + 70 - 60, 0));
    deployment.cli("audit").await.succeeds();
}

#[tokio::test]
async fn the_demo_needs_no_set_up_and_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let demo = async |line| {
        let mut demo = command_in(folder.path(), line);
        // The demo would fail if it tried to use either of these.
        demo.env("QUITTANCE_DATABASE", "not a database").env("QUITTANCE_CONFIG", "missing.toml");
        demo.env("TMPDIR", folder.path());
        run(demo).await.succeeds()
    };

    let told = demo("demo").await;
    assert_eq!(told.stdout.matches("verified against the published keys").count(), 5, "{told:?}");
    assert_eq!(told.stderr, "");

    let story = demo("demo --json").await.json();
    assert_eq!(story["match"]["decision"], "allow");
    assert_eq!((&story["mismatch"]["charged"], story["mismatch"].get("output")), (&json!(0), None));
    assert_eq!(story["replay"], story["match"]);
    assert_eq!(story["replay"]["balances"], json!({"alice": 900, "bob": 100}));
    assert_eq!(
        (&story["verified"]["charged"], &story["refuted"]["guard"]),
        (&json!(100), &json!("verification"))
    );
    assert_eq!(story["refuted"]["balances"], json!({"alice": 800, "bob": 200}));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}
