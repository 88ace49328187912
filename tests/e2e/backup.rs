//! The procedures of `docs/backup.md`, and what `audit` says when one service alone goes back.

use std::{cell::Cell, fs, process::Command};

use futures::future::join_all;
use quittance_proto::admission::v1::{Decision, OperationState, ResolveOperationRequest};
use tempfile::TempDir;

use crate::{
    audit::{assert_fails, mismatch},
    cli::shell_blocks,
    harness::{Deployment, Market, Node, Order, Plan, Service, in_checkout, run},
};

const STATEFUL: [Service; 3] = [Service::Admission, Service::Payments, Service::Verification];

/// A copy of some services' databases, taken while they run.
struct Backup {
    folder: TempDir,
    services: Vec<Service>,
}

impl Backup {
    async fn take(deployment: &Deployment, services: &[Service]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        if let Some(url) = deployment.database_url() {
            let mut dump = Command::new("pg_dump");
            dump.args(["--format=custom", url, "--file"]).arg(folder.path().join("dump"));
            dump.args(services.iter().map(|service| format!("--schema={}", service.name())));
            run(dump).await.succeeds();
        } else {
            for service in services {
                let file = folder.path().join(service.name());
                deployment.sql(*service).await.execute(&format!("VACUUM INTO '{}'", file.display())).await;
            }
        }
        Self { folder, services: services.into() }
    }

    async fn restore(&self, deployment: &Deployment) {
        let up = deployment.node(Service::Admission);
        up.kill();
        if let Some(url) = deployment.database_url() {
            let mut restore = Command::new("pg_restore");
            restore.args(["--clean", "--if-exists", "--single-transaction", "--dbname", url]);
            restore.arg(self.folder.path().join("dump"));
            run(restore).await.succeeds();
        } else {
            for service in &self.services {
                let file = deployment.data().join(service.name());
                for log in ["sqlite-wal", "sqlite-shm"].map(|it| file.with_extension(it)) {
                    fs::remove_file(log).ok();
                }
                fs::copy(self.folder.path().join(service.name()), file.with_extension("sqlite")).unwrap();
            }
        }
        up.restart().await;
    }
}

/// Runs the manual's block that starts with `opening`.
async fn follow_the_manual(deployment: &Deployment, opening: &str) {
    let page = fs::read_to_string(in_checkout("docs/backup.md")).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", shell_blocks(&page).find(|block| block.starts_with(opening)).expect(opening)]);
    shell.env("DATA", deployment.data()).env("BACKUP", deployment.folder().join("backup"));
    run(shell).await.succeeds();
}

#[tokio::test]
async fn a_stopped_sqlite_folder_restores_and_newer_keys_stay() {
    restore_sqlite(async |up| assert!(up.stop().await.success())).await;
}

#[tokio::test]
async fn a_sqlite_snapshot_restores_with_the_commits_in_its_logs() {
    restore_sqlite(async |up| up.kill()).await;
}

async fn restore_sqlite(halt: impl AsyncFnOnce(&Node)) {
    let market = Market::planned(Plan::default().on_sqlite()).await;
    let up = market.node(Service::Admission);
    let kept = market.buy(Order::new("kept")).await;
    halt(up).await;
    follow_the_manual(&market, "cp -a").await;
    up.restart().await;
    market.rotate_key().await;
    market.buy(Order::new("lost")).await;
    let keys = market.keys().await;

    up.kill();
    follow_the_manual(&market, "ls").await;
    up.restart().await;
    assert_fails(&market, &[]).await;
    assert_eq!((market.balance("alice").await, market.keys().await), ((900, 0), keys));
    assert_eq!(market.buy(Order::new("kept")).await, kept);
    assert_eq!(market.buy(Order::new("new")).await.state(), OperationState::Completed);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn one_dump_of_a_busy_database_is_consistent() {
    let market = Market::open().await;
    assert!(market.database_url().is_some(), "QUITTANCE_TEST_POSTGRES is not set");
    market.open_account("carol", 1_000_000).await;
    let (is_done, calls) = (Cell::new(false), Cell::new(0));
    let buyer = async || {
        while !is_done.get() {
            market.buy(Order::new(calls.replace(calls.get() + 1)).payer("carol").price(1)).await;
        }
    };
    let operator = async {
        market.seller.called(50).await;
        let backup = Backup::take(&market, &STATEFUL).await;
        is_done.set(true);
        backup
    };
    let (_, backup) = tokio::join!(join_all((0..16).map(|_| buyer())), operator);

    backup.restore(&market).await;
    assert_fails(&market, &[]).await;
    end_leases(&market).await;
    market.idle().await;
    assert_fails(&market, &[]).await;
    let ((carol, held), (bob, _)) = (market.balance("carol").await, market.balance("bob").await);
    assert_eq!((carol + bob, held), (1_000_000, 0));
}

/// Saves the wait for the leases of drivers that are gone.
async fn end_leases(market: &Market) {
    market
        .sql(Service::Admission)
        .await
        .execute("UPDATE operations SET due_at = 0 WHERE due_at IS NOT NULL")
        .await;
}

/// Takes `service` alone back to a time when one call had ended and another was with its seller.
/// Returns the ids of that open call, and of a later allowed call and a later mismatch.
async fn restore_alone(service: Service) -> (Market, [String; 3]) {
    let market = Market::open().await;
    market.buy(Order::new("earlier")).await;
    market.seller.stall();
    let open = market.begin(Order::new("open")).await;
    market.seller.called(2).await;
    let backup = Backup::take(&market, &[service]).await;
    market.seller.proceed();
    market.ended(&open).await;
    let allowed = market.buy(Order::new("allowed")).await.id().into();
    let denied = market.buy(mismatch("denied")).await.id().into();
    backup.restore(&market).await;
    (market, [open, allowed, denied])
}

#[tokio::test]
async fn payments_alone_goes_back() {
    let (market, affected) = restore_alone(Service::Payments).await;
    assert_fails(&market, &affected.each_ref().map(|id| (id.as_str(), "LEDGER_DIFFERS"))).await;
}

#[tokio::test]
async fn verification_alone_goes_back() {
    let (market, affected) = restore_alone(Service::Verification).await;
    assert_fails(&market, &affected.each_ref().map(|id| (id.as_str(), "RUN_MISSING"))).await;
}

#[tokio::test]
async fn admission_alone_goes_back() {
    let (market, [open, allowed, denied]) = restore_alone(Service::Admission).await;
    let lost = [&allowed, &denied]
        .map(|id| ["HOLD_WITHOUT_OPERATION", "RUN_WITHOUT_OPERATION"].map(|it| (id.as_str(), it)));
    assert_fails(&market, &[lost.as_flattened(), &[(&open, "CAPTURE_WITHOUT_OUTPUT")]].concat()).await;

    end_leases(&market).await;
    market.operation_when(&open, |it| it.setback.as_ref().is_some_and(|setback| setback.stuck)).await;
    market
        .admission()
        .resolve_operation(ResolveOperationRequest { operation_id: open.clone() })
        .await
        .unwrap();
    let resolved = market.ended(&open).await;
    assert_eq!((resolved.ending().decision(), resolved.ending().charged), (Decision::Incomplete, 100));
    assert_fails(&market, lost.as_flattened()).await;
    assert!(market.cli("audit").await.stdout.contains(&format!("note  {open}: an operator gave up")));
}

#[tokio::test]
async fn an_open_call_whose_hold_is_lost_is_named() {
    let market = Market::open().await;
    let backup = Backup::take(&market, &[Service::Payments]).await;
    market.seller.stall();
    let open = market.begin(Order::new("open")).await;
    market.seller.called(1).await;
    backup.restore(&market).await;
    assert_fails(&market, &[(&open, "DISPATCH_WITHOUT_HOLD")]).await;
}
