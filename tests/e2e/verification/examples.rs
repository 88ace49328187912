//! The examples, through the command line.

use std::{fs, process::Command};

use serde_json::{Value, json};

use super::lab::*;
use crate::harness::{in_checkout, run, shared_file};

impl Lab {
    /// Runs a command that may use `examples/`, and returns its JSON.
    async fn json(&self, line: &str) -> Value {
        let mut command = self.command();
        let word = |word: &str| {
            if word.starts_with("examples/") { in_checkout(word).into_os_string() } else { word.into() }
        };
        command.args(line.split_whitespace().map(word)).arg("--json");
        run(command).await.succeeds().json()
    }

    async fn publish_sat(&self, folder: &str, instance: &str) -> String {
        fs::write(self.folder().join("instance.cnf"), instance).unwrap();
        text(
            &self.json(&format!("problem publish {folder} --input instance=instance.cnf")).await["problem_revision_id"],
        )
    }

    async fn answer(&self, revision: &str, role: &str, content: &str, flags: &str) -> Value {
        fs::write(self.folder().join("answer"), content).unwrap();
        valid(
            &self
                .json(&format!("submit {revision} --artifact {role}=answer --wait {flags}"))
                .await
                .to_string(),
        )
    }
}

#[tokio::test]
async fn the_sat_checker_reads_files_as_solvers_and_people_write_them() {
    let lab = Lab::open().await;
    let long_comment = format!("c {} -1 0\np cnf 1 1\n1 0\n", "x".repeat(100_000));
    let two = "p cnf 2 1\n1 2 0\n";
    for (instance, assignment, result, evidence) in [
        (long_comment.as_str(), "v 1 0", "verified", "1 of 1 clauses"),
        ("p cnf 2 1\n1 2 0\n%\n0\n", "v 1 -2 0\n", "verified", "1 of 1 clauses"),
        (
            "\u{feff}c\r\np  cnf 2 2\r\n 1\r\n2 0 -1 0",
            "\u{feff}c hi\r\ns SATISFIABLE\r\nv -1\r\nc\r\nv\t2 0",
            "verified",
            "2 of 2 clauses",
        ),
        (two, "sat\n2 2 0\n", "verified", "sets 1 of 2 variables"),
        (two, r#"{"assignment":"c \"é\" \\n\r\ns SATISFIABLE\nv\t-1 2 0\n"}"#, "verified", "sets 2 of 2"),
        (two, r#" { "assignment": "v -1 -2 0" }"#, "refuted", "0 of 1 clauses"),
        (two, r#"{"assignment":"v 1 0","more":1}"#, "refuted", "whose one member"),
        (two, r#"{"assignment":"v 1 0\"#, "refuted", "whose one member"),
        (two, "v -1 -2 0", "refuted", "0 of 1 clauses"),
        (two, "", "refuted", "0 of 1 clauses"),
        (two, "v 1 3 0", "refuted", "outside the instance"),
        (two, "v 18446744073709551617 0", "refuted", "outside the instance"),
        (two, "v -1 0 2", "refuted", "after the closing 0"),
        (two, "v 1x 0", "refuted", "not a literal"),
        (two, "s UNSATISFIABLE\n", "inconclusive", "unsatisfiable"),
        ("p cnf 1 2\n1 0\n-1 0\n", "v 1 -1 0", "refuted", "both true and false"),
        ("p cnf 1 2\n1 0\n0\n", "v 1 0", "refuted", "1 of 2 clauses"),
        ("p cnf 1 2\n1 0\n", "v 1 0", "inconclusive", "number of clauses"),
    ] {
        let run =
            lab.answer(&lab.publish_sat("examples/sat", instance).await, "assignment", assignment, "").await;
        assert!(
            run["result"] == result && text(&run["evidence_md"]).contains(evidence),
            "{assignment:?}: {run:#}"
        );
    }
    lab.close().await;
}

#[tokio::test]
#[ignore = "needs ../shared"]
async fn the_sat_checker_accepts_real_solvers_on_satlib() {
    assert!(SCHEMA.is_some(), "QUITTANCE_TEST_RUN_SCHEMA must name the specification's schema");
    let lab = Lab::open().await;
    for name in ["uf20-01", "uf20-02", "uf20-03", "uf20-04", "uf20-05", "uf20-06", "uf250-01", "uuf50-01"] {
        let instance = shared_file(&format!("satlib/{name}.cnf"));
        let as_windows_saves_it = |text: &str| text.trim_end().replace('\n', "\r\n");
        let revisions = [
            lab.publish_sat("examples/sat", &instance).await,
            lab.publish_sat("examples/sat", &as_windows_saves_it(&instance)).await,
        ];
        let expected = if name.starts_with("uuf") { "inconclusive" } else { "verified" };
        for solver in ["picosat", "cadical", "minisat"] {
            let output = shared_file(&format!("satlib/{name}.{solver}.out"));
            for (revision, output) in revisions.iter().zip([output.clone(), as_windows_saves_it(&output)]) {
                assert_eq!(
                    lab.answer(revision, "assignment", &output, "").await["result"],
                    expected,
                    "{name} by {solver}"
                );
            }
        }
        let another =
            lab.answer(&revisions[0], "assignment", &shared_file("satlib/uf20-01.picosat.out"), "").await;
        assert_eq!(another["result"] == "refuted", name != "uf20-01", "{name}");
    }
    lab.close().await;
}

/// The specification's story: a checker accepts variables outside the instance, until it is replaced.
#[tokio::test]
async fn a_faulty_implementation_is_revoked_corrected_and_its_submissions_rerun() {
    let lab = Lab::open().await;
    let faulty = lab.folder().join("faulty");
    let mut copy = Command::new("cp");
    copy.arg("-R").arg(in_checkout("examples/sat")).arg(&faulty);
    run(copy).await.succeeds();
    fs::copy(in_checkout("tests/e2e/verification/lenient.wasm"), faulty.join("check.wasm")).unwrap();
    assert!(
        lab.cli("problem publish faulty")
            .await
            .exits(1)
            .stderr
            .contains("refuted/unknown_variable gave verified")
    );
    fs::remove_dir_all(faulty.join("cases/assignment_check/refuted/unknown_variable")).unwrap();

    let instance = "p cnf 2 1\n1 2 0\n";
    let revision = lab.publish_sat("faulty", instance).await;
    let mut runs = Vec::new();
    for assignment in ["v 1 2 0", "v 1 99 0", "v 2 0"] {
        runs.push(lab.answer(&revision, "assignment", assignment, "").await);
    }
    assert!(runs.iter().all(|run| run["result"] == "verified"));
    lab.withdraw(&runs[2]).await.unwrap();
    let verdicts = async || {
        let mut verdicts = Vec::new();
        for run in &runs {
            verdicts.push(text(
                &lab.json(&format!("submission show {}", text(&run["submission_id"]))).await["verdict"],
            ));
        }
        verdicts
    };

    let implementation = text(&sandbox(&runs[0])["verifier_implementation_id"]);
    for count in [3, 0] {
        assert_eq!(
            lab.json(&format!("problem revoke {implementation} --reason Lenient")).await["revoked_runs"],
            count
        );
    }
    let mut revoked = lab.again(&runs[1]).await;
    assert!(revoked["revocation"].take()["reason_md"] == "Lenient" && revoked == runs[1]);
    assert_eq!(lab.publish_sat("examples/sat", instance).await, revision);
    assert_eq!(verdicts().await, ["none"; 3]);

    let rerun = lab.json(&format!("run rerun --revoked-by {implementation}")).await;
    assert_eq!(lab.json(&format!("run rerun --revoked-by {implementation}")).await, rerun);
    assert_eq!(rerun["withdrawn"], json!([runs[2]["submission_id"]]));
    for id in rerun["reruns"].as_array().unwrap() {
        let run = lab.json(&format!("run show {} --wait", text(id))).await;
        assert!(run["trigger"] == "rerun" && sandbox(&run)["verifier_implementation_id"] != implementation);
    }
    assert_eq!(verdicts().await, ["verified", "refuted", "none"]);
    lab.close().await;
}

#[tokio::test]
async fn the_holdout_example_scores_in_secret() {
    let lab = Lab::open().await;
    let revision = text(&lab.json("problem publish examples/holdout").await["problem_revision_id"]);
    let labels = fs::read_to_string(in_checkout("examples/holdout/protected/labels.json")).unwrap();
    let as_alice = format!("--as {ALICE}");
    assert_eq!(lab.answer(&revision, "predictions", "[true]", &as_alice).await["result"], "refuted");

    let sealed = lab.answer(&revision, "predictions", &labels.replacen("true", "false", 2), &as_alice).await;
    assert!(sealed["result"].is_null() && sealed["score"].is_null());
    assert_eq!(lab.again(&sealed).await["score"], 0.9);
    let log = format!("run log {} holdout", text(&sealed["id"]));
    assert_eq!(lab.cli(&log).await.succeeds().stdout.lines().count(), 2);
    assert!(lab.cli(&format!("{log} {as_alice}")).await.exits(1).stderr.contains("SEALED"));
    lab.close().await;
}
