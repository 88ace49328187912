//! The journal: postings, whose legs sum to zero, and the entry that each leg leaves.

use quittance_formats::{AccountId, Amount, Reference, RequestId, Tenant, Timestamp, UserId, id_type};
use serde::{Deserialize, Serialize};

use super::Balances;

id_type!(
    /// What a posting belongs to: a hold, whose digits it shares, or a transfer.
    pub SourceId, Sources, "src_"
);

/// A source has at most one posting for each step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Opening,
    Ending,
    /// A hold's refunds, counted from zero.
    Refund(u8),
}

impl Step {
    pub fn number(self) -> u8 {
        match self {
            Self::Opening => 0,
            Self::Ending => 1,
            Self::Refund(number) => number.saturating_add(2),
        }
    }
}

/// Entries sort by source, so those of one hold lie together, and new ones near the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EntryId {
    pub source: SourceId,
    pub step: u8,
    pub leg: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum EntryKind {
    Deposit,
    Withdrawal,
    Hold,
    Capture,
    Release,
    Expiry,
    Prepayment,
    Refund,
    Fee,
    PayoutHold,
    Payout,
    PayoutRelease,
    Card,
}

/// One account's side of a posting. It never changes once written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub tenant: Tenant,
    pub id: EntryId,
    pub account: AccountId,
    /// The entry's place in its account's statement, from 1.
    pub sequence: i64,
    pub change: Balances,
    /// The account's balances after this entry.
    pub balances: Balances,
    /// The account's entry before this one.
    pub previous: Option<EntryId>,
    pub previous_of_kind: Option<EntryId>,
    pub cause: Cause,
}

/// Why an entry was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    pub kind: EntryKind,
    pub at: Timestamp,
    /// Present for a transfer. Other entries belong to a hold.
    pub requested: Option<Requested>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requested {
    pub request_id: RequestId,
    pub by: UserId,
    pub reference: Option<Reference>,
}

/// One ledger transaction, before it is written.
#[derive(Debug)]
pub struct Posting {
    pub source: SourceId,
    pub step: Step,
    pub cause: Cause,
    pub legs: Vec<Leg>,
}

impl Posting {
    /// Each leg, with the id of its entry.
    pub fn numbered_legs(&self) -> impl Iterator<Item = (EntryId, &Leg)> {
        let id = |leg| EntryId { source: self.source, step: self.step.number(), leg };
        (0..).map(id).zip(&self.legs)
    }

    pub fn cause_of(&self, leg: &Leg) -> Cause {
        Cause { kind: leg.kind.unwrap_or(self.cause.kind), ..self.cause.clone() }
    }
}

#[derive(Debug)]
pub struct Leg {
    pub account: AccountId,
    pub change: Balances,
    /// Its posting's, unless given.
    kind: Option<EntryKind>,
}

impl Leg {
    pub(super) fn new(account: &AccountId, available: i64, held: i64) -> Self {
        Self { account: account.clone(), change: Balances { available, held }, kind: None }
    }

    pub(super) fn credit(account: &AccountId, amount: Amount) -> Self {
        Self::new(account, amount.units(), 0)
    }

    pub(super) fn debit(account: &AccountId, amount: Amount) -> Self {
        Self::new(account, -amount.units(), 0)
    }

    /// The legs that move a fee, and none for a fee of zero.
    pub(super) fn fee(from: &AccountId, to: &AccountId, fee: Amount) -> impl Iterator<Item = Self> + use<> {
        Self::pair(EntryKind::Fee, from, to, fee)
    }

    /// Two legs with a kind of their own, and none for an amount of zero.
    pub(super) fn pair(
        kind: EntryKind,
        from: &AccountId,
        to: &AccountId,
        amount: Amount,
    ) -> impl Iterator<Item = Self> + use<> {
        let legs = (!amount.is_zero()).then(|| [Self::debit(from, amount), Self::credit(to, amount)]);
        legs.into_iter().flatten().map(move |leg| Self { kind: Some(kind), ..leg })
    }

    /// The legs that take `legs` back, last first.
    pub(super) fn undo(legs: Vec<Self>) -> Vec<Self> {
        let opposite = |Balances { available, held }| Balances { available: -available, held: -held };
        legs.into_iter().rev().map(|leg| Self { change: opposite(leg.change), ..leg }).collect()
    }
}
