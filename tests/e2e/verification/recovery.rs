//! Crashes and replicas: every run finishes, once.

use futures::future::join_all;
use quittance_proto::verification::v1 as api;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::lab::*;
use crate::harness::{Plan, Service, until};

fn looping_for(deadline: &str) -> Folder {
    Folder::new("slow")
        .puppet_stage("check", &format!("limits = {{ fuel = 1_000_000_000_000, deadline = '{deadline}' }}"))
}

#[tokio::test]
async fn a_stage_that_is_killed_runs_again_under_the_same_entry() {
    let lab = Lab::planned(Plan::default(), "lease = '1s'\nworkers = 1").await;
    let revision = lab.publish(&looping_for("2s")).await;
    let slow = lab.hand_in(&revision, "l").await;
    let running = lab.run_when(&slow, |run| run["status"] == "running").await;
    let queued = join_all((0..20).map(|_| lab.hand_in(&revision, VERIFIED))).await;
    lab.node(Service::Verification).restart().await;

    let finished = lab.run_when(&slow, |run| {
        assert_ne!(run["status"], "queued");
        run["status"] == "finished"
    });
    let finished = finished.await;
    assert_eq!(finished["stage_results"].as_array().unwrap().len(), 1);
    assert_eq!(finished["stage_results"][0]["started_at"], running["stage_results"][0]["started_at"]);
    assert_eq!(finished["result"], "inconclusive", "the stage outlasts its lease, which must be renewed");
    for run in &queued {
        assert_eq!(lab.finished(run).await["result"], "verified");
    }
    lab.close().await;
}

#[tokio::test]
async fn a_stage_that_loses_three_workers_ends_in_error() {
    let lab = Lab::planned(Plan::default(), "lease = '1s'").await;
    let run = lab.hand_in(&lab.publish(&looping_for("10min")).await, "l").await;
    lab.run_when(&run, |run| run["status"] == "running").await;
    for lost in 1..=3 {
        let mut sql = lab.sql(Service::Verification).await;
        let before = sql.column::<Vec<u8>>("SELECT body FROM runs").await;
        assert_eq!(lab.again(&run).await["status"], "running", "before loss {lost}");
        lab.node(Service::Verification).restart().await;
        until("the run is claimed again", async || {
            sql.column::<Vec<u8>>("SELECT body FROM runs").await != before
        })
        .await;
    }
    let run = lab.finished(&run).await;
    assert_eq!((&run["result"], &sandbox(&run)["exit_code"]), (&json!("error"), &json!(125)));
    lab.close().await;
}

#[tokio::test]
async fn a_damaged_run_does_not_stop_the_queue() {
    let lab = Lab::open().await;
    let waiting = lab.hand_in(&lab.publish(&Folder::new("damaged").panel("1h")).await, "").await;
    lab.acting_for(BOB).awaited(&waiting).await;
    lab.sql(Service::Verification)
        .await
        .execute_with("UPDATE runs SET due_at = 0, body = $1", b"rubbish")
        .await;
    assert_eq!(
        lab.submit(&lab.publish(&Folder::puppet("sound")).await, VERIFIED).await["result"],
        "verified"
    );
    assert!(lab.node(Service::Verification).log().contains(&text(&waiting["id"])));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_share_the_queue_and_a_frozen_one_changes_nothing_when_it_wakes() {
    let lab = Lab::planned(Plan::default().replicas(2), "lease = '2s'").await;
    let revision = lab.publish(&looping_for("1s").prepend("max_submissions = 30")).await;
    let replicas = [0, 1].map(|index| lab.via(index).acting_for(ALICE));
    let answers =
        join_all((0..60).map(|index| replicas[index % 2].try_submit(submission(&revision, VERIFIED)))).await;
    let results: Vec<Value> = answers.into_iter().flatten().map(|mut run| run["result"].take()).collect();
    assert_eq!(results, ["verified"; 30]);

    let [frozen, other] = [0, 1].map(|index| lab.replica(Service::Verification, index));
    other.kill();
    let run = lab.hand_in(&revision, "l").await;
    lab.run_when(&run, |run| run["status"] == "running").await;
    frozen.signal(Signal::STOP);
    other.restart().await;
    let finished = lab.via(1).finished(&run).await;
    assert_eq!(finished["result"], "inconclusive");

    // An orderly stop waits for the stale worker, which tries to record its own ending.
    frozen.signal(Signal::CONT);
    assert!(frozen.stop().await.success());
    assert!(!frozen.log().contains("immutable"), "{}", frozen.log());
    frozen.restart().await;
    assert_eq!(lab.again(&run).await, finished);
    assert_eq!(
        lab.runs(api::ListRunsRequest { status: api::RunStatus::Finished.into(), ..Default::default() })
            .await
            .len(),
        31
    );
    lab.close().await;
}
