//! A deployment with problems to publish, and the checks that every run must pass.

use std::{collections::BTreeMap, ops::Deref, sync::LazyLock, time::Duration};

use quittance_formats::RunId;
use quittance_proto::{convert, verification::v1 as api};
use serde_json::Value;
use tonic::Status;

use crate::harness::{Client, Deployment, PATIENCE, Plan, eventually};

pub const VERIFIED: &str = r#"={"result":"verified"}"#;
pub const REFUTED: &str = r#"={"result":"refuted"}"#;

pub const ALICE: &str = "usr_alice00000";
pub const BOB: &str = "usr_bob0000000";
pub const CAROL: &str = "usr_carol00000";
pub const DAVE: &str = "usr_dave000000";

pub const PUPPET: &str = include_str!("puppet.wat");

/// A problem folder, in memory. Its one role is `answer`.
#[derive(Clone)]
pub struct Folder(pub BTreeMap<String, Vec<u8>>);

impl Folder {
    pub fn new(slug: &str) -> Self {
        let manifest = format!(
            "slug = {slug:?}\n[contract]\nstatement_md = 'It holds.'\n\
             [contract.submission_requirements]\nroles = [{{ name = 'answer' }}]\n"
        );
        Self(BTreeMap::new()).with("problem.toml", manifest).with("statement.md", "Solve it.\n")
    }

    /// One stage, `check`, that does as the answer says.
    pub fn puppet(slug: &str) -> Self {
        Self::new(slug).puppet_stage("check", "")
    }

    pub fn puppet_stage(self, key: &str, more: &str) -> Self {
        self.stage(key, "sandbox", &format!("module = '{key}.wat'\n{more}"))
            .with(&format!("{key}.wat"), PUPPET)
            .case(key, "verified/yes", r#"={"result":"verified","score":1}"#)
            .case(key, "refuted/no", REFUTED)
    }

    pub fn stage(self, key: &str, kind: &str, more: &str) -> Self {
        self.append(&format!("[[contract.stages]]\nkey = '{key}'\nkind = '{kind}'\n{more}"))
    }

    pub fn scored_by(self, stage: &str) -> Self {
        let score = format!(
            "result_kind = 'score'\nscore = {{ stage = '{stage}', min = 0, max = 1, better = 'higher' }}"
        );
        self.edit("[contract]\n", &format!("[contract]\n{score}\n"))
    }

    pub fn case(self, stage: &str, case: &str, answer: &str) -> Self {
        self.with(&format!("cases/{stage}/{case}/submission/answer"), answer)
    }

    pub fn with(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.0.insert(path.into(), content.into());
        self
    }

    pub fn without(mut self, prefix: &str) -> Self {
        self.0.retain(|path, _| !path.starts_with(prefix));
        self
    }

    pub fn manifest(&self) -> &str {
        str::from_utf8(&self.0["problem.toml"]).unwrap()
    }

    pub fn prepend(self, lines: &str) -> Self {
        self.edit("slug =", &format!("{lines}\nslug ="))
    }

    pub fn append(self, lines: &str) -> Self {
        let manifest = format!("{}{lines}\n", self.manifest());
        self.with("problem.toml", manifest)
    }

    #[track_caller]
    pub fn edit(self, old: &str, new: &str) -> Self {
        assert!(self.manifest().contains(old), "the manifest has no {old:?}");
        let manifest = self.manifest().replacen(old, new, 1);
        self.with("problem.toml", manifest)
    }

    pub fn write_to(&self, root: &std::path::Path) {
        for (path, content) in &self.0 {
            std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            std::fs::write(root.join(path), content).unwrap();
        }
    }
}

/// Derefs to the client of an operator, who is also the author.
pub struct Lab(pub Deployment);

impl Deref for Lab {
    type Target = Deployment;

    fn deref(&self) -> &Deployment {
        &self.0
    }
}

impl Lab {
    pub async fn open() -> Self {
        Self(Deployment::up().await)
    }

    /// `settings` go under `[verification]`.
    pub async fn planned(plan: Plan, settings: &str) -> Self {
        Self(plan.setting(&format!("[verification]\n{settings}")).start().await)
    }

    /// Checks every run that the test made, as stored and as the public sees it.
    pub async fn close(self) {
        for reader in [Client::clone(&self), self.acting_for("usr_thepublic0")] {
            reader.runs(Default::default()).await;
        }
    }
}

pub fn patiently() -> Option<prost_types::Duration> {
    Some(convert::duration(PATIENCE))
}

pub fn submission(revision: &str, answer: impl Into<Vec<u8>>) -> api::SubmitRequest {
    api::SubmitRequest {
        request_id: RunId::generate().to_string(),
        problem_revision_id: revision.into(),
        artifacts: vec![api::ArtifactChunk { role: "answer".into(), content: answer.into().into() }],
        wait: patiently(),
        ..Default::default()
    }
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).into()
}

/// RFC 3339, `offset` from now.
pub fn in_a_while(offset: Duration) -> String {
    (quittance_runtime::now() + offset).to_string()
}

impl Client {
    pub async fn try_publish(&self, folder: &Folder) -> Result<api::PublishProblemResponse, Status> {
        let files = folder
            .0
            .iter()
            .map(|(path, content)| api::FileChunk { path: path.clone(), content: content.clone().into() });
        let request = api::PublishProblemRequest { files: files.collect(), public: false };
        Ok(self.verification().publish_problem(tokio_stream::iter([request])).await?.into_inner())
    }

    /// Returns the revision's id.
    pub async fn publish(&self, folder: &Folder) -> String {
        self.try_publish(folder).await.unwrap().revision.unwrap().problem_revision_id
    }

    pub async fn try_submit(&self, request: api::SubmitRequest) -> Result<Value, Status> {
        Ok(valid(&self.verification().submit(tokio_stream::iter([request])).await?.get_ref().run))
    }

    /// Returns the finished run.
    pub async fn submit(&self, revision: &str, answer: impl Into<Vec<u8>>) -> Value {
        let run = self.try_submit(submission(revision, answer)).await.unwrap();
        assert_eq!(run["status"], "finished", "{run:#}");
        run
    }

    /// Returns the run as it is queued.
    pub async fn hand_in(&self, revision: &str, answer: &str) -> Value {
        self.try_submit(api::SubmitRequest { wait: None, ..submission(revision, answer) }).await.unwrap()
    }

    /// The run as it stands now.
    pub async fn again(&self, run: &Value) -> Value {
        valid(&self.run(&text(&run["id"])).await.unwrap().to_string())
    }

    pub async fn run_when(&self, run: &Value, condition: impl Fn(&Value) -> bool) -> Value {
        eventually("the run moves on", async || Some(self.again(run).await).filter(&condition)).await
    }

    pub async fn finished(&self, run: &Value) -> Value {
        self.run_when(run, |run| run["status"] == "finished").await
    }

    /// Every page of a list, whose count must agree with it.
    pub async fn runs(&self, filter: api::ListRunsRequest) -> Vec<Value> {
        let (mut request, mut runs) = (api::ListRunsRequest { count: true, ..filter }, Vec::new());
        loop {
            let page = self.verification().list_runs(request.clone()).await.unwrap().into_inner();
            runs.extend(page.runs.iter().map(|run| valid(run)));
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                assert_eq!(page.total_size, runs.len().try_into().ok());
                return runs;
            }
        }
    }

    pub async fn verdict(&self, run: &Value) -> api::CurrentVerdict {
        let request = api::GetSubmissionRequest { submission_id: text(&run["submission_id"]) };
        self.verification().get_submission(request).await.unwrap().get_ref().verdict()
    }

    pub async fn log(&self, run: &Value, stage: &str) -> Result<Vec<u8>, Status> {
        let request = api::GetLogRequest { run_id: text(&run["id"]), stage_key: stage.into() };
        Ok(self.verification().get_log(request).await?.into_inner().content.into())
    }

    pub async fn rerun(&self, run: &Value, request_id: &str) -> Result<Value, Status> {
        let submission_id = text(&run["submission_id"]);
        let request = api::RerunRequest {
            request_id: request_id.into(),
            submission_id,
            wait: patiently(),
            manual: false,
        };
        Ok(valid(&self.verification().rerun(request).await?.get_ref().run))
    }

    pub async fn revoke(&self, run: &Value, reason: &str) -> Result<Value, Status> {
        let request = api::RevokeRunRequest { run_id: text(&run["id"]), reason_md: reason.into() };
        Ok(valid(&self.verification().revoke_run(request).await?.get_ref().run))
    }

    /// Revokes the implementation of the run's first stage, and returns how many runs went with it.
    pub async fn revoke_implementation(&self, run: &Value) -> Result<u64, Status> {
        let implementation_id = text(&sandbox(run)["verifier_implementation_id"]);
        let request =
            api::RevokeImplementationRequest { implementation_id, reason_md: "It is faulty.".into() };
        Ok(self.verification().revoke_implementation(request).await?.get_ref().revoked_runs)
    }

    pub async fn withdraw(&self, run: &Value) -> Result<api::Submission, Status> {
        let request = api::WithdrawSubmissionRequest { submission_id: text(&run["submission_id"]) };
        Ok(self.verification().withdraw_submission(request).await?.into_inner().submission.unwrap())
    }

    pub async fn artifact(&self, run: &Value) -> Result<Vec<u8>, Status> {
        let request =
            api::GetArtifactRequest { submission_id: text(&run["submission_id"]), role: "answer".into() };
        let mut verification = self.verification().max_decoding_message_size(usize::MAX);
        Ok(verification.get_artifact(request).await?.into_inner().content.into())
    }
}

/// The mechanism of the run's first stage.
pub fn sandbox(run: &Value) -> &Value {
    &run["stage_results"][0]["mechanism"]["sandbox"]
}

/// The specification's schema is not in the checkout. CI names it in `QUITTANCE_TEST_RUN_SCHEMA`.
pub static SCHEMA: LazyLock<Option<jsonschema::Validator>> = LazyLock::new(|| {
    let schema = std::fs::read(std::env::var_os("QUITTANCE_TEST_RUN_SCHEMA")?).unwrap();
    Some(
        jsonschema::options()
            .should_validate_formats(true)
            .build(&serde_json::from_slice(&schema).unwrap())
            .unwrap(),
    )
});

/// Parses a run, and holds it to the schema and to the rules that a schema cannot state.
#[track_caller]
pub fn valid(run: &str) -> Value {
    let run: Value = serde_json::from_str(run).unwrap();
    if let Some(Err(error)) = SCHEMA.as_ref().map(|schema| schema.validate(&run)) {
        panic!("{error} at {}: {run:#}", error.instance_path());
    }
    if run["status"] != "finished" {
        assert!(
            run["result"].is_null() && run["finished_at"].is_null() && run["evidence_md"] == "",
            "{run:#}"
        );
        assert_eq!(run["started_at"].is_null(), run["status"] == "queued", "{run:#}");
    }
    assert!(run["score"].is_null() || run["result"] == "verified", "{run:#}");
    let stages = run["stage_results"].as_array().unwrap();
    for (position, stage) in stages.iter().enumerate() {
        let members = stage["mechanism"].as_object().unwrap().iter().filter(|(_, member)| !member.is_null());
        assert_eq!(
            members.map(|(kind, _)| kind.as_str()).collect::<Vec<_>>(),
            [stage["kind"].as_str().unwrap()]
        );
        assert!(stage["result"].is_null() || stage["status"] == "finished", "{run:#}");
        assert!(stage["result"] == "verified" || position + 1 == stages.len(), "{run:#}");
        assert!(stage["result"] == "verified" || run["result"] != "verified", "{run:#}");
    }
    run
}
