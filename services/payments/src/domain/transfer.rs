//! Deposits and withdrawals: money that crosses the ledger's edge, through a clearing account.

use quittance_formats::{AccountId, Amount, Currency, RequestId, Tenant, Timestamp};
use quittance_runtime::working_set::Keyed;
use serde::{Deserialize, Serialize};

use super::{Cause, Entry, EntryKind, Leg, Posting, Requested, SourceId, Step};

pub type TransferKey = (Tenant, AccountId, RequestId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    Deposit,
    Withdrawal,
}

/// A deposit or withdrawal to make.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransferOrder {
    /// A fresh id, which a repeat leaves unused.
    pub id: SourceId,
    pub tenant: Tenant,
    pub account: AccountId,
    /// The account's currency. It names the clearing account before any row is loaded.
    pub currency: Currency,
    pub direction: Direction,
    pub amount: Amount,
    pub requested: Requested,
}

impl TransferOrder {
    pub(super) fn key(&self) -> TransferKey {
        (self.tenant.clone(), self.account.clone(), self.requested.request_id.clone())
    }

    /// The account's own leg comes first.
    pub(super) fn posting(&self, now: Timestamp) -> Posting {
        let (account, clearing, amount) = (&self.account, &AccountId::clearing(&self.currency), self.amount);
        let (kind, legs) = match self.direction {
            Direction::Deposit => {
                (EntryKind::Deposit, vec![Leg::credit(account, amount), Leg::debit(clearing, amount)])
            }
            Direction::Withdrawal => {
                (EntryKind::Withdrawal, vec![Leg::debit(account, amount), Leg::credit(clearing, amount)])
            }
        };
        let cause = Cause { kind, at: now, requested: Some(self.requested.clone()) };
        Posting { source: self.id, step: Step::Opening, cause, legs }
    }
}

/// One that was made, with the answer that every repeat gets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    pub request_id: RequestId,
    pub direction: Direction,
    pub amount: Amount,
    pub entry: Entry,
}

impl Keyed for Transfer {
    type Key = TransferKey;

    fn key(&self) -> TransferKey {
        (self.entry.tenant.clone(), self.entry.account.clone(), self.request_id.clone())
    }
}
