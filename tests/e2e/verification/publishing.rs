//! Problem folders: what makes new ids, and what is refused.

use futures::future::join_all;
use quittance_formats::Digest;
use quittance_proto::verification::v1 as api;
use tonic::Code;

use super::lab::*;
use crate::harness::{Client, quittance, refusal, run};

/// The revision, the contract and the current implementation.
async fn ids(client: &Client, folder: &Folder) -> [String; 3] {
    let api::PublishProblemResponse { revision, implementations } = client.try_publish(folder).await.unwrap();
    let (revision, current) =
        (revision.unwrap(), implementations.into_iter().find(|each| each.current).unwrap());
    [revision.problem_revision_id, revision.contract.unwrap().verifier_contract_id, current.implementation_id]
}

#[tokio::test]
async fn a_change_makes_only_the_objects_that_it_touches() {
    let lab = Lab::open().await;
    let mut folder = Folder::puppet("versions");
    let racing = join_all((0..4).map(|_| ids(&lab, &folder))).await;
    let mut before = racing[0].clone();
    assert!(racing.iter().all(|ids| *ids == before));

    let as_windows_saves_it = |folder: Folder| {
        let manifest = format!("\u{feff}{}", folder.manifest().replace('\n', "\r\n"));
        folder.with("problem.toml", manifest).with("statement.md", "\u{feff}Solve it.\r\n")
    };
    type Edit<'a> = &'a dyn Fn(Folder) -> Folder;
    let edits: [(Edit, [bool; 3]); 6] = [
        (&as_windows_saves_it, [false, false, false]),
        (&|folder| folder.with("check.wat", format!("{PUPPET};; Improved.")), [false, false, true]),
        (&|folder| folder.case("check", "verified/another", "v"), [false, false, true]),
        (&|folder| folder.without("cases/check/verified/another"), [false, false, false]),
        (&|folder| folder.with("statement.md", "Solve it well."), [true, false, false]),
        (&|folder| folder.edit("It holds.", "It really holds."), [true, true, true]),
    ];
    for (position, (edit, expected)) in edits.into_iter().enumerate() {
        folder = edit(folder);
        let after = ids(&lab, &folder).await;
        assert_eq!([0, 1, 2].map(|index| after[index] != before[index]), expected, "edit {position}");
        before = after;
    }
    assert!(lab.runs(Default::default()).await.is_empty());
}

#[tokio::test]
async fn a_failing_case_publishes_nothing_even_if_it_has_left_the_folder() {
    let lab = Lab::open().await;
    let good = Folder::puppet("conformance").scored_by("check");
    let bad =
        good.clone().case("check", "refuted/crashes", "a").with("cases/check/verified/yes/score", "0.5\r\n");
    let message = refusal(lab.try_publish(&bad).await, Code::FailedPrecondition).message;
    assert!(
        message.contains("refuted/crashes gave error") && message.contains("score 1 instead of 0.5"),
        "{message}"
    );
    let listed = lab.verification().list_problem_revisions(api::ListProblemRevisionsRequest::default()).await;
    assert!(listed.unwrap().get_ref().revisions.is_empty());

    lab.publish(&good.clone().case("check", "inconclusive/recurses", "s")).await;
    let regressed = good.with("check.wat", PUPPET.replace("(then (drop (call $recurse)))", "(then)"));
    let message = refusal(lab.try_publish(&regressed).await, Code::FailedPrecondition).message;
    assert!(message.contains("inconclusive/recurses"), "{message}");
}

#[tokio::test]
async fn a_folder_that_cannot_work_is_refused_with_its_cause() {
    let lab = Lab::open().await;
    let base = || Folder::puppet("bad");
    let sealing = "[sealing]\nfrom_stage = 'check'\nlabel_release_at = 2040-01-01T00:00:00Z";
    let review = |quorum| {
        format!("instructions_md = ''\nreviewers = ['{BOB}', '{CAROL}']\nquorum = {quorum}\ndeadline = '1h'")
    };
    let schema = |schema: &str| {
        base().stage(
            "shape",
            "sandbox",
            &format!("builtin = 'json_schema'\nrole = 'answer'\nschema = '{schema}'"),
        )
    };
    for (folder, cause) in [
        (base().prepend("slugg = 1"), "line 1: unknown field `slugg`"),
        (base().append("modul = 'x'"), "unknown field `modul`"),
        (base().edit("'check'", "'Check'"), "lowercase"),
        (base().without("statement.md"), "no file statement.md"),
        (base().edit("'check.wat'", "'../check.wat'"), "inside the folder"),
        (base().with("public/../../x", ""), "inside the folder"),
        (base().with("public/a", "").with("public/a/b", ""), "under a file"),
        (base().with("protected/labels", ""), "[sealing]"),
        (base().without("cases/check/refuted"), "cases/check/refuted/NAME/"),
        (base().case("chek", "verified/a", ""), "no sandbox stage is named `chek`"),
        (base().with("cases/check/verified/yes/submission/anser", ""), "never find submission/anser"),
        (base().append("limits = { deadline = '11min' }"), "`deadline` must be"),
        (base().puppet_stage("check", ""), "same key"),
        (base().edit("'check'", &format!("'{}'", "k".repeat(41))), "1 to 40"),
        ((0..10).fold(base(), |it, key| it.puppet_stage(&key.to_string(), "")), "1 to 10 stages"),
        (
            (0..20)
                .fold(base(), |it, role| it.edit("roles = [", &format!("roles = [{{ name = '{role}' }},"))),
            "20 roles",
        ),
        (base().assay(None, "1h").edit("A lab", &"s".repeat(201)), "1 to 200"),
        (base().scored_by("other"), "`score.stage`"),
        (base().stage("panel", "review", &review(1)), "more than half"),
        (base().append(sealing).append("score_release_at = 2041-01-01T00:00:00Z"), "may not come before"),
        (base().append(sealing).append("score_release_at = 2039-01-01"), "with its offset"),
        (
            base().puppet_stage("last", "").append(sealing).append("score_release_at = 2039-01-01T00:00:00Z"),
            "only the last stage",
        ),
        (schema(r#"{"$ref": "other.json"}"#), "schema cannot be used"),
        (schema(r#"{"pattern": "(a)\\1"}"#), "schema cannot be used"),
    ] {
        let message = refusal(lab.try_publish(&folder).await, Code::InvalidArgument).message;
        assert!(message.contains(cause), "{message:?} does not say {cause:?}");
    }
    for (module, cause) in [
        ("(component)", "not a WebAssembly core module"),
        (r#"(module (memory (export "memory") 1))"#, "`_start`"),
        (
            r#"(module (import "env" "f" (func)) (memory (export "memory") 1) (func (export "_start")))"#,
            "only WASI",
        ),
    ] {
        let message =
            refusal(lab.try_publish(&base().with("check.wat", module)).await, Code::FailedPrecondition)
                .message;
        assert!(message.contains(cause), "{message:?} does not say {cause:?}");
    }
}

#[tokio::test]
async fn the_built_ins_judge_without_quoting_the_work() {
    let lab = Lab::open().await;
    // Each level of an answer can be reached by two ways, so a naive validator takes 2^depth steps.
    let schema = r##"{"anyOf": [{"type": "integer"},
        {"type": "array", "items": {"$ref": "#"}, "minItems": 2}, {"type": "array", "items": {"$ref": "#"}}]}"##;
    let folder = Folder::new("schema").stage(
        "shape",
        "sandbox",
        "builtin = 'json_schema'\nrole = 'answer'\nschema = 's.json'",
    );
    let revision = lab
        .publish(&folder.with("s.json", schema).case("shape", "verified/a", "[1]").case(
            "shape",
            "refuted/b",
            "{}",
        ))
        .await;
    let nested = |depth: usize, core: &str| format!("{}{core}{}", "[1,".repeat(depth), "]".repeat(depth));
    for (answer, result) in [
        ("\u{feff}[1, [2.0]]\r\n".into(), "verified"),
        (r#"["SECRET"]"#.into(), "refuted"),
        ("SECRET".into(), "refuted"),
        (r#"{"SECRET":1,"SECRET":2}"#.into(), "refuted"),
        (nested(100, "1"), "verified"),
        (nested(100, "null"), "refuted"),
        (nested(10_000, "1"), "inconclusive"),
    ] {
        let run = lab.submit(&revision, answer).await;
        assert_eq!(
            (text(&run["result"]), text(&sandbox(&run)["backend"])),
            (result.into(), "quittance-builtin".into()),
            "{run:#}"
        );
        assert!(!run.to_string().contains("SECRET"), "{run:#}");
    }

    let folder =
        Folder::new("digest").edit("'answer'", "'output'").stage("hash", "sandbox", "builtin = 'digest'");
    let folder = folder.with("public/expected", format!("{}\r\n", Digest::of("42")).to_uppercase());
    let cases = folder
        .with("cases/hash/verified/a/submission/output", "42")
        .with("cases/hash/refuted/b/submission/output", "41");
    let revision = lab.publish(&cases).await;
    for (output, result) in [("42", "verified"), ("42\n", "refuted")] {
        let mut request = submission(&revision, output);
        request.artifacts[0].role = "output".into();
        assert_eq!(lab.try_submit(request).await.unwrap()["result"], result);
    }
    lab.close().await;
}

#[tokio::test]
async fn check_needs_no_server_reproduces_evidence_and_follows_no_link() {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path();
    Folder::puppet("offline")
        .with("public/.DS_Store", "")
        .with("cases/.gitkeep", "")
        .write_to(&root.join("problem"));
    std::fs::write(root.join("answer"), "e").unwrap();
    let check = async |line: &str| {
        let mut command = quittance();
        command.current_dir(root).args(["problem", "check", "problem"]).args(line.split_whitespace());
        run(command).await
    };
    let checked = check("--artifact answer=answer --save out --json").await.succeeds().json();
    assert_eq!(
        (text(&checked["conformance"][0]["cases"]), text(&checked["stages"][0]["result"])),
        ("2/2".into(), "verified".into())
    );
    assert_eq!(std::fs::read(root.join("out/check/evidence/a.txt")).unwrap(), b"hi\n");

    std::os::unix::fs::symlink(root.join("answer"), root.join("problem/public/link")).unwrap();
    assert!(check("").await.exits(1).stderr.contains("symbolic link"));
}
