//! Decides what is new in a published folder.
//!
//! An unchanged folder keeps its ids. A changed module or a new case makes only an implementation.
//! Anything else makes a revision, with a new contract if the terms changed.

use quittance_formats::json::Canonical;
use quittance_formats::{Digest, Timestamp, UserId};

use super::contract::{Contract, Terms, Verifier};
use super::folder::{Candidate, Problem};
use super::ids::RevisionId;
use super::problem::{Edition, Implementation, Lineage, Revision};

/// What has been published under a slug, as far as it bears on one folder.
#[derive(Default)]
pub struct History {
    pub newest: Option<Revision>,
    pub contract_versions: u32,
    /// The contract with the folder's terms, and its implementations.
    pub contract: Option<Contract>,
    pub implementations: Vec<Implementation>,
    /// The revision with the folder's terms and edition.
    pub revision: Option<Revision>,
}

pub struct Publication {
    pub revision: Revision,
    pub revision_is_new: bool,
    /// Each must pass its candidate's cases, which now include all that the stage ever had.
    pub additions: Vec<(Implementation, Candidate)>,
}

impl Publication {
    /// The hashes of every file and module that it refers to.
    pub fn hashes(&self) -> impl Iterator<Item = Digest> {
        let candidates = self.additions.iter().map(|(_, candidate)| candidate);
        let case_files =
            candidates.clone().flat_map(|candidate| &candidate.cases).flat_map(|case| case.input.values());
        let files = self.revision.edition.files.values().filter(|_| self.revision_is_new).chain(case_files);
        let modules = candidates.filter(|candidate| matches!(candidate.verifier, Verifier::Module(_)));
        files.map(|blob| blob.content_hash).chain(modules.map(|module| module.content_hash))
    }
}

impl Terms {
    pub fn fingerprint(&self) -> Digest {
        Canonical::of(self).digest()
    }
}

impl Edition {
    pub fn fingerprint(&self) -> Digest {
        Canonical::of(self).digest()
    }
}

/// `new_id` gives the digits of each id that is needed.
pub fn plan(
    problem: &Problem,
    history: &History,
    author: UserId,
    now: Timestamp,
    mut new_id: impl FnMut() -> RevisionId,
) -> Result<Publication, String> {
    let revision = history.revision.clone().unwrap_or_else(|| Revision {
        id: new_id(),
        slug: problem.slug.clone(),
        number: history.newest.as_ref().map_or(1, |newest| newest.number + 1),
        author: history.newest.as_ref().map_or(author, |newest| newest.author.clone()),
        contract: history.contract.clone().unwrap_or_else(|| Contract {
            id: new_id().derive(),
            version: history.contract_versions + 1,
            terms: problem.terms.clone(),
            created_at: now,
        }),
        edition: problem.edition.clone(),
        created_at: now,
    });

    let mut additions = Vec::new();
    for candidate in &problem.candidates {
        let key = &candidate.key;
        let lineage = Lineage::of(key, &history.implementations);
        if lineage.has_revoked(candidate.content_hash) {
            return Err(format!("stage `{key}`: this very verifier was revoked; publish a corrected one"));
        }
        let mut cases = lineage.cases().to_vec();
        cases.extend(
            candidate
                .cases
                .iter()
                .filter(|case| !lineage.cases().iter().any(|old| old.repeats(case)))
                .cloned(),
        );
        if lineage
            .current()
            .is_some_and(|current| current.content_hash == candidate.content_hash && current.passed == cases)
        {
            continue;
        }
        let implementation = Implementation {
            id: new_id().derive(),
            contract_id: revision.contract.id,
            stage_key: key.clone(),
            version: lineage.next_version(),
            content_hash: candidate.content_hash,
            passed: cases.clone(),
            created_at: now,
            revocation: None,
        };
        additions.push((implementation, Candidate { cases, ..candidate.clone() }));
    }
    Ok(Publication { revision, revision_is_new: history.revision.is_none(), additions })
}
