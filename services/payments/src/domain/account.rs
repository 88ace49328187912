//! Accounts and their balances.

use std::{collections::BTreeMap, ops::Add};

use quittance_formats::{AccountId, Amount, Currency, Tenant, Timestamp};
use quittance_runtime::working_set::Keyed;
use serde::{Deserialize, Serialize};

use super::{Cause, Entry, EntryId, EntryKind, Error, card::Card};

pub type AccountKey = (Tenant, AccountId);

/// An account's two balances, or a change to them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Balances {
    pub available: i64,
    pub held: i64,
}

impl Balances {
    pub fn total(self) -> i64 {
        self.available.saturating_add(self.held)
    }
}

/// Saturates far outside what any account may hold, so a sum that overflows is refused, never stored.
impl Add for Balances {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            available: self.available.saturating_add(other.available),
            held: self.held.saturating_add(other.held),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub tenant: Tenant,
    pub id: AccountId,
    pub currency: Currency,
    pub created_at: Timestamp,
    pub balances: Balances,
    /// Pays for its reversible holds, in place of its balance.
    pub card: Option<Box<Card>>,
    /// How many entries the account has.
    pub sequence: i64,
    /// The date of its latest entry.
    pub changed_at: Timestamp,
    /// The books have been read up to here.
    pub(super) cutoff: Timestamp,
    latest_kind: Option<EntryKind>,
    latest_by_kind: BTreeMap<EntryKind, EntryId>,
}

impl Account {
    pub(super) fn open((tenant, id): AccountKey, currency: Currency, now: Timestamp) -> Self {
        Self {
            tenant,
            id,
            currency,
            created_at: now,
            balances: Balances::default(),
            card: None,
            sequence: 0,
            changed_at: Timestamp::default(),
            cutoff: Timestamp::default(),
            latest_kind: None,
            latest_by_kind: BTreeMap::new(),
        }
    }

    /// Where the statement starts: at the newest entry, or the newest of one kind.
    pub fn latest_entry(&self, kind: Option<EntryKind>) -> Option<EntryId> {
        self.latest_by_kind.get(&kind.or(self.latest_kind)?).copied()
    }

    /// No further entry is dated before this, whatever the clock says.
    pub fn earliest_date(&self) -> Timestamp {
        self.changed_at.max(self.cutoff)
    }

    /// Whether the account can take `change`.
    ///
    /// A clearing account owes what all the others of its currency own. Its floor therefore bounds
    /// their sum, and no movement between them can pass the limit.
    pub(super) fn check(&self, change: Balances) -> Result<(), Error> {
        let after = self.balances + change;
        let limit = Amount::MAX.units();
        if !(-limit..=limit).contains(&after.total()) {
            Err(Error::CurrencyFull(self.currency.clone()))
        } else if after.held < 0 {
            Err(Error::HeldTooLittle(self.id.clone()))
        } else if after.available < 0 && !self.id.is_clearing() {
            Err(Error::InsufficientFunds { account: self.id.clone(), available: self.balances.available })
        } else {
            Ok(())
        }
    }

    /// The only way that a balance changes.
    pub(super) fn record(&mut self, id: EntryId, change: Balances, cause: Cause) -> Entry {
        let previous = self.latest_entry(None);
        self.balances = self.balances + change;
        self.sequence += 1;
        self.changed_at = cause.at;
        self.latest_kind = Some(cause.kind);
        Entry {
            tenant: self.tenant.clone(),
            id,
            account: self.id.clone(),
            sequence: self.sequence,
            change,
            balances: self.balances,
            previous,
            previous_of_kind: self.latest_by_kind.insert(cause.kind, id),
            cause,
        }
    }
}

impl Keyed for Account {
    type Key = AccountKey;

    fn key(&self) -> AccountKey {
        (self.tenant.clone(), self.id.clone())
    }
}
