//! What a run's record pins, field by field.

use quittance_formats::Timestamp;
use quittance_proto::verification::v1 as api;
use quittance_verification::domain::Outcome;
use serde_json::{Value, json};

use super::lab::*;

#[tokio::test]
async fn a_run_stays_pinned_to_its_revision_and_lists_inputs_in_role_order() {
    let lab = Lab::open().await;
    let folder =
        Folder::puppet("pinned").edit("roles = [", "roles = [{ name = 'notes', required = false }, ");
    let revision = lab.publish(&folder).await;
    let mut request = submission(&revision, VERIFIED);
    request.artifacts.push(api::ArtifactChunk { role: "notes".into(), content: "None.".into() });
    let answer = lab.verification().submit(tokio_stream::iter([request])).await.unwrap().into_inner();
    let (run, submitted) = (valid(&answer.run), answer.submission.unwrap());

    assert_eq!([&run["submission_id"], &run["problem_revision_id"]], [&submitted.submission_id, &revision]);
    let input = |role| {
        let artifact = submitted.artifacts.iter().find(|artifact| artifact.role == role).unwrap();
        json!({
            "role": role,
            "artifact_id": artifact.artifact_id,
            "content_hash": artifact.content_hash,
            "size_bytes": artifact.size_bytes,
        })
    };
    let inputs = json!({ "artifacts": [input("notes"), input("answer")], "summary_included": false });
    assert_eq!(run["inputs"], inputs);

    let stage = &run["stage_results"][0];
    assert_eq!((&stage["stage_key"], &sandbox(&run)["evidence_hash"]), (&json!("check"), &Value::Null));
    let times = [
        &run["created_at"],
        &run["started_at"],
        &stage["started_at"],
        &stage["finished_at"],
        &run["finished_at"],
    ]
    .map(text);
    assert!(times.iter().all(|time| time.ends_with('Z')), "{times:?}");
    assert!(times.map(|time| time.parse::<Timestamp>().unwrap()).is_sorted(), "{run:#}");

    assert_ne!(lab.publish(&folder.edit("It holds.", "Something else holds.")).await, revision);
    assert_eq!((&lab.again(&run).await, lab.verdict(&run).await), (&run, api::CurrentVerdict::Verified));
    assert_eq!(lab.rerun(&run, "again").await.unwrap()["verifier_contract_id"], run["verifier_contract_id"]);
    lab.close().await;
}

#[tokio::test]
async fn a_text_answer_is_examined_with_no_artifacts() {
    let lab = Lab::open().await;
    // The puppet's path keeps its length.
    let reading_the_summary = PUPPET.replace("submission/answer", "././/./summary.md");
    let folder = Folder::puppet("essay")
        .edit("roles = [{ name = 'answer' }]", "summary = true")
        .with("check.wat", reading_the_summary)
        .without("cases/")
        .with("cases/check/verified/yes/summary.md", VERIFIED)
        .with("cases/check/refuted/no/summary.md", REFUTED);
    let request = submission(&lab.publish(&folder).await, "");
    let run = lab.try_submit(api::SubmitRequest { summary_md: REFUTED.into(), artifacts: vec![], ..request });
    let run = run.await.unwrap();
    assert_eq!(run["result"], "refuted");
    assert_eq!(run["inputs"], json!({ "artifacts": [], "summary_included": true }));
    lab.close().await;
}

#[test]
fn each_result_is_shown_in_the_specifications_words() {
    assert_eq!(
        [Outcome::Verified, Outcome::Refuted, Outcome::Inconclusive, Outcome::Error].map(Outcome::label),
        ["Verified", "Did not satisfy the verifier", "Could not determine", "Verification error"]
    );
}
