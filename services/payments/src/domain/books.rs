//! The books of a period, and what keeps them from changing once they have been read.
//!
//! No clock can promise that: a transaction is dated when it begins and seen when it commits, and
//! clocks step back. So a reader first cuts each account off at the period's end, under the lock that
//! every posting takes. A posting either commits before that, and is read, or is dated at the cutoff
//! or later. Paid calls do no extra work for it.

use std::time::Duration;

use quittance_formats::{Tenant, Timestamp};
use quittance_runtime::working_set::Keyed;
use serde::{Deserialize, Serialize};

use super::{Account, AccountKey, Balances, Entry, EntryKind, Error, Ledger};

/// From one moment, up to another that is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Period {
    pub from: Timestamp,
    pub to: Timestamp,
}

impl Period {
    pub const ALWAYS: Self = Self { from: Timestamp::from_millis(0), to: Timestamp::from_millis(i64::MAX) };
}

/// The latest end of a period that a tenant has read. New accounts start out cut off there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cutoff {
    pub tenant: Tenant,
    pub at: Timestamp,
}

impl Keyed for Cutoff {
    type Key = (Tenant,);

    fn key(&self) -> (Tenant,) {
        (self.tenant.clone(),)
    }
}

impl Ledger {
    /// The row is made if it is missing, so that two replicas that both miss it conflict.
    pub(super) fn cutoff(&mut self, tenant: &Tenant) -> Timestamp {
        let stored = self.cutoffs.get(&(tenant.clone(),)).map(|cutoff| cutoff.at);
        stored.unwrap_or_else(|| {
            self.cutoffs.put(Cutoff { tenant: tenant.clone(), at: Timestamp::default() });
            Timestamp::default()
        })
    }

    /// Returns where a period can end: at `wanted`, or just after the present if that is sooner.
    pub(super) fn cut_off(&mut self, tenant: &Tenant, wanted: Timestamp, now: Timestamp) -> Timestamp {
        let before = self.cutoff(tenant);
        let at = wanted.min(now.max(before) + Duration::from_millis(1));
        if at > before {
            self.cutoffs.put(Cutoff { tenant: tenant.clone(), at });
        }
        at
    }

    pub(super) fn cut_off_account(&mut self, key: &AccountKey, at: Timestamp) -> Result<Account, Error> {
        let account = self.accounts.get_mut(key).ok_or_else(|| Error::UnknownAccount(key.1.clone()))?;
        account.cutoff = account.cutoff.max(at);
        Ok(account.clone())
    }
}

/// One account's books. Each movement is signed, and together they lead from `opening` to `closing`.
///
/// Money that is held still belongs to its account, so a hold is no movement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub opening: i64,
    pub deposits: i64,
    pub withdrawals: i64,
    pub earned: i64,
    pub spent: i64,
    pub refunds: i64,
    pub fees: i64,
    pub closing: Balances,
}

impl Summary {
    /// The books of a period with no entries.
    pub fn ending_with(closing: Balances) -> Self {
        Self { opening: closing.total(), closing, ..Self::default() }
    }

    /// Reaches back over one more entry, unless a sum would overflow.
    pub fn including(mut self, entry: &Entry) -> Option<Self> {
        use EntryKind::*;

        let change = entry.change.total();
        let column = match entry.cause.kind {
            Deposit | Card => &mut self.deposits,
            Withdrawal | PayoutHold | Payout | PayoutRelease => &mut self.withdrawals,
            Hold | Capture | Release | Expiry | Prepayment if change > 0 => &mut self.earned,
            Hold | Capture | Release | Expiry | Prepayment => &mut self.spent,
            Refund => &mut self.refunds,
            Fee => &mut self.fees,
        };
        *column = column.checked_add(change)?;
        self.opening = self.opening.checked_sub(change)?;
        Some(self)
    }
}
