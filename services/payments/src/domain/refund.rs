//! Refunds. Each is kept with its hold, so one lock and one row bound them all by what was captured.

use std::iter::once;

use quittance_formats::{AccountId, Amount, OperationId, Split, Timestamp};
use serde::{Deserialize, Serialize};

use super::{EntryKind, Hold, Leg, Posting, Step};

/// Each takes one of the numbers that a hold has for its postings.
const MAX_REFUNDS: usize = 250;
/// Refusals are kept too, and must not grow a hold without end.
const MAX_ATTEMPTS: usize = 4000;

/// A refund to make.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RefundOrder {
    pub id: OperationId,
    /// All that is left, unless given.
    pub amount: Option<Amount>,
    pub funder: AccountId,
}

/// One that was answered, with the answer that every repeat gets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refund {
    pub order: RefundOrder,
    pub result: Result<Amount, RefundRefusal>,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RefundRefusal {
    ExceedsCapture,
    InsufficientFunds,
    UnknownFunder,
    TooMany,
    /// Stripe would not refund `amount`, and the ledger took its own refund back `at` this time.
    Undone {
        amount: Amount,
        at: Timestamp,
    },
    FeeUncovered,
}

impl Hold {
    /// The refunds that moved money, each with its amount and the part of the fee that it returned.
    pub fn applied_refunds(&self) -> impl Iterator<Item = (&Refund, Split)> {
        self.posted_refunds().filter(|(refund, _)| refund.result.is_ok())
    }

    /// The same, and those that were undone.
    fn posted_refunds(&self) -> impl Iterator<Item = (&Refund, Split)> {
        let (charge, mut refunded) = (self.charge(), Amount::ZERO);
        self.refunds.iter().filter_map(move |refund| {
            if let Err(RefundRefusal::Undone { amount, .. }) = refund.result {
                return Some((refund, charge.refund(refunded, amount)));
            }
            let split = charge.refund(refunded, refund.result.ok()?);
            refunded = refunded.checked_add(split.amount).unwrap_or(Amount::MAX);
            Some((refund, split))
        })
    }

    /// What is left to refund. It is absent if more was refunded than captured, which only damage explains.
    pub fn refundable(&self) -> Option<Amount> {
        self.applied_refunds().try_fold(self.charge().amount, |left, (_, it)| left.checked_sub(it.amount))
    }

    /// How the refund `id` of `amount` was split or, if it has not been made, would be now.
    pub(super) fn split_refund(&self, id: OperationId, amount: Amount) -> Split {
        let earlier = self.applied_refunds().take_while(|(refund, _)| refund.order.id != id);
        let earlier = earlier.fold(Amount::ZERO, |sum, (_, it)| sum.checked_add(it.amount).unwrap_or(sum));
        self.charge().refund(earlier, amount)
    }

    /// What `order` would give back. These refusals stay true for ever, so they need not be stored.
    pub(super) fn size_refund(&self, order: &RefundOrder) -> Result<Amount, RefundRefusal> {
        let left = self.refundable().unwrap_or_default();
        match order.amount.unwrap_or(left) {
            amount if left.is_zero() || amount > left => Err(RefundRefusal::ExceedsCapture),
            _ if self.refunds.len() >= MAX_ATTEMPTS || self.refund_moves().count() >= MAX_REFUNDS => {
                Err(RefundRefusal::TooMany)
            }
            amount => Ok(amount),
        }
    }

    /// Takes back the latest refund.
    pub(super) fn undo_refund(&mut self, at: Timestamp) {
        if let Some(refund) = self.refunds.last_mut() {
            refund.result = refund.result.and_then(|amount| Err(RefundRefusal::Undone { amount, at }));
        }
    }

    /// One for each posting: a refund that was undone comes a second time, with when that was.
    pub fn refund_moves(&self) -> impl Iterator<Item = (&Refund, Split, Option<Timestamp>)> {
        self.posted_refunds().flat_map(|(refund, split)| {
            let undoing = match refund.result {
                Err(RefundRefusal::Undone { at, .. }) => Some((refund, split, Some(at))),
                _ => None,
            };
            once((refund, split, None)).chain(undoing)
        })
    }

    /// What each refund does to the balances.
    pub fn refund_postings(&self) -> impl Iterator<Item = Posting> {
        self.refund_moves().zip(0..=u8::MAX).filter_map(
            |((refund, Split { amount, fee }, undone_at), number)| {
                let (terms, funder) = (self.terms.as_ref()?, &refund.order.funder);
                // The fee comes back first, since the funder may have no more than its own part.
                let returned = Leg::fee(&AccountId::fees(&terms.currency), funder, fee);
                let legs =
                    returned.chain([Leg::debit(funder, amount), Leg::credit(&terms.payer, amount)]).collect();
                let legs = self.returned_to_card(amount, legs);
                let (at, legs) = match undone_at {
                    Some(at) => (at, Leg::undo(legs)),
                    None => (refund.at, legs),
                };
                Some(self.posting(Step::Refund(number), EntryKind::Refund, at, legs))
            },
        )
    }
}
