//! What an author publishes: revisions of a problem, and implementations of its sandbox stages.

use std::collections::BTreeMap;

use quittance_formats::{Digest, Timestamp, UserId};
use serde::{Deserialize, Serialize};

use super::contract::Contract;
use super::execution::Files;
use super::finding::{Finding, Outcome};
use super::ids::{ContractId, ImplementationId, Key, RevisionId};
use super::run::Revocation;

pub const PROTECTED: &str = "protected/";

/// Files by path, without their bytes.
pub type Listing = BTreeMap<String, Blob>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub content_hash: Digest,
    pub size_bytes: u64,
}

impl Blob {
    pub fn of(bytes: &[u8]) -> Self {
        Self { content_hash: Digest::of(bytes), size_bytes: bytes.len() as u64 }
    }

    pub fn list(files: &Files) -> Listing {
        files.iter().map(|(path, bytes)| (path.clone(), Self::of(bytes))).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub id: RevisionId,
    pub slug: String,
    /// Counts from 1 within a problem.
    pub number: u32,
    /// Whoever first published the slug.
    pub author: UserId,
    pub contract: Contract,
    pub edition: Edition,
    pub created_at: Timestamp,
}

/// What a revision says besides its contract. Any change makes a new revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edition {
    pub statement_md: String,
    /// Under `public/` and `protected/`.
    pub files: Listing,
    pub sealing: Option<Sealing>,
    pub max_submissions: Option<u32>,
    /// Whether its runs can be read over HTTP with no credential.
    pub public: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealing {
    /// The position of the first protected stage. All later ones are protected too.
    pub from_stage: usize,
    /// Set for a final-only evaluation. Never after label release.
    pub score_release_at: Option<Timestamp>,
    pub label_release_at: Timestamp,
}

impl Edition {
    pub fn protects(&self, stage: usize) -> bool {
        self.sealing.is_some_and(|sealing| stage >= sealing.from_stage)
    }

    /// The files that `stage` finds under `/input`.
    pub fn files_for(&self, stage: usize) -> impl Iterator<Item = (&String, &Blob)> {
        self.files.iter().filter(move |(path, _)| self.protects(stage) || !path.starts_with(PROTECTED))
    }
}

/// A frozen `/input`, and what every implementation of the stage must make of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub name: String,
    pub expected: Outcome,
    pub score: Option<f64>,
    pub input: Listing,
}

impl Case {
    /// Whether both ask the same question, under whatever names.
    pub fn repeats(&self, other: &Self) -> bool {
        (self.expected, self.score, &self.input) == (other.expected, other.score, &other.input)
    }

    /// Why `found` fails this case, if it does.
    pub fn objection(&self, found: &Finding) -> Option<String> {
        let case = format!("{}/{}", self.expected, self.name);
        if found.outcome != self.expected {
            let evidence: String = found.evidence_md.chars().take(200).collect();
            return Some(format!("{case} gave {}: {evidence}", found.outcome));
        }
        let expected = self.score.filter(|_| self.score != found.score)?;
        let found = found.score.map_or("none".into(), |score| score.to_string());
        Some(format!("{case} gave the score {found} instead of {expected}"))
    }
}

/// A module or a built-in that passed its stage's conformance cases. One that fails is never stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Implementation {
    pub id: ImplementationId,
    pub contract_id: ContractId,
    pub stage_key: Key,
    /// Counts from 1 within a stage.
    pub version: u32,
    pub content_hash: Digest,
    /// Every case that the stage had then. Cases are only ever added.
    pub passed: Vec<Case>,
    pub created_at: Timestamp,
    pub revocation: Option<Revocation>,
}

/// Every implementation of one stage.
pub struct Lineage<'a>(Vec<&'a Implementation>);

impl<'a> Lineage<'a> {
    pub fn of(stage: &Key, implementations: impl IntoIterator<Item = &'a Implementation>) -> Self {
        let mut lineage: Vec<_> =
            implementations.into_iter().filter(|each| each.stage_key == *stage).collect();
        lineage.sort_by_key(|implementation| implementation.version);
        Self(lineage)
    }

    pub fn next_version(&self) -> u32 {
        self.0.last().map_or(1, |newest| newest.version + 1)
    }

    pub fn cases(&self) -> &'a [Case] {
        self.0.last().map_or(&[], |newest| &newest.passed)
    }

    /// A revocation condemns the code, under whichever id it was published.
    pub fn has_revoked(&self, content_hash: Digest) -> bool {
        self.0.iter().any(|each| each.content_hash == content_hash && each.revocation.is_some())
    }

    /// The one that runs: the newest that is not revoked and has passed every case of the stage.
    pub fn current(&self) -> Option<&'a Implementation> {
        let usable = |each: &&Implementation| {
            each.passed.len() == self.cases().len() && !self.has_revoked(each.content_hash)
        };
        self.0.iter().copied().rfind(usable)
    }
}
