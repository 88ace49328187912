//! Who may still enter a bounty, and who wins it. The prize itself is admission's business.

use quittance_formats::{AccountId, BountyId, RunId, Tenant, Timestamp, UserId};
use quittance_runtime::working_set::Keyed;
use serde::{Deserialize, Serialize};

use super::contract::Better;
use super::finding::Outcome;
use super::ids::{RevisionId, SubmissionId};
use super::problem::Revision;
use super::project;
use super::run::Record;
use super::verdict::{Verdict, current_verdict};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounty {
    pub tenant: Tenant,
    pub id: BountyId,
    pub revision_id: RevisionId,
    pub sponsor: UserId,
    pub deadline: Timestamp,
    /// From then on, an entry whose run is still open no longer holds up the others.
    pub decide_by: Timestamp,
    pub last_entry_at: Timestamp,
    /// The entries that may have been paid for, and so must stay readable.
    pub chosen: Vec<SubmissionId>,
    pub is_closed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unwelcome {
    #[error("the bounty is on another revision, {0}")]
    OtherRevision(RevisionId),
    #[error("the bounty's deadline passed at {0}")]
    Late(Timestamp),
    #[error("the bounty has ended")]
    Closed,
}

/// A submission that competes, and has not been withdrawn.
#[derive(Clone)]
pub struct Entry {
    pub payee: AccountId,
    pub made_at: Timestamp,
    /// Oldest first.
    pub runs: Vec<Record>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Undecided,
    Won { submission: SubmissionId, run: RunId, payee: AccountId },
    Unclaimed,
}

impl Bounty {
    /// Takes an entry and says when it was made. No two get the same time, and none an earlier time
    /// than one that is stored already, so a winner is never overtaken.
    pub fn enter(&mut self, revision: RevisionId, now: Timestamp) -> Result<Timestamp, Unwelcome> {
        if revision != self.revision_id {
            return Err(Unwelcome::OtherRevision(self.revision_id));
        }
        if now >= self.deadline {
            return Err(Unwelcome::Late(self.deadline));
        }
        if self.is_closed {
            return Err(Unwelcome::Closed);
        }
        self.last_entry_at = now.max(Timestamp::from_millis(self.last_entry_at.millis().saturating_add(1)));
        Ok(self.last_entry_at)
    }

    /// Scores compete until the deadline, and a payment would give away a result that is still sealed.
    pub fn is_too_early(&self, revision: &Revision, now: Timestamp) -> bool {
        let release = revision.edition.sealing.and_then(|sealing| sealing.score_release_at);
        release.is_some_and(|release| now < release)
            || revision.contract.terms.scale.is_some() && now < self.deadline
    }

    /// The earliest verified entry wins or, with scores, the earliest of the best.
    pub fn judge(&mut self, revision: &Revision, mut entries: Vec<Entry>, now: Timestamp) -> Standing {
        if self.is_too_early(revision, now) {
            return Standing::Undecided;
        }
        let better = revision.contract.terms.scale.as_ref().map(|scale| scale.better);
        let mut leader: Option<(Option<f64>, SubmissionId, RunId, AccountId)> = None;
        entries.sort_by_key(|entry| entry.made_at);
        for Entry { payee, runs, .. } in entries {
            let runs: Vec<_> = runs.iter().map(|record| project(record, None)).collect();
            match current_verdict(&runs) {
                Verdict::Pending if now < self.decide_by => return Standing::Undecided,
                Verdict::Of(Outcome::Verified, run) => {
                    let beats = |(best, ..): &(_, _, _, _)| match better {
                        Some(Better::Lower) => run.score < *best,
                        _ => run.score > *best,
                    };
                    if leader.as_ref().is_none_or(beats) {
                        leader = Some((run.score, run.submission_id, run.id, payee));
                    }
                    if better.is_none() {
                        break;
                    }
                }
                _ => {}
            }
        }
        let Some((_, submission, run, payee)) = leader else {
            return if now < self.deadline { Standing::Undecided } else { Standing::Unclaimed };
        };
        if !self.is_closed && !self.chosen.contains(&submission) {
            self.chosen.push(submission);
        }
        Standing::Won { submission, run, payee }
    }

    pub fn close(&mut self, paid: Option<SubmissionId>) {
        (self.is_closed, self.chosen) = (true, Vec::from_iter(paid));
    }
}

impl Keyed for Bounty {
    type Key = (Tenant, BountyId);

    fn key(&self) -> Self::Key {
        (self.tenant.clone(), self.id)
    }
}
