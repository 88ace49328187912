//! A bounty: an operation that holds one prize until an entry wins it or its deadline passes.

use std::time::Duration;

use quittance_formats::{
    AccountId, Amount, Currency, Rail, RequestId, RevisionId, RunId, SubmissionId, Tenant, Timestamp, UserId,
    constraint::{Constraint, VerifiedRun},
    first_that_applies,
    json::Canonical,
};
use serde::{Deserialize, Serialize};

use super::{Outline, ProblemRefusal, Request, Terms};

/// Stands where a call has its seller, in lists and receipts.
pub const BOUNTY_SELLER: &str = "quittance:bounty";

/// What a sponsor asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    pub revision: RevisionId,
    pub payer: AccountId,
    pub prize: Amount,
    pub currency: Currency,
    pub open_for: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounty {
    pub offer: Offer,
    pub deadline: Timestamp,
    /// From then on, an entry whose run is still open no longer holds up the others.
    pub decide_by: Timestamp,
    /// From its admission until `decide_by`.
    pub patience: Duration,
    /// Whether verification has heard of it, and so takes entries.
    pub is_announced: bool,
    /// Each entry that payments may have been asked to pay, in order. The ledger says which it did.
    pub awards: Vec<Award>,
    /// Entries whose payees had no account in the prize's currency.
    pub unpayable: Vec<SubmissionId>,
    pub winner: Option<Award>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Award {
    pub submission: SubmissionId,
    pub run: RunId,
    pub payee: AccountId,
}

impl Offer {
    pub fn request(
        &self,
        tenant: Tenant,
        request_id: RequestId,
        requested_by: UserId,
        is_limited: bool,
    ) -> Request {
        let order = serde_json::json!({ "open_for_ms": self.open_for.as_millis().to_string() });
        let required = VerifiedRun { problem_revision_id: self.revision, min_score: None };
        Request {
            tenant,
            request_id,
            seller: BOUNTY_SELLER.parse().expect("it is a name"),
            tool: self.revision.to_string().parse().expect("an id is a name"),
            arguments: Canonical::of(&order).digest(),
            terms: Terms {
                payer: self.payer.clone(),
                price: self.prize,
                currency: Some(self.currency.clone()),
                rail: Rail::ReversibleHold,
                constraints: vec![Constraint::RequireVerifiedRun(required)],
            },
            grant: None,
            max_price: None,
            must_prepay: false,
            requested_by,
            is_limited,
            reference: None,
        }
    }

    pub(super) fn changed_field(&self, first: &Self) -> Option<&'static str> {
        first_that_applies([
            (self.revision != first.revision, "problem_revision_id"),
            (self.prize != first.prize, "prize"),
            (self.open_for != first.open_for, "open_for"),
        ])
    }
}

impl Bounty {
    /// `grace` is how long the last entries may wait for a worker.
    pub(super) fn new(offer: Offer, outline: Option<Outline>, grace: Duration, now: Timestamp) -> Self {
        let deadline = now + offer.open_for;
        let release = outline.and_then(|outline| outline.score_release_at).unwrap_or_default();
        let decide_by = deadline.max(release) + outline.map_or_default(|outline| outline.longest_run) + grace;
        Self {
            offer,
            deadline,
            decide_by,
            patience: decide_by.since(now),
            is_announced: false,
            awards: Vec::new(),
            unpayable: Vec::new(),
            winner: None,
        }
    }

    pub(super) fn check(
        &self,
        outline: Option<Outline>,
        longest_hold: Duration,
    ) -> Result<(), ProblemRefusal> {
        outline.ok_or(ProblemRefusal::UnknownRevision)?;
        if self.patience > longest_hold { Err(ProblemRefusal::OutlastsHold) } else { Ok(()) }
    }

    /// The sponsor holds the prize for itself until it is won.
    pub fn payee(&self) -> &AccountId {
        self.winner.as_ref().map_or(&self.offer.payer, |winner| &winner.payee)
    }
}
