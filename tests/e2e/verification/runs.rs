//! Submissions, and how their sandbox stages end.

use futures::future::join_all;
use quittance_formats::{Digest, OperationId};
use quittance_proto::verification::v1 as api;
use serde_json::{Value, json};
use tonic::Code;

use super::lab::*;
use crate::harness::{Plan, Service, refusal};

#[tokio::test]
async fn only_a_clean_exit_with_a_good_result_is_a_verdict() {
    let lab = Lab::open().await;
    let revision =
        lab.publish(&Folder::new("endings").puppet_stage("check", "limits = { fuel = 50_000_000 }")).await;
    let endings = [
        (r#"={"result":"verified","evidence_md":"All good."}"#, "verified", json!(0), "All good."),
        (r#"={"result":"verified","score":7}"#, "verified", json!(0), ""),
        (REFUTED, "refuted", json!(0), ""),
        (r#"={"result":"inconclusive"}"#, "inconclusive", json!(0), ""),
        ("n", "error", json!(0), "is missing"),
        ("=", "error", json!(0), "not a JSON object"),
        (r#"=["verified"]"#, "error", json!(0), "not a JSON object"),
        (r#"={"result":"verified""#, "error", json!(0), "malformed"),
        (r#"={"result":"verified","extra":1}"#, "error", json!(0), "unknown field"),
        (r#"={"result":"refuted","result":"verified"}"#, "error", json!(0), "duplicate"),
        (r#"={"result":"error"}"#, "error", json!(0), "only the service"),
        ("x", "error", json!(3), "code 3"),
        ("a", "error", json!(134), "unreachable"),
        ("z", "error", json!(134), "divide by zero"),
        ("b", "error", json!(134), "out of bounds"),
        ("l", "inconclusive", Value::Null, "fuel"),
        ("s", "inconclusive", Value::Null, "call stack"),
        ("m", "inconclusive", Value::Null, "memory"),
        ("o", "inconclusive", Value::Null, "output bytes"),
        ("f", "inconclusive", Value::Null, "output files"),
        ("d", "inconclusive", Value::Null, "open files"),
        (VERIFIED, "verified", json!(0), ""),
    ];
    for (answer, result, exit_code, evidence) in endings {
        let run = lab.submit(&revision, answer).await;
        assert_eq!(
            (&run["result"], &sandbox(&run)["exit_code"]),
            (&json!(result), &exit_code),
            "{answer}: {run:#}"
        );
        assert!(text(&run["stage_results"][0]["evidence_md"]).contains(evidence), "{answer}: {run:#}");
        assert!(run["score"].is_null());
    }
    lab.close().await;
}

#[tokio::test]
async fn a_run_records_its_inputs_mechanism_and_evidence() {
    let lab = Lab::open().await;
    let published = lab.try_publish(&Folder::puppet("record")).await.unwrap();
    let revision = published.revision.unwrap();
    let run = lab.submit(&revision.problem_revision_id, "e").await;
    let sha256 = |bytes: &[u8]| format!("sha256:{}", Digest::of(bytes));

    assert_eq!(run["trigger"], "submission");
    assert_eq!(run["verifier_contract_id"], revision.contract.unwrap().verifier_contract_id);
    let input = &run["inputs"]["artifacts"][0];
    assert_eq!(
        [&input["role"], &input["content_hash"], &input["size_bytes"]],
        [&json!("answer"), &json!(sha256(b"e")), &json!(1)]
    );
    let mechanism = sandbox(&run);
    assert_eq!(mechanism["verifier_implementation_id"], published.implementations[0].implementation_id);
    assert_eq!(mechanism["implementation_content_hash"], sha256(PUPPET.as_bytes()));
    let executable = std::fs::read(lab.command().get_program()).unwrap();
    assert_eq!(mechanism["runtime_image_digest"], sha256(&executable));
    assert_eq!(
        mechanism["evidence_hash"],
        "sha256:dd2ce7b12b4860760e7fdf4e86a5fa8a8f49743ce8676bbbaed9fa9b26b5bb36"
    );
    assert!(mechanism["duration_ms"].is_u64() && text(&mechanism["backend"]).starts_with("wasmtime-"));
    assert!(run["stage_results"][0]["log"].is_null());
    refusal(lab.log(&run, "check").await, Code::NotFound);
    assert!(text(&run["evidence_md"]).contains("(conformance 2/2)"));
    lab.close().await;
}

#[tokio::test]
async fn a_deadline_stops_the_work_and_frees_its_worker_while_digests_pass_it() {
    let lab = Lab::planned(Plan::default(), "workers = 1").await;
    let limits = |deadline| format!("limits = {{ fuel = 1_000_000_000_000, deadline = '{deadline}' }}");
    let revision = lab.publish(&Folder::new("second").puppet_stage("check", &limits("1s"))).await;
    for answer in ["l", "c"] {
        let run = lab.submit(&revision, answer).await;
        assert_eq!((&run["result"], &sandbox(&run)["exit_code"]), (&json!("inconclusive"), &Value::Null));
        assert!(text(&run["evidence_md"]).contains("deadline"));
        assert!((1000..3000).contains(&sandbox(&run)["duration_ms"].as_u64().unwrap()), "{run:#}");
    }
    assert_eq!(lab.submit(&revision, VERIFIED).await["result"], "verified");

    let endless = lab.publish(&Folder::new("endless").puppet_stage("check", &limits("10min"))).await;
    let hog = lab.hand_in(&endless, "l").await;
    lab.run_when(&hog, |run| run["status"] == "running").await;
    let item = api::CheckItem {
        tenant: lab.tenant(),
        operation_id: OperationId::generate().to_string(),
        expected_digest: Digest::of("1").to_string(),
        output: "1".into(),
        requested_by: ALICE.into(),
        ..Default::default()
    };
    lab.as_admission().verification().check(api::CheckRequest { items: vec![item] }).await.unwrap();
    let deliveries = lab
        .runs(api::ListRunsRequest { source: api::RunSource::Delivery.into(), ..Default::default() })
        .await;
    assert_eq!(lab.acting_for(ALICE).again(&deliveries[0]).await["result"], "verified");
    let builtin = lab
        .cli(&format!("problem show {} --json", text(&deliveries[0]["problem_revision_id"])))
        .await
        .succeeds()
        .json();
    assert_eq!(
        builtin["implementations"][0]["content_hash"],
        sandbox(&deliveries[0])["implementation_content_hash"]
    );
    refusal(lab.acting_for(BOB).run(&text(&deliveries[0]["id"])).await, Code::NotFound);
    assert!(
        lab.revoke(&deliveries[0], "The digest was set in error.").await.unwrap()["revocation"].is_object()
    );
    assert_eq!(lab.again(&hog).await["status"], "running");
    lab.close().await;
}

#[tokio::test]
async fn long_logs_and_evidence_are_cut_between_characters_and_say_so() {
    let lab = Lab::open().await;
    let revision = lab.publish(&Folder::puppet("long")).await;
    let talkative = format!(r#"={{"result":"verified","evidence_md":"{}"}}"#, "€".repeat(30_000));
    for answer in [talkative, format!("p{}", "€".repeat(30))] {
        let run = lab.submit(&revision, answer.clone()).await;
        let (stage, log) = (&run["stage_results"][0], lab.log(&run, "check").await.unwrap());
        assert_eq!((&run["result"], &stage["log"]["truncated"]), (&json!("verified"), &json!(true)));
        assert_eq!(stage["log"]["content_hash"], format!("sha256:{}", Digest::of(&log)));
        assert_eq!(stage["log"]["size_bytes"], log.len());
        assert!((65_534..=65_536).contains(&log.len()) && String::from_utf8(log).unwrap().ends_with('€'));
        for evidence in [text(&run["evidence_md"]), text(&stage["evidence_md"])] {
            assert!(evidence.chars().count() <= 20_000);
            assert_eq!(evidence.contains("was cut"), answer.starts_with('='));
        }
    }
    lab.close().await;
}

#[tokio::test]
async fn a_score_must_lie_on_the_scale_and_counts_only_if_every_stage_passes() {
    let lab = Lab::open().await;
    let revision = lab.publish(&Folder::puppet("scored").scored_by("check")).await;
    let scoring = |score: &str| format!(r#"={{"result":"verified","score":{score}}}"#);
    for score in ["NaN", "Infinity", "1e999", "\"NaN\"", "null", "1.01", "-0.5"] {
        let run = lab.submit(&revision, scoring(score)).await;
        assert_eq!((&run["result"], &run["score"]), (&json!("error"), &Value::Null), "{score}");
    }
    for score in [0.0, 0.25, 1.0] {
        assert_eq!(lab.submit(&revision, scoring(&score.to_string())).await["score"], score);
    }
    assert!(lab.submit(&revision, r#"={"result":"refuted","score":1}"#).await["score"].is_null());
    let between = api::ListRunsRequest {
        min_score: Some(-0.0),
        max_score: Some(0.25),
        page_size: 1,
        ..Default::default()
    };
    assert_eq!(lab.runs(between).await.iter().map(|run| &run["score"]).collect::<Vec<_>>(), [0.25, 0.0]);

    // No answer that the puppet understands is JSON, so the second stage refutes it.
    let schema = "builtin = 'json_schema'\nrole = 'answer'\nschema = { type = 'array' }";
    let folder = Folder::puppet("staged")
        .scored_by("check")
        .stage("shape", "sandbox", schema)
        .puppet_stage("never", "");
    let revision =
        lab.publish(&folder.case("shape", "verified/a", "[]").case("shape", "refuted/b", "{}")).await;
    let run = lab.submit(&revision, scoring("1")).await;
    let results: Vec<_> =
        run["stage_results"].as_array().unwrap().iter().map(|stage| &stage["result"]).collect();
    assert_eq!(results, ["verified", "refuted"]);
    for part in ["`check`: verified", "`shape`: refuted", "is not JSON"] {
        assert!(text(&run["evidence_md"]).contains(part), "{run:#}");
    }
    assert_eq!((&run["result"], &run["score"]), (&json!("refuted"), &Value::Null));
    lab.close().await;
}

#[tokio::test]
async fn unmet_requirements_are_inconclusive_and_no_error() {
    let lab = Lab::open().await;
    let folder = Folder::puppet("needs").edit("'answer' }]", "'answer', max_bytes = 40 }]\nsummary = true");
    let revision = lab.publish(&folder).await;
    let good = || api::SubmitRequest { summary_md: "By hand.".into(), ..submission(&revision, VERIFIED) };
    let mut extra = good();
    extra.artifacts.push(api::ArtifactChunk { role: "notes".into(), content: "".into() });
    for (request, cause) in [
        (api::SubmitRequest { artifacts: vec![], ..good() }, "`answer` is missing"),
        (api::SubmitRequest { summary_md: " \n".into(), ..good() }, "summary is empty"),
        (api::SubmitRequest { artifacts: submission("", [b'x'; 41]).artifacts, ..good() }, "has 41 bytes"),
        (extra, "no role `notes`"),
    ] {
        let run = lab.try_submit(request).await.unwrap();
        assert_eq!((&run["result"], &run["stage_results"]), (&json!("inconclusive"), &json!([])));
        assert!(text(&run["evidence_md"]).contains(cause), "{run:#}");
    }
    let run = lab.try_submit(good()).await.unwrap();
    assert_eq!((&run["result"], &run["inputs"]["summary_included"]), (&json!("verified"), &json!(true)));
    lab.close().await;
}

#[tokio::test]
async fn artifacts_stream_up_to_16_mib_and_no_further() {
    let lab = Lab::open().await;
    let revision = lab.publish(&Folder::puppet("large")).await;
    let upload = async |size: usize| {
        let content = vec![b'v'; size];
        let pieces: Vec<_> = content.chunks(1 << 20).map(|piece| submission(&revision, piece)).collect();
        lab.verification().submit(tokio_stream::iter(pieces)).await
    };
    let run = valid(&upload(16 << 20).await.unwrap().get_ref().run);
    assert_eq!(
        (&run["result"], &run["inputs"]["artifacts"][0]["size_bytes"]),
        (&json!("verified"), &json!(16 << 20))
    );
    assert!(lab.artifact(&run).await.unwrap() == vec![b'v'; 16 << 20]);
    assert_eq!(refusal(upload((16 << 20) + 1).await, Code::InvalidArgument).metadata["limit"], "16 MiB");
    assert_eq!(lab.runs(Default::default()).await.len(), 1);
    lab.close().await;
}

#[tokio::test]
async fn a_request_id_makes_one_submission_and_a_limit_holds_under_a_race() {
    let lab = Lab::open().await;
    let revision = lab.publish(&Folder::puppet("limited").prepend("max_submissions = 3")).await;
    let (alice, first) = (lab.acting_for(ALICE), submission(&revision, VERIFIED));
    let copies = join_all((0..20).map(|_| alice.try_submit(first.clone()))).await;
    assert!(copies.iter().all(|copy| copy.as_ref().unwrap() == copies[0].as_ref().unwrap()));
    let changed =
        api::SubmitRequest { request_id: first.request_id.clone(), ..submission(&revision, REFUTED) };
    assert_eq!(
        refusal(alice.try_submit(changed.clone()).await, Code::AlreadyExists).metadata["field"],
        "artifacts"
    );

    let for_bob = || api::SubmitRequest { on_behalf_of: BOB.into(), ..submission(&revision, VERIFIED) };
    let (taken, refused): (Vec<_>, Vec<_>) =
        join_all((0..10).map(|_| alice.try_submit(for_bob()))).await.into_iter().partition(Result::is_ok);
    assert_eq!(taken.len(), 2);
    refused.into_iter().for_each(|answer| {
        assert_eq!(refusal(answer, Code::FailedPrecondition).reason, "TOO_MANY_SUBMISSIONS")
    });
    alice.try_submit(first).await.expect("a repeat is not one more");
    lab.acting_for(BOB).try_submit(changed).await.expect("ids and limits are each user's own");

    let list = api::ListSubmissionsRequest { user_id: ALICE.into(), ..Default::default() };
    let listed = lab.verification().list_submissions(list).await.unwrap().into_inner().submissions;
    let attempts: Vec<_> = listed.into_iter().map(|submission| submission.attempt.unwrap()).collect();
    assert!(attempts[0] == attempts[1] && attempts[1].attempt_id != attempts[2].attempt_id);
    lab.close().await;
}

#[tokio::test]
async fn withdrawal_deletes_the_bytes_and_leaves_the_run() {
    let lab = Lab::open().await;
    let revision = lab.publish(&Folder::puppet("withdrawn")).await;
    let (alice, bob) = (lab.acting_for(ALICE), lab.acting_for(BOB));
    let run = alice
        .try_submit(api::SubmitRequest { summary_md: "Mine.".into(), ..submission(&revision, VERIFIED) })
        .await
        .unwrap();
    assert_eq!(alice.artifact(&run).await.unwrap(), VERIFIED.as_bytes());
    refusal(bob.artifact(&run).await, Code::PermissionDenied);
    refusal(bob.withdraw(&run).await, Code::PermissionDenied);
    let listed = bob.verification().list_submissions(api::ListSubmissionsRequest::default()).await.unwrap();
    assert_eq!(listed.get_ref().submissions[0].summary_md, "");

    let withdrawn = alice.withdraw(&run).await.unwrap();
    assert!(withdrawn.summary_md == "Mine." && withdrawn.withdrawn_at.is_some());
    assert_eq!(lab.withdraw(&run).await.unwrap(), withdrawn);
    assert_eq!(
        lab.sql(Service::Verification).await.column::<i64>("SELECT COUNT(*) FROM artifacts").await,
        [0]
    );
    for refused in [lab.artifact(&run).await.map(drop), lab.rerun(&run, "again").await.map(drop)] {
        assert_eq!(refusal(refused, Code::FailedPrecondition).reason, "SUBMISSION_WITHDRAWN");
    }
    assert_eq!(bob.again(&run).await, run);
    assert_eq!(bob.log(&run, "check").await.unwrap(), &VERIFIED.as_bytes()[1..]);
    assert_eq!(bob.verdict(&run).await, api::CurrentVerdict::Verified);
    lab.close().await;
}

#[tokio::test]
async fn roles_and_tenants_bound_every_call() {
    let lab = Lab::open().await;
    let folder = Folder::puppet("mine");
    let revision = lab.publish(&folder).await;
    let run = lab.submit(&revision, VERIFIED).await;

    let stranger = lab.principal_of("elsewhere", "stranger", &["operator", "author", "participant"]).await;
    refusal(stranger.run(&text(&run["id"])).await, Code::NotFound);
    refusal(stranger.try_submit(submission(&revision, VERIFIED)).await, Code::NotFound);
    refusal(stranger.log(&run, "check").await, Code::NotFound);
    refusal(stranger.artifact(&run).await, Code::NotFound);
    refusal(stranger.revoke_implementation(&run).await, Code::NotFound);
    assert!(stranger.runs(Default::default()).await.is_empty());
    assert_ne!(stranger.publish(&folder).await, revision);

    let rival = lab.principal("rival", &["author"]).await;
    refusal(rival.try_submit(submission(&revision, VERIFIED)).await, Code::PermissionDenied);
    refusal(rival.try_publish(&folder).await, Code::PermissionDenied);
    refusal(rival.revoke(&run, "No.").await, Code::PermissionDenied);
    refusal(rival.revoke_implementation(&run).await, Code::PermissionDenied);
    refusal(rival.rerun(&run, "again").await, Code::PermissionDenied);
    refusal(lab.principal("buyer", &["holder"]).await.run(&text(&run["id"])).await, Code::NotFound);
    refusal(lab.verification().check(api::CheckRequest::default()).await, Code::PermissionDenied);
    lab.close().await;
}
