//! What one batch of commands does to admission's records: admission itself, the fence, and budgets.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use quittance_formats::{Digest, OperationId, State, Tenant, Timestamp, json::Canonical};
use quittance_runtime::working_set::WorkingSet;

use super::{
    Budget, Money, Operation, OperationKey, Outcome, Phase, Refusal, Request, RequestKey, Seller, SellerKey,
    Write,
};

#[derive(Clone, Debug)]
pub enum Command {
    Admit(Admit),
    Advance(Box<Advance>),
}

#[derive(Clone, Debug)]
pub struct Admit {
    pub id: OperationId,
    pub request: Arc<Request>,
    pub arguments: Canonical,
    pub lease: Duration,
}

/// Stores the next version of an operation.
#[derive(Clone, Debug)]
pub struct Advance {
    pub operation: Operation,
    pub write: Write,
}

#[derive(Debug)]
pub enum Answer {
    /// The operation is new, and the sender is its driver.
    Admitted(Box<Operation>),
    /// The request was seen before.
    Replayed(Box<Operation>),
    /// Nothing was stored.
    Rejected(Rejection),
    Advanced,
    /// Someone else wrote the operation first. The sender must stop driving it.
    Fenced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    Changed { field: &'static str },
    Paused,
    UnknownSeller,
}

/// The keys of the records that a batch reads.
#[derive(Default)]
pub struct Needs {
    pub operations: Vec<OperationKey>,
    pub budgets: Vec<(Tenant, Digest)>,
    pub requests: Vec<RequestKey>,
    pub sellers: Vec<SellerKey>,
}

impl Needs {
    pub fn of(commands: &[Command]) -> Self {
        let mut needs = Self::default();
        for command in commands {
            match command {
                Command::Admit(Admit { request, .. }) => {
                    needs.requests.push(request.key());
                    needs.sellers.push(request.seller_key());
                    needs.budgets.extend(budget_key(request));
                }
                Command::Advance(advance) => {
                    needs.operations.push(advance.operation.key());
                    needs
                        .budgets
                        .extend(advance.operation.unspent().and(budget_key(&advance.operation.request)));
                }
            }
        }
        needs
    }
}

/// The records that [`Needs`] named, and what the batch has changed so far.
#[derive(Default)]
pub struct Books {
    pub versions: BTreeMap<OperationId, i64>,
    pub by_request: BTreeMap<RequestKey, Operation>,
    pub sellers: BTreeMap<SellerKey, Arc<Seller>>,
    pub paused: BTreeSet<Tenant>,
    pub budgets: WorkingSet<Budget>,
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
    /// When a reconciler may take it over: lease and backoff in one. An ended operation has none.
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
            Command::Advance(advance) => self.advance(advance, now),
        }
    }

    fn admit(
        &mut self,
        Admit { id, request, arguments, lease }: &Admit,
        now: Timestamp,
    ) -> Result<Answer, Rejection> {
        let key = request.key();
        if let Some(first) = self.by_request.get(&key) {
            return match request.changed_field(&first.request, &first.seller.currency) {
                Some(field) => Err(Rejection::Changed { field }),
                None => Ok(Answer::Replayed(first.clone().into())),
            };
        }
        let seller = self.sellers.get(&request.seller_key()).ok_or(Rejection::UnknownSeller)?.clone();
        if self.paused.contains(&request.tenant) {
            return Err(Rejection::Paused);
        }

        let mut operation = Operation::prepare(*id, request.clone(), seller, now);
        match self.authorize(&mut operation, now) {
            Ok(()) => {
                operation.enter(&[State::BrokerAttemptRegistered, State::BudgetAuthorized], now);
                self.store_payload(&operation, PayloadKind::Arguments, arguments);
            }
            Err(refusal) => {
                operation.phase = Phase::Signing(Outcome::Refused(refusal).into(), Money::Untouched)
            }
        }
        self.store(&operation, Some(now + *lease));
        self.by_request.insert(key, operation.clone());
        Ok(Answer::Admitted(operation.into()))
    }

    /// Checks the request, and then reserves its quota and budget.
    fn authorize(&mut self, operation: &mut Operation, now: Timestamp) -> Result<(), Refusal> {
        let request = &operation.request;
        let checked = request.check(&operation.seller, now);
        let (Some(grant), Some(key)) = (&request.grant, budget_key(request)) else { return checked };
        let mut budget = self.budgets.get(&key).cloned().unwrap_or_else(|| Budget::unused(key));
        operation.budget_before = grant.caps.total.saturating_sub(budget.total);
        checked?;
        budget.reserve(request.terms.price, grant.caps)?;
        self.budgets.put(budget);
        Ok(())
    }

    fn advance(&mut self, Advance { operation, write }: &Advance, now: Timestamp) -> Answer {
        if self.versions.get(&operation.id) != Some(&(operation.version - 1)) {
            return Answer::Fenced;
        }
        let due_in = match write {
            Write::Progress { lease, output } => {
                output.iter().for_each(|output| self.store_payload(operation, PayloadKind::Output, output));
                Some(*lease)
            }
            Write::Park { delay } => Some(*delay),
            Write::End { receipt } => {
                self.changes.receipts.push((operation.id, receipt.clone()));
                self.return_unspent(operation);
                None
            }
            Write::Note => None,
        };
        self.store(operation, due_in.map(|due_in| now + due_in));
        if let Some(known) = self.by_request.get_mut(&operation.request.key()) {
            known.clone_from(operation);
        }
        Answer::Advanced
    }

    fn return_unspent(&mut self, operation: &Operation) {
        if let Some((invocations, amount)) = operation.unspent()
            && let Some(budget) = budget_key(&operation.request).and_then(|key| self.budgets.get_mut(&key))
        {
            budget.give_back(invocations, amount);
        }
    }

    fn store(&mut self, operation: &Operation, due_at: Option<Timestamp>) {
        self.versions.insert(operation.id, operation.version);
        self.changes.operations.insert(operation.id, Row { operation: operation.clone(), due_at });
    }

    fn store_payload(&mut self, operation: &Operation, kind: PayloadKind, content: &Canonical) {
        self.changes.payloads.push(Payload { operation: operation.key(), kind, content: content.clone() });
    }
}

fn budget_key(request: &Request) -> Option<(Tenant, Digest)> {
    request.grant.as_ref().map(|grant| (request.tenant.clone(), grant.id))
}
