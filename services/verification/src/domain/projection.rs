//! What a reader may see of a run. Every read goes through here; the stored record is never rewritten.

use quittance_formats::Timestamp;

use super::contract::StageKind;
use super::document::{self, Sha256, VerificationRun};
use super::problem::{Blob, Sealing};
use super::run::{Captured, Mechanism, Record, Redaction, Run, StageResult, Status};

/// A sealing policy that is in force now, for everyone but operators.
#[derive(Clone, Copy, Debug)]
pub struct Seal {
    policy: Sealing,
    hides_results: bool,
}

impl Seal {
    pub fn of(policy: Option<Sealing>, now: Timestamp) -> Option<Self> {
        let policy = policy.filter(|policy| now < policy.label_release_at)?;
        Some(Self { policy, hides_results: policy.score_release_at.is_some_and(|release| now < release) })
    }

    pub fn first_stage(&self) -> usize {
        self.policy.from_stage
    }

    pub fn covers(&self, stage: usize) -> bool {
        stage >= self.first_stage()
    }

    /// The same for every run, whatever it found.
    fn notice(&self) -> String {
        let labels = format!(
            "This evaluation is sealed. Its evidence and logs are withheld until {}",
            self.policy.label_release_at
        );
        match self.policy.score_release_at {
            Some(scores) => format!("{labels}, and its result and score until {scores}."),
            None => format!("{labels}."),
        }
    }
}

/// Until when the public may not know the run's result or score, if there is such a time.
pub fn result_sealed_until(run: &Run, policy: Option<Sealing>) -> Option<Timestamp> {
    policy.filter(|policy| run.reached > policy.from_stage)?.score_release_at
}

pub fn project(record: &Record, seal: Option<Seal>) -> VerificationRun {
    let mut run = whole(record);
    // A run that stopped at an open stage has touched nothing protected.
    if let Some(seal) = seal.filter(|seal| record.run.reached > seal.policy.from_stage) {
        conceal(&mut run, seal.policy.from_stage, &seal.notice());
        if seal.hides_results {
            (run.result, run.score) = (None, None);
            run.stage_results.iter_mut().skip(seal.policy.from_stage).for_each(|stage| stage.result = None);
        }
    }
    run
}

/// Leaves of a projection only what a buyer may know of work that is not paid for: its results.
pub fn withhold(run: &mut VerificationRun) {
    // Until a stage begins, every word of a run is ours.
    if run.started_at.is_some() {
        conceal(run, 0, "This work has not been paid for. Its score, evidence and logs are withheld.");
        run.score = None;
    }
}

/// Takes out the diagnostics of `from_stage` and all later ones.
fn conceal(run: &mut VerificationRun, from_stage: usize, notice: &str) {
    if run.status == Status::Finished {
        run.evidence_md = notice.into();
    }
    run.finished_at = None;
    for stage in run.stage_results.iter_mut().skip(from_stage) {
        stage.evidence_md = notice.into();
        (stage.log, stage.started_at, stage.finished_at) = (None, None, None);
        if let Some(sandbox) = &mut stage.mechanism.sandbox {
            (sandbox.exit_code, sandbox.duration_ms, sandbox.evidence_hash) = (None, None, None);
        }
        if let Some(external) = &mut stage.mechanism.external {
            (external.reference, external.evidence_hash) = ("withheld".into(), None);
        }
    }
}

fn whole(record: &Record) -> VerificationRun {
    let Record { run, revocation, .. } = record;
    let finding = run.settled().map(|settled| &settled.finding);
    let artifacts = run.artifacts.iter().map(|artifact| document::Input {
        role: artifact.role.clone(),
        artifact_id: artifact.id,
        content_hash: Sha256(artifact.content_hash),
        size_bytes: artifact.size_bytes,
    });
    VerificationRun {
        id: run.id,
        submission_id: run.submission_id,
        problem_revision_id: run.attempt.revision_id,
        verifier_contract_id: run.contract_id,
        trigger: run.trigger,
        inputs: document::Inputs { artifacts: artifacts.collect(), summary_included: run.summary_included },
        stage_results: run.stages.iter().map(|each| stage(each, record.redaction(&each.key))).collect(),
        status: run.status(),
        result: finding.map(|finding| finding.outcome),
        score: finding.and_then(|finding| finding.score),
        evidence_md: finding.map_or_default(|finding| finding.evidence_md.clone()),
        created_at: run.created_at.to_string(),
        started_at: run.started_at.map(|at| at.to_string()),
        finished_at: run.settled().map(|settled| settled.at.to_string()),
        revocation: revocation.as_ref().map(|revocation| document::Revocation {
            revoked_at: revocation.at.to_string(),
            revoked_by_user_id: revocation.by.clone(),
            reason_md: revocation.reason_md.clone(),
        }),
    }
}

fn stage(stage: &StageResult, redaction: Option<&Redaction>) -> document::Stage {
    let finding = stage.settled.as_ref().map(|settled| &settled.finding);
    let finished_at = stage.settled.as_ref().map(|settled| settled.at.to_string());
    let mut mechanism = document::Mechanism::default();
    let kind = match &stage.mechanism {
        Mechanism::Sandbox(sandboxed) => {
            mechanism.sandbox = Some(document::Sandbox {
                verifier_implementation_id: sandboxed.implementation_id,
                implementation_content_hash: Sha256(sandboxed.content_hash),
                runtime_image_digest: Sha256(sandboxed.runtime_image),
                backend: sandboxed.backend.clone(),
                exit_code: sandboxed.exit_code,
                duration_ms: sandboxed.duration_ms,
                evidence_hash: sandboxed.evidence_hash.map(Sha256),
            });
            StageKind::Sandbox
        }
        Mechanism::Review(process) => {
            mechanism.review = Some(document::Review {
                review_process_id: process.id,
                review_protocol_id: process.protocol.id(),
                protocol_hash: Sha256(process.protocol.hash()),
            });
            StageKind::Review
        }
        Mechanism::External(attested) => {
            mechanism.external = Some(document::External {
                system: attested.system.clone(),
                reference: attested.reference.clone(),
                rule_owner: attested.rule_owner,
                evidence_hash: attested.document.map(Sha256),
                attested_by_user_id: attested.by.clone(),
                attested_at: finished_at.clone().unwrap_or_default(),
            });
            StageKind::External
        }
    };
    document::Stage {
        stage_key: stage.key.clone(),
        kind,
        status: if finding.is_some() { Status::Finished } else { Status::Running },
        result: finding.map(|finding| finding.outcome),
        evidence_md: finding.map_or_default(|finding| finding.evidence_md.clone()),
        mechanism,
        log: stage.sandboxed().and_then(|sandboxed| sandboxed.log).map(|captured| log(captured, redaction)),
        started_at: Some(stage.started_at.to_string()),
        finished_at,
    }
}

/// The hash and size are those of the bytes that are served, which after a redaction are none.
fn log(Captured { blob, truncated }: Captured, redaction: Option<&Redaction>) -> document::Log {
    let served = if redaction.is_some() { Blob::of(b"") } else { blob };
    document::Log {
        content_hash: Sha256(served.content_hash),
        size_bytes: served.size_bytes,
        truncated,
        redaction: redaction.map(|redaction| document::Redaction {
            redacted_at: redaction.at.to_string(),
            redacted_by_user_id: redaction.by.clone(),
            reason: redaction.reason,
            original_content_hash: Sha256(blob.content_hash),
            original_size_bytes: blob.size_bytes,
        }),
        url: None,
    }
}
