//! What one batch of commands does to admission's records. The fence is here.

mod admit;
mod budgets;
mod command;
mod purchases;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use command::{Admit, AdmitBounty, AdmitRefund, Advance, Answer, Command, Needs, Rejection, Stage};
use quittance_formats::{OperationId, State, Tenant, Timestamp, json::Canonical};
use quittance_runtime::working_set::WorkingSet;

use super::{
    Budget, Operation, OperationKey, Purchase, Refusal, RequestKey, Seller, SellerKey, SignedListing, Write,
};

/// The records that [`Needs`] named, and what the batch has changed so far.
#[derive(Default)]
pub struct Books {
    pub versions: BTreeMap<OperationId, i64>,
    pub by_request: BTreeMap<RequestKey, Operation>,
    pub sellers: BTreeMap<SellerKey, Arc<Seller>>,
    pub paused: BTreeSet<Tenant>,
    pub budgets: WorkingSet<Budget>,
    pub listings: WorkingSet<SignedListing>,
    pub purchases: WorkingSet<Purchase>,
    pub changes: Changes,
}

#[derive(Default)]
pub struct Changes {
    pub operations: BTreeMap<OperationId, Row>,
    pub payloads: Vec<Payload>,
    pub receipts: Vec<(OperationId, Canonical)>,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub operation: Operation,
    /// When a reconciler may take it over: lease, backoff and timer in one. An ended operation has none.
    pub due_at: Option<Timestamp>,
}

pub struct Payload {
    pub operation: OperationKey,
    pub kind: PayloadKind,
    pub content: Canonical,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PayloadKind {
    Arguments = 0,
    Output = 1,
}

impl Books {
    pub fn apply(&mut self, command: &Command, now: Timestamp) -> Answer {
        match command {
            Command::Admit(admit) => self.admit(admit, now).unwrap_or_else(Answer::Rejected),
            Command::AdmitRefund(admit) => self.admit_refund(admit, now).unwrap_or_else(Answer::Rejected),
            Command::AdmitBounty(admit) => self.admit_bounty(admit, now).unwrap_or_else(Answer::Rejected),
            Command::Advance(advance) => self.advance(advance, now),
            Command::Revoke { grant, by } => self.revoke(grant, by, now),
        }
    }

    fn advance(&mut self, Advance { operation, write }: &Advance, now: Timestamp) -> Answer {
        if self.versions.get(&operation.id) != Some(&(operation.version - 1)) {
            return Answer::Fenced;
        }
        if !State::is_legal_history(operation.history().map(|(state, _)| state)) {
            return Answer::Rejected(Rejection::IllegalTransition);
        }
        let mut amended = None;
        let due_in = match write {
            Write::Progress { lease, output } => {
                output.iter().for_each(|output| self.store_payload(operation, PayloadKind::Output, output));
                Some(*lease)
            }
            Write::Authorize { lease } => {
                amended = Some(self.reserve_approved(operation.clone(), now));
                Some(*lease)
            }
            Write::Guarded { lease } => {
                if self.is_revoked(&operation.request) {
                    amended = Some(operation.clone().overruled(Refusal::GrantRevoked));
                }
                Some(*lease)
            }
            Write::Park { delay } => Some(*delay),
            Write::End { receipt } => {
                self.changes.receipts.push((operation.id, receipt.clone()));
                self.return_unspent(operation);
                self.note_ending(operation, receipt);
                None
            }
            Write::Note => None,
        };
        let stored = amended.as_ref().unwrap_or(operation);
        self.store(stored, due_in.map(|due_in| now + due_in));
        if let Some(known) = self.by_request.get_mut(&operation.request.key()) {
            known.clone_from(stored);
        }
        amended.map_or(Answer::Advanced, |operation| Answer::Amended(operation.into()))
    }

    fn store(&mut self, operation: &Operation, due_at: Option<Timestamp>) {
        self.versions.insert(operation.id, operation.version);
        self.changes.operations.insert(operation.id, Row { operation: operation.clone(), due_at });
    }

    fn store_payload(&mut self, operation: &Operation, kind: PayloadKind, content: &Canonical) {
        self.changes.payloads.push(Payload { operation: operation.key(), kind, content: content.clone() });
    }
}
