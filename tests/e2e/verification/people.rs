//! Review stages and external stages.

use quittance_formats::Digest;
use quittance_proto::verification::v1::{self as api, ReviewDecision::*, RunResult};
use serde_json::{Value, json};
use tonic::{Code, Status};

use super::lab::*;
use crate::harness::{Client, refusal, until};

impl Client {
    /// Waits until the run is waiting for this caller.
    pub async fn awaited(&self, run: &Value) {
        until("the run waits for this user", async || {
            let request = api::ListRunsRequest { awaiting_me: true, ..Default::default() };
            let page = self.verification().list_runs(request).await.unwrap();
            page.get_ref().runs.iter().any(|listed| valid(listed)["id"] == run["id"])
        })
        .await;
    }

    /// Responds at the stage `panel`.
    pub async fn respond(
        &self,
        run: &Value,
        decision: api::ReviewDecision,
    ) -> Result<api::ReviewProcess, Status> {
        let request = api::RespondToReviewRequest {
            run_id: text(&run["id"]),
            stage_key: "panel".into(),
            decision: decision.into(),
            rationale_md: "I read it.".into(),
            agent_configuration: r#"{ "model": 1 }"#.into(),
            ..Default::default()
        };
        Ok(self.verification().respond_to_review(request).await?.into_inner().process.unwrap())
    }

    pub async fn process(&self, run: &Value) -> Result<api::ReviewProcess, Status> {
        let request = api::GetReviewProcessRequest { run_id: text(&run["id"]), stage_key: "panel".into() };
        Ok(self.verification().get_review_process(request).await?.into_inner().process.unwrap())
    }

    /// Attests at the stage `assay`.
    pub async fn attest(
        &self,
        run: &Value,
        result: RunResult,
        document: &'static str,
    ) -> Result<Value, Status> {
        let request = api::AttestRequest {
            run_id: text(&run["id"]),
            stage_key: "assay".into(),
            reference: format!("lot {document}"),
            result: result.into(),
            document: document.into(),
        };
        Ok(valid(&self.verification().attest(request).await?.get_ref().run))
    }

    pub async fn attested_document(&self, run: &Value) -> Result<Vec<u8>, Status> {
        let request = api::GetAttestedDocumentRequest { run_id: text(&run["id"]), stage_key: "assay".into() };
        Ok(self.verification().get_attested_document(request).await?.into_inner().content.into())
    }
}

impl Folder {
    /// Two of Bob, Carol and Dave must agree.
    pub fn panel(self, deadline: &str) -> Self {
        let reviewers = [BOB, CAROL, DAVE];
        self.stage(
            "panel",
            "review",
            &format!(
                "instructions_md = 'Read it.'\nreviewers = {reviewers:?}\nquorum = 2\ndeadline = '{deadline}'"
            ),
        )
    }

    /// Bob or Carol attests.
    pub fn assay(self, rule: Option<&str>, deadline: &str) -> Self {
        let rule = rule.map_or("rule_owner = 'partner'".into(), |rule| {
            format!("rule_owner = 'contract'\nrule = {rule}")
        });
        self.stage(
            "assay",
            "external",
            &format!("system = 'A lab'\n{rule}\nattesters = {:?}\ndeadline = '{deadline}'", [BOB, CAROL]),
        )
    }
}

#[tokio::test]
async fn a_quorum_decides_and_reviewers_are_blind_until_it_has() {
    let lab = Lab::open().await;
    let revision = lab.publish(&Folder::new("reviewed").panel("1h")).await;
    let [alice, bob, carol, dave] = [ALICE, BOB, CAROL, DAVE].map(|user| lab.acting_for(user));
    for (decisions, result) in [
        ([Accept, Reject, Accept], "verified"),
        ([Reject, Abstain, Reject], "refuted"),
        ([Accept, Reject, Abstain], "inconclusive"),
    ] {
        let run = alice.hand_in(&revision, "An essay.").await;
        bob.awaited(&run).await;
        assert_eq!(bob.artifact(&run).await.unwrap(), b"An essay.");
        refusal(alice.respond(&run, Accept).await, Code::PermissionDenied);
        let first = bob.respond(&run, decisions[0]).await.unwrap();
        assert_eq!(bob.respond(&run, decisions[0]).await.unwrap(), first);
        refusal(bob.respond(&run, Abstain).await, Code::AlreadyExists);

        let seen = carol.respond(&run, decisions[1]).await.unwrap();
        assert!(
            seen.steps.is_empty() && seen.responses.len() == 1 && seen.responses[0].reviewer_user_id == CAROL
        );
        assert!(alice.process(&run).await.unwrap().responses.is_empty());
        assert_eq!(alice.verdict(&run).await, api::CurrentVerdict::Pending);
        dave.respond(&run, decisions[2]).await.unwrap();

        let (run, process) = (alice.again(&run).await, alice.process(&run).await.unwrap());
        assert_eq!(run["result"], result);
        assert_eq!(process.steps.iter().map(|step| step.outstanding).collect::<Vec<_>>(), [3, 2, 1, 0]);
        let kept = |it: &api::ReviewResponse| {
            (it.decision(), it.rationale_md.clone(), it.agent_configuration.clone())
        };
        let given =
            decisions.map(|decision| (decision, "I read it.".to_owned(), r#"{"model":1}"#.to_owned()));
        assert_eq!(Vec::from_iter(process.responses.iter().map(kept)), given);
        let mechanism = json!({
            "review_process_id": process.review_process_id,
            "review_protocol_id": process.review_protocol_id,
            "protocol_hash": format!("sha256:{}", Digest::of(&process.protocol)),
        });
        assert_eq!(run["stage_results"][0]["mechanism"]["review"], mechanism);
    }

    let own = bob.hand_in(&revision, "My own essay.").await;
    carol.awaited(&own).await;
    refusal(bob.respond(&own, Accept).await, Code::PermissionDenied);
    let id = text(&own["id"]);
    let process = lab
        .cli(&format!("review respond {id} panel accept --rationale Fine --citation p.3 --as {CAROL} --json"))
        .await
        .succeeds()
        .json();
    assert_eq!(
        (&process["assigned"], &process["responses"][0]["citations"]),
        (&json!([CAROL, DAVE]), &json!(["p.3"]))
    );
    lab.close().await;
}

#[tokio::test]
async fn every_wait_ends_inconclusive_at_its_deadline() {
    let lab = Lab::open().await;
    let bob = lab.acting_for(BOB);
    let reviewed = lab.submit(&lab.publish(&Folder::new("unread").panel("200ms")).await, "").await;
    assert_eq!(
        (&reviewed["result"], &reviewed["stage_results"][0]["result"]),
        (&json!("inconclusive"), &json!("inconclusive"))
    );
    refusal(bob.respond(&reviewed, Accept).await, Code::FailedPrecondition);

    let attested = lab.submit(&lab.publish(&Folder::new("unsent").assay(None, "200ms")).await, "").await;
    assert_eq!((&attested["result"], &attested["stage_results"]), (&json!("inconclusive"), &json!([])));
    assert!(text(&attested["evidence_md"]).contains("deadline"));
    refusal(bob.attest(&attested, RunResult::Verified, "").await, Code::FailedPrecondition);
    lab.close().await;
}

#[tokio::test]
async fn under_the_contracts_rule_the_document_decides() {
    let lab = Lab::open().await;
    let rule = "{ required = ['purity'], properties = { purity = { minimum = 0.9 } } }";
    let revision = lab.publish(&Folder::new("pure").assay(Some(rule), "1h")).await;
    let bob = lab.acting_for(BOB);
    for (document, result) in [(r#"{"purity":0.95}"#, "verified"), (r#"{"purity":0.5}"#, "refuted")] {
        let run = lab.hand_in(&revision, "").await;
        bob.awaited(&run).await;
        for (result, document) in
            [(RunResult::Verified, document), (RunResult::Unspecified, ""), (RunResult::Unspecified, "{")]
        {
            refusal(bob.attest(&run, result, document).await, Code::InvalidArgument);
        }
        let run = bob.attest(&run, RunResult::Unspecified, document).await.unwrap();
        let external = &run["stage_results"][0]["mechanism"]["external"];
        assert_eq!(
            [&run["result"], &external["rule_owner"], &external["attested_by_user_id"]],
            [result, "contract", BOB]
        );
        assert_eq!(external["evidence_hash"], format!("sha256:{}", Digest::of(document)));
        assert_eq!(lab.attested_document(&run).await.unwrap(), document.as_bytes());
        assert_eq!(bob.attest(&run, RunResult::Unspecified, document).await.unwrap(), run);
        refusal(bob.attest(&run, RunResult::Unspecified, "{}").await, Code::AlreadyExists);
    }
    lab.close().await;
}

#[tokio::test]
async fn a_partners_word_decides_and_a_withdrawal_stops_later_stages() {
    let lab = Lab::open().await;
    let revision = lab.publish(&Folder::new("partner").assay(None, "1h").puppet_stage("check", "")).await;
    let (bob, carol) = (lab.acting_for(BOB), lab.acting_for(CAROL));
    for (withdraws, result, stages) in [(false, "verified", 2), (true, "inconclusive", 1)] {
        let run = bob.hand_in(&revision, VERIFIED).await;
        carol.awaited(&run).await;
        let waiting = lab.again(&run).await;
        assert_eq!((&waiting["status"], &waiting["stage_results"]), (&json!("running"), &json!([])));
        refusal(bob.attest(&run, RunResult::Verified, "").await, Code::PermissionDenied);
        refusal(lab.attest(&run, RunResult::Verified, "").await, Code::PermissionDenied);
        refusal(carol.attest(&run, RunResult::Error, "").await, Code::InvalidArgument);
        let wordy = "x".repeat(501 - "lot ".len()).leak();
        assert!(
            refusal(carol.attest(&run, RunResult::Verified, wordy).await, Code::InvalidArgument)
                .message
                .contains("500")
        );
        if withdraws {
            bob.withdraw(&run).await.unwrap();
        }
        lab.cli(&format!(
            "attestation record {} assay --reference ord-1 --result verified --as {CAROL}",
            text(&run["id"])
        ))
        .await
        .succeeds();
        let run = lab.finished(&run).await;
        assert_eq!(
            (text(&run["result"]), run["stage_results"].as_array().unwrap().len()),
            (result.into(), stages)
        );
        let stage = &run["stage_results"][0];
        let external = json!({
            "system": "A lab",
            "reference": "ord-1",
            "rule_owner": "partner",
            "evidence_hash": null,
            "attested_by_user_id": CAROL,
            "attested_at": text(&stage["finished_at"]),
        });
        assert_eq!(stage["mechanism"]["external"], external);
    }
    lab.close().await;
}
