//! The digest check of a paid call. It is stored as a few numbers, and becomes a full run only when read.

use quittance_formats::{Digest, Id, IdKind, RunId, Tenant, Timestamp, UserId};
use serde::{Deserialize, Serialize};

use super::builtin::{compare_digests, explain_digests};
use super::contract::Builtin;
use super::finding::{Finding, Outcome};
use super::ids::Key;
use super::problem::Blob;
use super::run::{Mechanism, Progress, Run, Sandboxed, Settled, StageResult, Trigger};
use super::step::BUILTIN_BACKEND;
use super::submission::{Artifact, Attempt};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub requested_by: UserId,
    pub output: Blob,
    /// Left out when it is the output's own hash, as it nearly always is.
    mismatch: Option<Digest>,
    pub runtime_image: Digest,
    pub duration_ms: u64,
    pub checked_at: Timestamp,
}

impl Delivery {
    pub fn new(
        requested_by: UserId,
        output: Blob,
        expected: Digest,
        runtime_image: Digest,
        duration_ms: u64,
        checked_at: Timestamp,
    ) -> Self {
        let mismatch = (expected != output.content_hash).then_some(expected);
        Self { requested_by, output, mismatch, runtime_image, duration_ms, checked_at }
    }

    pub fn expected(&self) -> Digest {
        self.mismatch.unwrap_or(self.output.content_hash)
    }

    pub fn outcome(&self) -> Outcome {
        compare_digests(self.output.content_hash, self.expected())
    }

    pub fn to_run(&self, tenant: &Tenant, id: RunId) -> Run {
        let artifact = |role, blob| Artifact::new(id.derive(), Key::fixed(role), blob);
        let sandboxed = Sandboxed {
            exit_code: Some(0),
            duration_ms: Some(self.duration_ms),
            ..Sandboxed::new(
                builtin_id(tenant),
                Builtin::Digest.content_hash(),
                self.runtime_image,
                BUILTIN_BACKEND,
            )
        };
        let (at, finding) = (self.checked_at, explain_digests(self.output.content_hash, self.expected()));
        let account = format!("Stage `digest`: {}. {}", finding.outcome, finding.evidence_md);
        Run {
            id,
            submission_id: id.derive(),
            attempt: Attempt {
                revision_id: builtin_id(tenant),
                user: self.requested_by.clone(),
                on_behalf_of: None,
            },
            contract_id: builtin_id(tenant),
            trigger: Trigger::Submission,
            artifacts: vec![
                artifact("output", self.output),
                artifact("expected", Blob::of(self.expected().to_string().as_bytes())),
            ],
            summary_included: false,
            created_at: at,
            started_at: Some(at),
            reached: 1,
            progress: Progress::Finished(Settled { at, finding: Finding::new(finding.outcome, account) }),
            stages: vec![StageResult {
                key: Key::fixed("digest"),
                mechanism: Mechanism::Sandbox(sandboxed),
                started_at: at,
                settled: Some(Settled { at, finding }),
            }],
        }
    }
}

/// The revision, contract or implementation that all of a tenant's digest checks share.
pub fn builtin_id<K: IdKind>(tenant: &Tenant) -> Id<K> {
    Id::named(format!("builtin/digest/{tenant}"))
}
