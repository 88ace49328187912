//! What can be asked of the books, which records each request needs, and what comes back.

use std::{sync::Arc, time::Duration};

use quittance_formats::{Hex, OperationId, SellerId, Tenant, UserId, json::Canonical};

use crate::domain::{
    Budget, DigestKey, Offer, Operation, OperationKey, Outline, Policy, Refund, Request, RequestKey,
    SellerKey, Write,
};

#[derive(Clone, Debug)]
pub enum Command {
    Admit(Admit),
    AdmitRefund(AdmitRefund),
    AdmitBounty(Box<AdmitBounty>),
    Advance(Box<Advance>),
    Revoke { grant: DigestKey, by: UserId },
}

#[derive(Clone, Debug)]
pub struct Admit {
    pub id: OperationId,
    pub request: Arc<Request>,
    pub arguments: Canonical,
    pub stage: Stage,
    pub lease: Duration,
    pub approval_timeout: Duration,
    /// Of the revision that the terms name, if they name one that exists.
    pub outline: Option<Box<Outline>>,
    pub longest_hold: Duration,
    /// Fresh, and kept only if the seller is a slow one.
    pub delivery_secret: Hex<16>,
}

/// Whether a call is authorized and made in one request, or in two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Whole,
    /// With a fresh nonce, which a repeat leaves unused.
    Preflight(Hex<16>),
    /// With the nonce that the caller presents.
    Execution(Hex<16>),
}

#[derive(Clone, Debug)]
pub struct AdmitRefund {
    pub id: OperationId,
    pub request: Arc<Request>,
    pub refund: Arc<Refund>,
    pub lease: Duration,
}

#[derive(Clone, Debug)]
pub struct AdmitBounty {
    pub id: OperationId,
    pub request: Arc<Request>,
    pub offer: Offer,
    /// Absent if the revision does not exist.
    pub outline: Option<Outline>,
    pub policy: Policy,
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
    /// The grant had a say, and the operation was stored like this. The sender goes on driving it.
    Amended(Box<Operation>),
    /// Someone else wrote the operation first. The sender must stop driving it.
    Fenced,
    Revoked(Box<Budget>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rejection {
    Changed { field: &'static str },
    Paused,
    UnknownSeller(SellerId),
    SellerPaused(SellerId),
    UnknownNonce,
    IllegalTransition,
}

/// The keys of the records that a batch reads. A call under plain inline terms needs none of the last four.
#[derive(Default)]
pub struct Needs {
    pub operations: Vec<OperationKey>,
    pub requests: Vec<RequestKey>,
    pub sellers: Vec<SellerKey>,
    pub budgets: Vec<DigestKey>,
    pub listings: Vec<DigestKey>,
    pub purchases: Vec<DigestKey>,
    /// A seller comes with its tenant's brake. A bounty has none, and asks here.
    pub brakes: Vec<Tenant>,
}

impl Needs {
    pub fn of(commands: &[Command]) -> Self {
        let mut needs = Self::default();
        commands.iter().for_each(|command| needs.add(command));
        needs
    }

    fn add(&mut self, command: &Command) {
        match command {
            Command::Admit(Admit { request, .. }) => {
                self.requests.push(request.key());
                self.sellers.push(request.seller_key());
                self.budgets.extend(request.budgets().map(|(key, _)| key));
                self.listings.extend(request.listing_id().map(|id| request.key_for(id)));
                self.purchases.extend(request.recovery().map(|it| request.key_for(it.purchase_key)));
            }
            Command::AdmitRefund(AdmitRefund { request, refund, .. }) => {
                self.requests.push(request.key());
                self.purchases.extend(refund.purchase.map(|key| request.key_for(key)));
            }
            Command::AdmitBounty(admit) => {
                self.requests.push(admit.request.key());
                self.brakes.push(admit.request.tenant.clone());
            }
            Command::Advance(advance) => {
                let Advance { operation, write } = &**advance;
                self.operations.push(operation.key());
                if matches!(write, Write::Authorize { .. } | Write::Guarded { .. })
                    || operation.unspent().is_some()
                {
                    self.budgets.extend(operation.request.budgets().map(|(key, _)| key));
                }
                if let Write::End { .. } = write {
                    self.purchases.extend(operation.purchase_key());
                }
            }
            Command::Revoke { grant, .. } => self.budgets.push(grant.clone()),
        }
    }
}
