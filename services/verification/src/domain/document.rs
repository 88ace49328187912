//! The specification's VerificationRun, field for field. Only [`project`](super::project) makes one.

use std::fmt;

use quittance_formats::{Digest, RunId, UserId};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::contract::{RuleOwner, StageKind};
use super::finding::Outcome;
use super::ids::{
    ArtifactId, ContractId, ImplementationId, Key, ProcessId, ProtocolId, RevisionId, SubmissionId,
};
use super::run::{RedactionReason, Status, Trigger};

/// RFC 3339, in UTC.
pub type Time = String;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VerificationRun {
    pub id: RunId,
    pub submission_id: SubmissionId,
    pub problem_revision_id: RevisionId,
    pub verifier_contract_id: ContractId,
    pub trigger: Trigger,
    pub inputs: Inputs,
    pub stage_results: Vec<Stage>,
    pub status: Status,
    pub result: Option<Outcome>,
    pub score: Option<f64>,
    pub evidence_md: String,
    pub created_at: Time,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
    pub revocation: Option<Revocation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    pub artifacts: Vec<Input>,
    pub summary_included: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub role: Key,
    pub artifact_id: ArtifactId,
    pub content_hash: Sha256,
    pub size_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub stage_key: Key,
    pub kind: StageKind,
    pub status: Status,
    pub result: Option<Outcome>,
    pub evidence_md: String,
    pub mechanism: Mechanism,
    pub log: Option<Log>,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
}

/// Exactly one member is present.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mechanism {
    pub sandbox: Option<Sandbox>,
    pub review: Option<Review>,
    pub external: Option<External>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sandbox {
    pub verifier_implementation_id: ImplementationId,
    pub implementation_content_hash: Sha256,
    pub runtime_image_digest: Sha256,
    pub backend: String,
    pub exit_code: Option<i32>,
    pub duration_ms: Option<u64>,
    pub evidence_hash: Option<Sha256>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub review_process_id: ProcessId,
    pub review_protocol_id: ProtocolId,
    pub protocol_hash: Sha256,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct External {
    pub system: String,
    pub reference: String,
    pub rule_owner: RuleOwner,
    pub evidence_hash: Option<Sha256>,
    pub attested_by_user_id: UserId,
    pub attested_at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Log {
    pub content_hash: Sha256,
    pub size_bytes: u64,
    pub truncated: bool,
    pub redaction: Option<Redaction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Redaction {
    pub redacted_at: Time,
    pub redacted_by_user_id: UserId,
    pub reason: RedactionReason,
    pub original_content_hash: Sha256,
    pub original_size_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revocation {
    pub revoked_at: Time,
    pub revoked_by_user_id: UserId,
    pub reason_md: String,
}

impl VerificationRun {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a run has only string keys")
    }

    /// Where the run stands, in the specification's wording.
    pub fn headline(&self) -> &'static str {
        headline(self.status, self.result)
    }

    /// Gives each log the address at which `base_url` serves it.
    pub fn link_logs(&mut self, base_url: &str) {
        for Stage { stage_key, log, .. } in &mut self.stage_results {
            if let Some(log) = log {
                let base_url = base_url.trim_end_matches('/');
                log.url = Some(format!("{base_url}/verifications/{}/stages/{stage_key}/log", self.id));
            }
        }
    }
}

impl Stage {
    pub fn headline(&self) -> &'static str {
        headline(self.status, self.result)
    }
}

fn headline(status: Status, result: Option<Outcome>) -> &'static str {
    match (status, result) {
        (_, Some(result)) => result.label(),
        (Status::Queued, None) => "Queued",
        (Status::Running, None) => "Running",
        (Status::Finished, None) => "Sealed",
    }
}

/// A digest that is written with the prefix `sha256:`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sha256(pub Digest);

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "sha256:{}", self.0)
    }
}

impl Serialize for Sha256 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Sha256 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let hex = text.strip_prefix("sha256:").ok_or_else(|| de::Error::custom("expected `sha256:`"))?;
        hex.parse().map(Self).map_err(de::Error::custom)
    }
}
