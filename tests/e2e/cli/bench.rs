//! The benchmark runs, checks itself and reports. How fast it goes is no concern of a test.

use std::fs;

use super::{assert_fails, command_in, run_in};
use crate::harness::{Plan, run};

const SMALL: &str = "bench --payers 20 --json";

fn folder_on_disk() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

#[tokio::test]
async fn it_fills_a_store_with_each_kind_of_call() {
    let folder = folder_on_disk();
    for options in [
        "--protocol http --seller-delay 5ms --payees 1 --output-bytes 100",
        "--protocol mcp --check schema --apart",
        "--grants --output-bytes 5000 --rate 200",
        "--delegations 4",
    ] {
        let result = run_in(folder.path(), &format!("{SMALL} --data data --calls 60 {options}"))
            .await
            .succeeds()
            .json();
        assert_eq!(result["calls"], 60, "{result}");
    }
}

#[tokio::test]
async fn it_times_bounties_watchers_refunds_and_a_revocation() {
    let deployment = Plan::default().start().await;
    let bench = async |options| {
        let ran = deployment.cli(&format!("{SMALL} --running --calls 20 {options}")).await.succeeds();
        assert_eq!(ran.stderr, "");
        ran.json()
    };
    let calls = bench("--check sandbox --watchers 2 --refund").await;
    assert!(calls["watch_lag_p99_ms"].as_f64() > Some(0.0), "{calls}");
    let refunds =
        deployment.cli("operation list --state economic_mutation_applied --json").await.succeeds().json();
    let sales = deployment.cli("operation list --state completed --json").await.succeeds().json();
    let count = |list: serde_json::Value| list["operations"].as_array().unwrap().len();
    let sales = count(sales);
    assert!(sales < 20 && calls["refunds"] == sales && count(refunds) == sales, "{calls}");

    // The revocation reaches this run's bounties, and none of the calls before them.
    let bounties = bench("--bounties --revoke").await;
    assert!(bounties["flagged_ms"].as_f64() > bounties["revoke_ms"].as_f64(), "{bounties}");
    assert_eq!(count(deployment.cli("operation list --run-revoked --json").await.succeeds().json()), 20);
}

#[tokio::test]
async fn it_reports_its_figures_and_leaves_nothing_behind() {
    let folder = folder_on_disk();
    let mut bench = command_in(folder.path(), &format!("{SMALL} --concurrency 4 --seconds 2 --warmup 0"));
    bench.env("TMPDIR", folder.path());
    let result = run(bench).await.succeeds().json();
    let figure = |name: &str| result[name].as_f64().unwrap_or_else(|| panic!("no {name} in {result}"));
    assert!(0.0 < figure("p50_ms") && figure("p50_ms") <= figure("p99_ms"), "{result}");
    // At most one call for each caller ends after the measurement.
    assert!((figure("calls") - 2.0 * figure("calls_per_second")).abs() <= 6.0, "{result}");
    assert!(cfg!(not(target_os = "linux")) || figure("rss_mb") > 0.0);
    // A call stores its receipt, and mostly its output too.
    assert!(figure("stored_bytes_per_call") > 1024.0 && figure("startup_ms") > 0.0, "{result}");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn it_counts_refusals_and_retries_them() {
    let deployment = Plan::default().setting("calls_per_second = 10").start().await;
    let line = format!("{SMALL} --running --calls 20 --concurrency 20");
    let result = deployment.cli(&line).await.succeeds().json();
    assert!(result["calls"] == 20 && result["refused"].as_u64() > Some(0), "{result}");
}

#[tokio::test]
async fn it_fails_when_a_decision_is_wrong() {
    let deployment = Plan::default().setting("max_output_bytes = 500").start().await;
    assert_fails(deployment.cli(&format!("{SMALL} --running --calls 5")).await, "ended as");
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn it_refuses_a_folder_in_memory() {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    assert_fails(run_in(folder.path(), "bench --data data").await, "is in memory");
}
