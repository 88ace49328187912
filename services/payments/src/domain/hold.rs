//! Holds: their states, and the postings that each state stands for.

use std::{iter::once, time::Duration};

use quittance_formats::{
    AccountId, Amount, CardRefusal, Currency, FeeRate, OperationId, Rail, Split, Tenant, Timestamp,
    first_that_applies,
};
use quittance_runtime::working_set::Keyed;
use serde::{Deserialize, Serialize};

use super::{Cause, EntryKind, Leg, Posting, Refund, Step, card::Payment};

pub type HoldKey = (Tenant, OperationId);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub payer: AccountId,
    pub payee: AccountId,
    pub amount: Amount,
    pub currency: Currency,
    pub rail: Rail,
    pub fee: FeeRate,
}

impl Terms {
    /// The first field in which `other` differs.
    pub(super) fn difference(&self, other: &Self) -> Option<&'static str> {
        let Self { payer, payee, amount, currency, rail, fee } = other;
        first_that_applies([
            (self.payer != *payer, "payer"),
            (self.payee != *payee, "payee"),
            (self.amount != *amount, "amount"),
            (self.currency != *currency, "currency"),
            (self.rail != *rail, "rail"),
            (self.fee != *fee, "fee"),
        ])
    }

    /// Where the fee goes, if there can be one.
    pub(super) fn fee_account(&self) -> Option<AccountId> {
        self.fee.if_any().map(|_| AccountId::fees(&self.currency))
    }

    /// The payee earns the whole charge, and pays the fee out of it. So its statement shows both.
    fn earnings(&self, charge: Amount) -> impl Iterator<Item = Leg> {
        let earned = (!charge.is_zero()).then(|| Leg::credit(&self.payee, charge));
        let fee = self.fee_account().map(|fees| Leg::fee(&self.payee, &fees, self.fee.split(charge).fee));
        earned.into_iter().chain(fee.into_iter().flatten())
    }
}

/// Every state but `Authorizing` and `Open` is final.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HoldState {
    /// Its card has yet to hold the money.
    Authorizing,
    Open,
    Captured(Amount),
    Released,
    Expired,
    Refused(Refusal),
}

impl HoldState {
    pub fn is_open(self) -> bool {
        self == Self::Open
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Authorizing | Self::Open)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    InsufficientFunds,
    UnknownPayer,
    UnknownPayee,
    CurrencyMismatch,
    Card(CardRefusal),
}

/// The endings that can be asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Capture(Amount),
    Release,
}

impl From<Ending> for HoldState {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Capture(amount) => Self::Captured(amount),
            Ending::Release => Self::Released,
        }
    }
}

/// A hold's state at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub state: HoldState,
    /// Zero unless the hold is open.
    pub remaining: Duration,
    /// The least capture other than zero that the rail can make.
    pub least_capture: Amount,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub tenant: Tenant,
    pub id: OperationId,
    /// A tombstone has none: it was released before it was placed.
    pub terms: Option<Terms>,
    pub state: HoldState,
    pub created_at: Timestamp,
    /// Absent if the hold was never open.
    pub expires_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub refunds: Vec<Refund>,
    /// Present if it is on the payer's card.
    pub card: Option<Box<Payment>>,
}

impl Hold {
    pub(super) fn open((tenant, id): HoldKey, terms: Terms, lifetime: Duration, now: Timestamp) -> Self {
        let (terms, expires_at) = (Some(terms), Some(now + lifetime));
        Self {
            tenant,
            id,
            terms,
            state: HoldState::Open,
            created_at: now,
            expires_at,
            ended_at: None,
            refunds: Vec::new(),
            card: None,
        }
    }

    /// A hold that is never open: a prepayment, a refusal or a tombstone.
    pub(super) fn ended(
        (tenant, id): HoldKey,
        terms: Option<Terms>,
        state: HoldState,
        now: Timestamp,
    ) -> Self {
        Self {
            tenant,
            id,
            terms,
            state,
            created_at: now,
            expires_at: None,
            ended_at: Some(now),
            refunds: Vec::new(),
            card: None,
        }
    }

    /// When the hold expires, as long as it is open. One on a card ends only by what Stripe reports.
    pub fn due_at(&self) -> Option<Timestamp> {
        self.expires_at.filter(|_| self.state.is_open() && self.card.is_none())
    }

    pub fn standing(&self, now: Timestamp) -> Standing {
        let expiry = self.expires_at.filter(|_| self.state.is_open());
        let remaining = expiry.map_or(Duration::ZERO, |expiry| expiry.since(now));
        Standing { state: self.state, remaining, least_capture: self.least_capture() }
    }

    /// What the payer was charged, with the fee on it.
    pub fn charge(&self) -> Split {
        match (&self.terms, self.state) {
            (Some(terms), HoldState::Captured(amount)) => terms.fee.split(amount),
            _ => Split::default(),
        }
    }

    /// What placing the hold does to the balances.
    pub fn opening(&self) -> Option<Posting> {
        let terms @ Terms { payer, amount, rail, .. } = self.terms.as_ref()?;
        let (kind, legs) = match (self.state, rail) {
            (HoldState::Refused(_), _) => return None,
            _ if self.lacks_authorization() => return None,
            (_, Rail::ReversibleHold) => {
                (EntryKind::Hold, vec![Leg::new(payer, -amount.units(), amount.units())])
            }
            (_, Rail::PrepaidFinal) => (
                EntryKind::Prepayment,
                once(Leg::debit(payer, *amount)).chain(terms.earnings(*amount)).collect(),
            ),
        };
        Some(self.posting(Step::Opening, kind, self.created_at, self.drawn_from_card(*amount, legs)))
    }

    /// What ending the hold does to the balances.
    pub fn ending(&self) -> Option<Posting> {
        let terms = self.terms.as_ref().filter(|terms| terms.rail == Rail::ReversibleHold)?;
        let (kind, paid) = match self.state {
            HoldState::Authorizing | HoldState::Open | HoldState::Refused(_) => return None,
            _ if self.lacks_authorization() => return None,
            HoldState::Captured(paid) => (EntryKind::Capture, paid),
            HoldState::Released => (EntryKind::Release, Amount::ZERO),
            HoldState::Expired => (EntryKind::Expiry, Amount::ZERO),
        };
        let held = terms.amount.units();
        let freed = Leg::new(&terms.payer, held - paid.units(), -held);
        let legs = once(freed).chain(terms.earnings(paid)).collect();
        let legs = self.returned_to_card(terms.amount.saturating_sub(paid), legs);
        Some(self.posting(Step::Ending, kind, self.ended_at?, legs))
    }

    pub(super) fn posting(&self, step: Step, kind: EntryKind, at: Timestamp, legs: Vec<Leg>) -> Posting {
        Posting { source: self.id.derive(), step, cause: Cause { kind, at, requested: None }, legs }
    }
}

impl Keyed for Hold {
    type Key = HoldKey;

    fn key(&self) -> HoldKey {
        (self.tenant.clone(), self.id)
    }
}
