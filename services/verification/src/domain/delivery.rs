//! The digest check of a paid call. It is stored as a few numbers, and becomes a full run only when read.

use quittance_formats::{Digest, Id, IdKind, RunId, Tenant, Timestamp, UserId};
use serde::{Deserialize, Serialize};

use super::builtin::{compare_digests, explain_digests};
use super::contract::{Builtin, Contract, Method, Requirements, Role, Stage, Terms, Verifier};
use super::finding::{Finding, Outcome};
use super::ids::Key;
use super::problem::{Blob, Edition, Implementation, Listing, Revision};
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

/// What those ids name. It is part of the program, and is never stored.
pub fn builtin_problem(tenant: &Tenant) -> (Revision, Implementation) {
    let (key, created_at) = (Key::fixed("digest"), Timestamp::default());
    let role = |name, max_bytes| Role { name: Key::fixed(name), required: true, max_bytes };
    let terms = Terms {
        statement_md: "The SHA-256 of `output` is the digest that `expected` holds in hex.".into(),
        requirements: Requirements {
            summary: false,
            roles: vec![role("output", u32::MAX.into()), role("expected", 64)],
        },
        stages: vec![Stage { key: key.clone(), method: Method::Sandbox(Verifier::Builtin(Builtin::Digest)) }],
        scale: None,
    };
    let statement_md = "Deliver the output that a paid call's grant names by its digest.".into();
    let revision = Revision {
        id: builtin_id(tenant),
        slug: "builtin:digest".into(),
        number: 1,
        author: UserId::of_principal("admission"),
        contract: Contract { id: builtin_id(tenant), version: 1, terms, created_at },
        edition: Edition {
            statement_md,
            files: Listing::new(),
            sealing: None,
            max_submissions: None,
            public: false,
        },
        created_at,
    };
    let implementation = Implementation {
        id: builtin_id(tenant),
        contract_id: builtin_id(tenant),
        stage_key: key,
        version: 1,
        content_hash: Builtin::Digest.content_hash(),
        passed: Vec::new(),
        created_at,
        revocation: None,
    };
    (revision, implementation)
}
