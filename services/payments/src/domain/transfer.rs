//! Deposits, withdrawals and payouts: money that crosses the ledger's edge, through a clearing account.

use quittance_formats::{AccountId, Amount, Currency, Reference, RequestId, Tenant, Timestamp, UserId};
use quittance_runtime::working_set::Keyed;
use serde::{Deserialize, Serialize};

use super::{Cause, Entry, EntryKind, Leg, Posting, Requested, SourceId, Step};

pub type TransferKey = (Tenant, AccountId, RequestId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    Deposit,
    Withdrawal,
    /// A withdrawal whose money is held until the backend says whether it went out.
    Payout,
}

/// A transfer to make.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

    /// The first field in which `other` asks for something else.
    pub(super) fn difference(&self, other: &Self) -> Option<&'static str> {
        quittance_formats::first_that_applies([
            (self.direction != other.direction, "direction"),
            (self.amount != other.amount, "amount"),
            (self.requested.reference != other.requested.reference, "reference"),
        ])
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
            Direction::Payout => {
                (EntryKind::PayoutHold, vec![Leg::new(account, -amount.units(), amount.units())])
            }
        };
        let cause = Cause { kind, at: now, requested: Some(self.requested.clone()) };
        Posting { source: self.id, step: Step::Opening, cause, legs }
    }
}

/// One that was made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    pub order: TransferOrder,
    /// The account's first entry for it, which every repeat gets.
    pub entry: Entry,
    /// How and when a payout ended, if it has.
    pub ending: Option<(PayoutReport, Timestamp)>,
}

/// The backend's word on a payout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PayoutReport {
    pub result: PayoutResult,
    pub by: UserId,
    pub reason: Option<Reference>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum PayoutResult {
    Confirmed,
    Failed,
}

impl Transfer {
    pub fn result(&self) -> Option<PayoutResult> {
        self.ending.as_ref().map(|(report, _)| report.result)
    }

    /// What the ending of a payout does to the balances.
    pub(super) fn ending_posting(&self) -> Option<Posting> {
        let (report, at) = self.ending.as_ref()?;
        let TransferOrder { id, account, currency, amount, requested, .. } = &self.order;
        let (kind, legs) = match report.result {
            PayoutResult::Confirmed => {
                let sent = Leg::credit(&AccountId::clearing(currency), *amount);
                (EntryKind::Payout, vec![Leg::new(account, 0, -amount.units()), sent])
            }
            PayoutResult::Failed => {
                (EntryKind::PayoutRelease, vec![Leg::new(account, amount.units(), -amount.units())])
            }
        };
        let requested = Some(Requested { by: report.by.clone(), ..requested.clone() });
        Some(Posting { source: *id, step: Step::Ending, cause: Cause { kind, at: *at, requested }, legs })
    }
}

impl Keyed for Transfer {
    type Key = TransferKey;

    fn key(&self) -> TransferKey {
        self.order.key()
    }
}
