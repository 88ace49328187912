//! A participant's answer. It holds no verdict: that is derived from its runs.

use std::collections::BTreeMap;

use bytes::Bytes;
use quittance_formats::{AccountId, BountyId, Digest, RunId, Timestamp, UserId, first_that_applies};
use serde::{Deserialize, Serialize};

use super::contract::Requirements;
use super::execution::Files;
use super::ids::{ArtifactId, AttemptId, Key, RevisionId, SubmissionId};
use super::problem::Blob;
use super::sale::Sale;

pub const MAX_SUMMARY_BYTES: usize = 256 << 10;

/// What a participant hands in.
#[derive(Clone, Default)]
pub struct Answer {
    pub summary_md: String,
    pub artifacts: BTreeMap<Key, Bytes>,
}

impl Answer {
    /// The answer as a verifier finds it under `/input`.
    pub fn files(&self, requirements: &Requirements) -> Files {
        let artifacts =
            self.artifacts.iter().map(|(role, bytes)| (format!("submission/{role}"), bytes.clone()));
        let summary = requirements.summary.then(|| ("summary.md".into(), self.summary_md.clone().into()));
        artifacts.chain(summary).collect()
    }
}

/// One user's work on one revision, for themselves or for someone else. It begins with its first submission.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub revision_id: RevisionId,
    pub user: UserId,
    pub on_behalf_of: Option<UserId>,
}

impl Attempt {
    pub fn id(&self) -> AttemptId {
        let beneficiary = self.on_behalf_of.as_ref().map_or("", UserId::as_str);
        AttemptId::named(format!("{}/{}/{beneficiary}", self.revision_id, self.user))
    }

    /// Whether the work is `user`'s own, who therefore may not judge it.
    pub fn involves(&self, user: &UserId) -> bool {
        self.user == *user || self.on_behalf_of.as_ref() == Some(user)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Artifact {
    pub id: ArtifactId,
    pub role: Key,
    pub content_hash: Digest,
    pub size_bytes: u64,
}

impl Artifact {
    /// Its id begins as the submission's does, and so sorts by time too.
    pub fn new(submission: SubmissionId, role: Key, Blob { content_hash, size_bytes }: Blob) -> Self {
        let mut id = *ArtifactId::named(format!("{submission}/{role}")).as_bytes();
        id[..6].copy_from_slice(&submission.as_bytes()[..6]);
        Self { id: ArtifactId::from_bytes(id), role, content_hash, size_bytes }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Submission {
    pub id: SubmissionId,
    pub attempt: Attempt,
    pub summary_md: String,
    /// In the order of their roles' names.
    pub artifacts: Vec<Artifact>,
    pub created_at: Timestamp,
    pub withdrawn_at: Option<Timestamp>,
    pub sale: Option<Sale>,
}

impl Submission {
    /// Hashes the artifacts, which takes a while if they are large.
    pub fn new(id: SubmissionId, attempt: Attempt, answer: &Answer, now: Timestamp) -> Self {
        let artifacts =
            answer.artifacts.iter().map(|(role, bytes)| Artifact::new(id, role.clone(), Blob::of(bytes)));
        let summary_md = answer.summary_md.clone();
        Self {
            id,
            attempt,
            summary_md,
            artifacts: artifacts.collect(),
            created_at: now,
            withdrawn_at: None,
            sale: None,
        }
    }

    /// The run that starts with the submission.
    pub fn first_run(&self) -> RunId {
        self.id.derive()
    }

    pub fn artifact(&self, role: &Key) -> Option<&Artifact> {
        self.artifacts.iter().find(|artifact| artifact.role == *role)
    }

    pub fn is_delivery(&self) -> bool {
        self.sale.as_ref().is_some_and(Sale::is_delivery)
    }

    pub fn has_buyer(&self, user: &UserId) -> bool {
        self.sale.as_ref().is_some_and(|sale| sale.buyers.contains(user))
    }

    /// The bounty that it competes for, and its payee.
    pub fn entry(&self) -> Option<(BountyId, &AccountId)> {
        self.sale.as_ref()?.entry()
    }

    /// The field in which a repeated request differs from this, the first.
    pub fn differs_from(&self, repeat: &Self) -> Option<&'static str> {
        let contents = |submission: &Self| -> Vec<_> {
            submission
                .artifacts
                .iter()
                .map(|artifact| (artifact.role.clone(), artifact.content_hash))
                .collect()
        };
        first_that_applies([
            (self.attempt.revision_id != repeat.attempt.revision_id, "problem_revision_id"),
            (self.attempt.on_behalf_of != repeat.attempt.on_behalf_of, "on_behalf_of"),
            (self.entry().unzip().0 != repeat.entry().unzip().0, "bounty_id"),
            (self.entry() != repeat.entry(), "payee"),
            (self.summary_md != repeat.summary_md, "summary_md"),
            (contents(self) != contents(repeat), "artifacts"),
        ])
    }
}
