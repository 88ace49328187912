//! A run as it is stored: whole, whatever its readers may see.

use quittance_formats::{Digest, RunId, Timestamp, UserId};
use serde::{Deserialize, Serialize};

use super::contract::RuleOwner;
use super::finding::Finding;
use super::ids::{ContractId, ImplementationId, Key, SubmissionId};
use super::problem::Blob;
use super::review::Process;
use super::sale::Sale;
use super::submission::{Artifact, Attempt};

pub const MAX_REVOCATION_CHARS: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub submission_id: SubmissionId,
    pub attempt: Attempt,
    pub contract_id: ContractId,
    pub trigger: Trigger,
    /// In the contract's order of roles.
    pub artifacts: Vec<Artifact>,
    pub summary_included: bool,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    /// How many stages were taken up. The last has no entry while its mechanism is unknown.
    pub reached: usize,
    pub stages: Vec<StageResult>,
    pub progress: Progress,
    pub sale: Option<Sale>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Trigger {
    Submission,
    Rerun,
    Manual,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    /// The next stage can begin.
    Ready,
    /// A worker holds the lease on a sandbox stage.
    Executing {
        lost_leases: u8,
    },
    /// For reviewers or an attester.
    Waiting {
        on: Vec<UserId>,
        since: Timestamp,
        until: Timestamp,
    },
    Finished(Settled),
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Queued,
    Running,
    Finished,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    pub at: Timestamp,
    pub finding: Finding,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StageResult {
    pub key: Key,
    pub mechanism: Mechanism,
    pub started_at: Timestamp,
    pub settled: Option<Settled>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mechanism {
    Sandbox(Sandboxed),
    Review(Process),
    External(Attested),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sandboxed {
    pub implementation_id: ImplementationId,
    pub content_hash: Digest,
    pub runtime_image: Digest,
    pub backend: String,
    pub exit_code: Option<i32>,
    pub duration_ms: Option<u64>,
    pub evidence_hash: Option<Digest>,
    pub log: Option<Captured>,
}

/// A log as the stage left it. Its bytes are stored apart, where a redaction can erase them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Captured {
    pub blob: Blob,
    pub truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attested {
    pub system: String,
    pub rule_owner: RuleOwner,
    pub reference: String,
    pub document: Option<Digest>,
    pub by: UserId,
}

impl Run {
    pub fn status(&self) -> Status {
        match (&self.progress, self.started_at) {
            (Progress::Finished(_), _) => Status::Finished,
            (_, Some(_)) => Status::Running,
            (_, None) => Status::Queued,
        }
    }

    /// Sorts a submission's runs, oldest first.
    pub fn seniority(&self) -> impl Ord + use<> {
        (self.trigger != Trigger::Submission, self.created_at, self.id)
    }

    pub fn settled(&self) -> Option<&Settled> {
        match &self.progress {
            Progress::Finished(settled) => Some(settled),
            _ => None,
        }
    }

    pub fn stage(&self, key: &Key) -> Option<&StageResult> {
        self.stages.iter().find(|stage| stage.key == *key)
    }

    pub fn implementations(&self) -> impl Iterator<Item = ImplementationId> {
        self.stages.iter().filter_map(|stage| Some(stage.sandboxed()?.implementation_id))
    }

    /// The people whose word the run is waiting for.
    pub fn awaited(&self) -> &[UserId] {
        match &self.progress {
            Progress::Waiting { on, .. } => on,
            _ => &[],
        }
    }

    pub fn has_reviewer(&self, user: &UserId) -> bool {
        self.stages.iter().filter_map(StageResult::review).any(|process| process.assigned.contains(user))
    }
}

impl StageResult {
    pub fn sandboxed(&self) -> Option<&Sandboxed> {
        match &self.mechanism {
            Mechanism::Sandbox(sandboxed) => Some(sandboxed),
            _ => None,
        }
    }

    pub fn review(&self) -> Option<&Process> {
        match &self.mechanism {
            Mechanism::Review(process) => Some(process),
            _ => None,
        }
    }
}

/// A run with the only things that can happen to it once it has finished.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub run: Run,
    pub revocation: Option<Revocation>,
    pub redactions: Vec<Redaction>,
    /// Whether its submission was for sale, and has been paid for.
    pub is_paid: bool,
}

impl From<Run> for Record {
    fn from(run: Run) -> Self {
        Self { run, revocation: None, redactions: Vec::new(), is_paid: false }
    }
}

impl Record {
    pub fn redaction(&self, stage: &Key) -> Option<&Redaction> {
        self.redactions.iter().find(|redaction| redaction.stage_key == *stage)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revocation {
    pub at: Timestamp,
    pub by: UserId,
    pub reason_md: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Redaction {
    pub stage_key: Key,
    pub at: Timestamp,
    pub by: UserId,
    pub reason: RedactionReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RedactionReason {
    SecretMaterial,
    PersonalData,
    LegalRequirement,
}
