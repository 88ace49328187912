//! The data that each released version wrote. `tests/released/regenerate` records it.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use serde_json::Value;

use crate::harness::{Plan, REPORT, Reply, Seller, Service, digest_of, in_checkout, until};

/// What the recorded call `allowed` paid for.
const TERMS: &str =
    "--payer alice --price 100 --digest fbb8f038d70d3c933a527c457cdb32931d54d489211af32978bdf71874767812";

#[tokio::test]
async fn the_data_of_every_released_version_opens_and_passes_the_audit() {
    let entries = fs::read_dir(in_checkout("tests/released")).unwrap().map(|entry| entry.unwrap().path());
    let versions: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    assert!(versions.iter().any(|path| path.ends_with(env!("CARGO_PKG_VERSION"))), "{versions:?}");
    for version in versions {
        println!("Opening {}. If it was never released, run tests/released/regenerate.", version.display());
        open(&version).await;
    }
}

async fn open(version: &Path) {
    let deployment = Plan::default().on_sqlite().start().await;
    let (node, data) = (deployment.node(Service::Admission), deployment.data());
    node.stop().await;
    fs::remove_dir_all(&data).unwrap();
    fs::create_dir(&data).unwrap();
    for file in fs::read_dir(version.join("data")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), data.join(file.file_name())).unwrap();
        fs::set_permissions(data.join(file.file_name()), fs::Permissions::from_mode(0o600)).unwrap();
    }
    node.restart().await;
    until("client.toml is written", async || data.join("client.toml").exists()).await;
    let cli = async |line: String| deployment.cli(&format!("{line} --json")).await.succeeds().json();
    let recorded = |name| serde_json::from_slice::<Value>(&fs::read(version.join(name)).unwrap()).unwrap();

    deployment.cli("audit").await.succeeds();
    assert_eq!(cli("account show alice".into()).await["available"], 800);
    let replay = cli(format!("call acme report {TERMS} --request-id allowed")).await;
    assert_eq!(replay["receipt"], recorded("allowed.json")["receipt"]);
    let run = recorded("run.json");
    assert_eq!(cli(format!("run show {}", run["id"].as_str().unwrap())).await, run);

    let seller = Seller::http();
    seller.answer(Reply::json(REPORT));
    cli(format!("seller add acme --replace --payee bob --url {}", seller.url())).await;
    cli(format!("call acme report --payer alice --price 100 --digest {}", digest_of(REPORT))).await;
    assert_eq!(cli("account show bob".into()).await["available"], 300);
    deployment.cli("audit").await.succeeds();
}
