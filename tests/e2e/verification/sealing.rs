//! Sealed evaluations, tested by pairs: runs that differ only in what is protected look the same.

use std::time::Duration;

use quittance_proto::verification::v1::{
    self as api, CurrentVerdict, ReviewDecision, RunResult, get_problem_file_request::File,
};
use serde_json::{Value, json};
use tonic::Code;

use super::lab::*;
use crate::harness::{Client, refusal};

const FAR: &str = "2999-01-01T00:00:00Z";
const PAST: &str = "2001-01-01T00:00:00Z";
const SCORED: &str = r#"={"result":"verified","score":0.75,"evidence_md":"LABELS"}"#;

impl Folder {
    pub fn sealed(self, from: &str, scores: Option<&str>, labels: &str) -> Self {
        let scores = scores.map_or_default(|at| format!("score_release_at = {at}"));
        self.append(&format!("[sealing]\nfrom_stage = '{from}'\nlabel_release_at = {labels}\n{scores}"))
    }
}

/// The run without what tells any two runs apart: ids, inputs, and the times before the protected stage.
fn anonymised(mut run: Value) -> Value {
    for field in ["id", "submission_id", "inputs", "created_at", "started_at"] {
        run[field].take();
    }
    for pointer in ["review/review_process_id", "external/attested_at"] {
        run.pointer_mut(&format!("/stage_results/0/mechanism/{pointer}")).map(Value::take);
    }
    run
}

async fn matches(reader: &Client, revision: &str, filter: api::ListRunsRequest) -> usize {
    reader.runs(api::ListRunsRequest { problem_revision_id: revision.into(), ..filter }).await.len()
}

#[tokio::test]
async fn before_score_release_every_outcome_looks_the_same() {
    let lab = Lab::open().await;
    let revision =
        lab.publish(&Folder::puppet("final").scored_by("check").sealed("check", Some(FAR), FAR)).await;
    let (alice, mut seen) = (lab.acting_for(ALICE), Vec::new());
    for (answer, stored) in
        [(SCORED, "verified"), (REFUTED, "refuted"), ("s", "inconclusive"), ("a", "error"), ("e", "error")]
    {
        let run = alice.submit(&revision, answer).await;
        assert_eq!(lab.again(&run).await["result"], stored);
        assert_eq!(alice.again(&run).await, run);
        assert_eq!(alice.verdict(&run).await, CurrentVerdict::Sealed);
        let log = refusal(alice.log(&run, "check").await, Code::PermissionDenied).message;
        let shown =
            lab.cli(&format!("run show {} --wait --as {ALICE}", text(&run["id"]))).await.succeeds().stdout;
        let shown: Vec<_> = shown
            .lines()
            .filter(|line| !["id", "submission", "created"].iter().any(|start| line.starts_with(start)))
            .collect();
        seen.push((anonymised(run), log, shown.join("\n")));
    }
    assert!(seen.iter().all(|each| *each == seen[0]), "{seen:#?}");
    assert!(seen[0].0["result"].is_null() && text(&seen[0].0["evidence_md"]).contains("2999-01-01"));

    let by_result = [RunResult::Verified, RunResult::Refuted, RunResult::Inconclusive, RunResult::Error]
        .map(|result| api::ListRunsRequest { result: result.into(), ..Default::default() });
    let by_score = [(Some(0.0), None), (None, Some(1.0))]
        .map(|(min_score, max_score)| api::ListRunsRequest { min_score, max_score, ..Default::default() });
    for filter in by_result.into_iter().chain(by_score) {
        assert!(matches(&lab, &revision, filter.clone()).await > 0);
        assert_eq!(matches(&alice, &revision, filter).await, 0);
    }
    assert_eq!(matches(&alice, &revision, Default::default()).await, 5);
    lab.close().await;
}

#[tokio::test]
async fn scores_and_then_labels_are_released_by_the_clock_alone() {
    let lab = Lab::open().await;
    let alice = lab.acting_for(ALICE);
    let folder = Folder::puppet("released").scored_by("check");
    for scores in [None, Some(PAST)] {
        let revision = lab.publish(&folder.clone().sealed("check", scores, FAR)).await;
        let run = alice.submit(&revision, SCORED).await;
        assert_eq!(
            [&run["result"], &run["score"], &run["finished_at"]],
            [&json!("verified"), &json!(0.75), &Value::Null]
        );
        assert!(!run.to_string().contains("LABELS") && run["stage_results"][0]["log"].is_null());
        assert_eq!(
            matches(&alice, &revision, api::ListRunsRequest { min_score: Some(0.5), ..Default::default() })
                .await,
            1
        );
        refusal(alice.log(&run, "check").await, Code::PermissionDenied);
    }

    let soon = in_a_while(Duration::from_secs(2));
    let run = alice.submit(&lab.publish(&folder.sealed("check", Some(&soon), &soon)).await, SCORED).await;
    let released = alice.run_when(&run, |run| !run["result"].is_null()).await;
    assert!(in_a_while(Duration::ZERO) >= soon);
    assert_eq!(released, lab.again(&run).await);
    assert_eq!(alice.log(&run, "check").await.unwrap(), &SCORED.as_bytes()[1..]);
    lab.close().await;
}

#[tokio::test]
async fn protected_files_modules_and_cases_are_for_the_author_and_protected_stages() {
    let lab = Lab::open().await;
    let (author, alice) = (lab.principal("author", &["author"]).await, lab.acting_for(ALICE));
    // This puppet takes its orders from a protected file.
    let peeking = PUPPET.replace("submission/answer", "protected/verdict");
    let folder = Folder::new("secret").puppet_stage("open", "").puppet_stage("check", "");
    let sealed = folder.with("check.wat", peeking.clone()).with("protected/verdict", VERIFIED);
    let sealed =
        sealed.with("cases/check/refuted/no/protected/verdict", REFUTED).sealed("check", Some(FAR), FAR);
    let published = author.try_publish(&sealed).await.unwrap();
    let revision = published.revision.unwrap().problem_revision_id;
    let message = refusal(
        author.try_publish(&sealed.clone().with("open.wat", peeking)).await,
        Code::FailedPrecondition,
    )
    .message;
    assert!(message.contains("stage `open`"), "an open stage must not find protected files: {message}");

    let stopped = alice.submit(&revision, REFUTED).await;
    assert_eq!(stopped, lab.again(&stopped).await, "a run that stops at an open stage is shown whole");
    let reached = alice.submit(&revision, VERIFIED).await;
    assert_eq!(reached["stage_results"][0], lab.again(&reached).await["stage_results"][0]);
    assert_eq!(
        (&reached["result"], &lab.again(&reached).await["result"]),
        (&Value::Null, &json!("verified"))
    );

    let sibling = author.publish(&sealed.edit(FAR, PAST).edit(FAR, PAST)).await;
    let module = published.implementations.iter().find(|each| each.stage_key == "check").unwrap();
    for (revision, file) in [
        (&revision, File::Path("protected/verdict".into())),
        (&revision, File::ImplementationId(module.implementation_id.clone())),
        (&sibling, File::ImplementationId(module.implementation_id.clone())),
    ] {
        let request = api::GetProblemFileRequest { problem_revision_id: revision.clone(), file: Some(file) };
        author.verification().get_problem_file(request.clone()).await.unwrap();
        refusal(alice.verification().get_problem_file(request).await, Code::PermissionDenied);
    }
    let shown = alice
        .verification()
        .get_problem_revision(api::GetProblemRevisionRequest { problem_revision_id: revision })
        .await
        .unwrap()
        .into_inner();
    assert!(shown.revision.unwrap().files.is_empty());
    assert!(
        shown.implementations.iter().all(|each| each.passed_cases.is_empty() == (each.stage_key == "check"))
    );
    lab.close().await;
}

#[tokio::test]
async fn sealed_reviews_and_attestations_look_the_same_whatever_they_found() {
    let lab = Lab::open().await;
    let [alice, bob, carol] = [ALICE, BOB, CAROL].map(|user| lab.acting_for(user));
    let reviewed = lab.publish(&Folder::new("reviewed").panel("1h").sealed("panel", Some(FAR), FAR)).await;
    let attested =
        lab.publish(&Folder::new("attested").assay(None, "1h").sealed("assay", Some(FAR), FAR)).await;
    let mut seen = Vec::new();
    for (decision, result, document) in [
        (ReviewDecision::Accept, RunResult::Verified, "pass"),
        (ReviewDecision::Reject, RunResult::Refuted, ""),
    ] {
        let review = alice.hand_in(&reviewed, "").await;
        bob.awaited(&review).await;
        bob.respond(&review, decision).await.unwrap();
        let own = carol.respond(&review, decision).await.unwrap();
        assert!(own.responses.len() == 1 && own.steps.is_empty());
        refusal(alice.process(&review).await, Code::PermissionDenied);

        let assay = alice.hand_in(&attested, "").await;
        bob.awaited(&assay).await;
        bob.attest(&assay, result, document).await.unwrap();
        refusal(alice.attested_document(&assay).await, Code::PermissionDenied);
        seen.push([anonymised(alice.finished(&review).await), anonymised(alice.finished(&assay).await)]);
    }
    assert_eq!(seen[0], seen[1]);
    lab.close().await;
}
