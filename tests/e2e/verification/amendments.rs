//! What can happen to a finished run, and what cannot.

use quittance_formats::{Digest, UserId};
use quittance_proto::verification::v1::{self as api, CurrentVerdict};
use serde_json::{Value, json};
use tonic::Code;

use super::lab::*;
use crate::harness::{Service, refusal, until};

#[tokio::test]
async fn the_verdict_follows_the_runs_that_stand() {
    let lab = Lab::open().await;
    let folder = Folder::puppet("verdicts");
    let first = lab.submit(&lab.publish(&folder).await, "x").await;
    assert_eq!(lab.verdict(&first).await, CurrentVerdict::Error);

    let republish = async |ending| {
        lab.publish(&folder.clone().with("check.wat", PUPPET.replace("(call $exit (i32.const 3))", ending)))
            .await
    };
    republish("(nop)").await;
    assert_eq!(lab.runs(Default::default()).await.len(), 1, "publishing examines nothing again");
    let second = lab.rerun(&first, "second").await.unwrap();
    assert_eq!((&second["trigger"], &second["result"]), (&json!("rerun"), &json!("verified")));
    assert_eq!(lab.rerun(&first, "second").await.unwrap(), second);

    republish("unreachable").await;
    let third = lab.principal("ops", &["operator"]).await.rerun(&first, "third").await.unwrap();
    assert_eq!((&third["trigger"], &third["result"]), (&json!("manual"), &json!("error")));
    assert_eq!(lab.verdict(&first).await, CurrentVerdict::Verified, "a failed rerun erases no finding");

    refusal(lab.revoke(&second, " ").await, Code::InvalidArgument);
    refusal(lab.revoke(&second, &"€".repeat(10_001)).await, Code::InvalidArgument);
    let mut revoked = lab.revoke(&second, &"€".repeat(10_000)).await.unwrap();
    assert_eq!(lab.revoke(&second, "Another reason.").await.unwrap(), revoked);
    assert!(revoked["revocation"].take().is_object() && revoked == second);
    assert_eq!(lab.verdict(&first).await, CurrentVerdict::Error);
    for run in [&first, &third] {
        lab.revoke(run, "Withdrawn.").await.unwrap();
    }
    assert_eq!(lab.verdict(&first).await, CurrentVerdict::None);
    lab.close().await;
}

#[tokio::test]
async fn a_run_that_is_open_when_its_implementation_is_revoked_ends_in_error() {
    let lab = Lab::open().await;
    let folder = Folder::puppet("overtaken").assay(None, "1h");
    let revision = lab.publish(&folder).await;
    let open = lab.hand_in(&revision, VERIFIED).await;
    lab.acting_for(BOB).awaited(&open).await;
    let open = lab.again(&open).await;
    assert_eq!(
        refusal(lab.revoke(&open, "Too soon.").await, Code::FailedPrecondition).reason,
        "RUN_NOT_FINISHED"
    );
    assert_eq!(lab.revoke_implementation(&open).await.unwrap(), 0);
    assert_eq!(
        lab.acting_for(BOB).attest(&open, api::RunResult::Verified, "").await.unwrap()["result"],
        "error"
    );

    let stranded = lab.submit(&revision, VERIFIED).await;
    assert_eq!((&stranded["result"], &stranded["stage_results"]), (&json!("inconclusive"), &json!([])));
    assert!(text(&stranded["evidence_md"]).contains("no implementation"));
    assert!(refusal(lab.try_publish(&folder).await, Code::InvalidArgument).message.contains("was revoked"));
    lab.close().await;
}

#[tokio::test]
async fn no_verdict_survives_a_revocation_that_races_it() {
    let lab = Lab::open().await;
    let revision = lab.publish(&Folder::puppet("raced")).await;
    let first = lab.submit(&revision, VERIFIED).await;
    let submit = async |_| while lab.submit(&revision, VERIFIED).await["result"] == "verified" {};
    let revoke = async {
        until("runs are flowing", async || {
            let request = api::ListRunsRequest { page_size: 1, count: true, ..Default::default() };
            lab.verification().list_runs(request).await.unwrap().get_ref().total_size > Some(100)
        })
        .await;
        lab.revoke_implementation(&first).await.unwrap()
    };
    let (_, count) = tokio::join!(futures::future::join_all((0..24).map(submit)), revoke);
    let verified = lab
        .runs(api::ListRunsRequest { result: api::RunResult::Verified.into(), ..Default::default() })
        .await;
    assert!(verified.iter().all(|run| run["revocation"].is_object()));
    assert_eq!(verified.len() as u64, count);
    lab.close().await;
}

#[tokio::test]
async fn the_database_itself_keeps_a_finished_run_immutable() {
    let lab = Lab::open().await;
    let run = lab.submit(&lab.publish(&Folder::puppet("immutable")).await, REFUTED).await;
    let ops = lab.principal("ops", &["operator"]).await;
    let run = ops.revoke(&run, "Once.").await.unwrap();
    assert_eq!(run["revocation"]["revoked_by_user_id"], UserId::of_principal("ops").as_str());
    assert_eq!(lab.log(&run, "check").await.unwrap(), &REFUTED.as_bytes()[1..]);
    let mut sql = lab.sql(Service::Verification).await;
    for statement in [
        "UPDATE runs SET result = 'verified'",
        "UPDATE runs SET body = revocation",
        "UPDATE runs SET status = 1, result = NULL, due_at = 0",
        "UPDATE runs SET revocation = NULL",
        "UPDATE logs SET content = (SELECT body FROM runs)",
        "DELETE FROM runs",
    ] {
        let error = sql.try_execute(statement).await.expect_err(statement);
        assert!(error.to_string().contains("immutable"), "{statement}: {error}");
    }
    assert_eq!(lab.again(&run).await, run);
    lab.close().await;
}

#[tokio::test]
async fn a_damaged_artifact_is_our_error_and_no_refutation() {
    let lab = Lab::open().await;
    let run = lab.submit(&lab.publish(&Folder::puppet("damaged")).await, VERIFIED).await;
    lab.sql(Service::Verification)
        .await
        .execute_with("UPDATE artifacts SET content = $1", REFUTED.as_bytes())
        .await;
    let rerun = lab.rerun(&run, "again").await.unwrap();
    assert_eq!((&rerun["result"], &sandbox(&rerun)["exit_code"]), (&json!("error"), &json!(125)));
    lab.close().await;
}

#[tokio::test]
async fn a_redaction_erases_the_log_from_the_database_files() {
    const SECRET: &str = "sk_live_0123456789abcdef";
    let lab = Lab::open().await;
    let revision = lab.publish(&Folder::puppet("leaky")).await;
    let (run, other) =
        (lab.submit(&revision, format!("p{SECRET}")).await, lab.submit(&revision, REFUTED).await);
    let operator = lab.withdraw(&run).await.unwrap().attempt.unwrap().user_id;
    let is_on_disk = || {
        let files = std::fs::read_dir(lab.data())
            .unwrap()
            .filter_map(|entry| std::fs::read(entry.unwrap().path()).ok());
        files.into_iter().any(|bytes| String::from_utf8_lossy(&bytes).contains(SECRET))
    };
    let mut sql = lab.sql(Service::Verification).await;
    let mut file_of_logs = async || match lab.database_url() {
        Some(_) => sql.column::<String>("SELECT pg_relation_filepath('logs')").await.pop(),
        None => None,
    };
    let file_before = file_of_logs().await;
    assert!(is_on_disk() || file_before.is_some());

    let reason = api::RedactionReason::SecretMaterial.into();
    let request = api::RedactLogRequest { run_id: text(&run["id"]), stage_key: "check".into(), reason };
    let author = lab.principal("author", &["author", "participant"]).await;
    refusal(author.verification().redact_log(request.clone()).await, Code::PermissionDenied);
    let line = format!("run redact {} check --reason secret_material --json", request.run_id);
    let mut redacted = valid(&lab.cli(&line).await.succeeds().stdout);
    assert!(!is_on_disk());
    assert!(file_before.is_none() || file_of_logs().await != file_before, "PostgreSQL rewrites the table");
    let repeat = api::RedactLogRequest { reason: api::RedactionReason::PersonalData.into(), ..request };
    assert_eq!(valid(&lab.verification().redact_log(repeat).await.unwrap().get_ref().run), redacted);

    let mut original = run.clone();
    let [before, after] =
        [&mut original, &mut redacted].map(|run: &mut Value| run["stage_results"][0]["log"].take());
    assert_eq!(redacted, original);
    assert_eq!(
        (&after["size_bytes"], text(&after["content_hash"])),
        (&json!(0), format!("sha256:{}", Digest::of("")))
    );
    assert_eq!(after["redaction"]["original_content_hash"], before["content_hash"]);
    assert_eq!(after["redaction"]["reason"], "secret_material");
    assert_eq!(after["redaction"]["redacted_by_user_id"], operator);
    assert_eq!(after["redaction"]["original_size_bytes"], SECRET.len() * 1000);
    assert_eq!(lab.log(&run, "check").await.unwrap(), b"");
    assert_eq!(lab.log(&other, "check").await.unwrap(), &REFUTED.as_bytes()[1..]);
    assert!(
        lab.sql(Service::Verification).await.try_execute("UPDATE runs SET redactions = ''").await.is_err()
    );
    lab.close().await;
}
