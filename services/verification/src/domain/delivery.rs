//! A paid call's check against a digest or a schema, settled as it arrives. It is stored as a few
//! numbers, and becomes a full run only when read.

use quittance_formats::{Digest, RunId, Tenant, Timestamp, UserId};
use serde::{Deserialize, Serialize};

use super::builtin::{compare_digests, explain_digests};
use super::contract::Builtin;
use super::finding::{Finding, Outcome};
use super::ids::{Key, RevisionId};
use super::problem::Blob;
use super::run::{Mechanism, Progress, Run, Sandboxed, Settled, StageResult, Trigger};
use super::schema::SATISFIED;
use super::standard::{EXPECTED, OUTPUT, digest_id};
use super::step::BUILTIN_BACKEND;
use super::submission::{Artifact, Attempt};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub requested_by: UserId,
    pub output: Blob,
    /// Left out when the output had the expected digest, as it nearly always has.
    pub test: Option<Test>,
    pub runtime_image: Digest,
    pub duration_ms: u64,
    pub checked_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Test {
    Digest(Digest),
    /// Which part of the schema failed is not kept, since it would tell the buyer about an unpaid output.
    Schema {
        revision: RevisionId,
        is_met: bool,
    },
}

impl Test {
    pub fn of_digest(output: Blob, expected: Digest) -> Option<Self> {
        (expected != output.content_hash).then_some(Self::Digest(expected))
    }
}

impl Delivery {
    pub fn outcome(&self) -> Outcome {
        match &self.test {
            None | Some(Test::Schema { is_met: true, .. }) => Outcome::Verified,
            Some(Test::Digest(expected)) => compare_digests(self.output.content_hash, *expected),
            Some(Test::Schema { is_met: false, .. }) => Outcome::Refuted,
        }
    }

    pub fn schema(&self) -> Option<RevisionId> {
        if let Some(Test::Schema { revision, .. }) = self.test { Some(revision) } else { None }
    }

    pub fn to_run(&self, tenant: &Tenant, id: RunId) -> Run {
        let observed = self.output.content_hash;
        let mut artifacts = vec![Artifact::new(id.derive(), OUTPUT, self.output)];
        let mut compare = |expected: Digest| {
            artifacts.push(Artifact::new(id.derive(), EXPECTED, Blob::of(expected.to_string().as_bytes())));
            (Builtin::Digest, explain_digests(observed, expected))
        };
        let (builtin, finding) = match &self.test {
            None => compare(observed),
            Some(Test::Digest(expected)) => compare(*expected),
            Some(Test::Schema { is_met, .. }) => (
                Builtin::JsonSchema { role: OUTPUT, schema: String::new() },
                Finding::new(
                    self.outcome(),
                    if *is_met { SATISFIED } else { "The document fails the schema." },
                ),
            ),
        };
        let (revision_id, at) = (self.schema().unwrap_or_else(|| digest_id(tenant)), self.checked_at);
        let sandboxed = Sandboxed {
            exit_code: Some(0),
            duration_ms: Some(self.duration_ms),
            ..Sandboxed::new(
                revision_id.derive(),
                builtin.content_hash(),
                self.runtime_image,
                BUILTIN_BACKEND,
            )
        };
        let key = Key::fixed((&builtin).into());
        let account = format!("Stage `{key}`: {}. {}", finding.outcome, finding.evidence_md);
        Run {
            id,
            submission_id: id.derive(),
            attempt: Attempt { revision_id, user: self.requested_by.clone(), on_behalf_of: None },
            contract_id: revision_id.derive(),
            trigger: Trigger::Submission,
            artifacts,
            summary_included: false,
            created_at: at,
            started_at: Some(at),
            reached: 1,
            progress: Progress::Finished(Settled { at, finding: Finding::new(finding.outcome, account) }),
            stages: vec![StageResult {
                key,
                mechanism: Mechanism::Sandbox(sandboxed),
                started_at: at,
                settled: Some(Settled { at, finding }),
            }],
            sale: None,
        }
    }
}
