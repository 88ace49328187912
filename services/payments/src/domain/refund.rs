//! Refunds. Each is kept with its hold, so one lock and one row bound them all by what was captured.

use quittance_formats::{AccountId, Amount, OperationId, Timestamp};
use serde::{Deserialize, Serialize};

use super::{EntryKind, Hold, HoldState, Leg, Posting, Step};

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
}

impl Hold {
    /// The refunds that moved money, each with its amount.
    pub fn applied_refunds(&self) -> impl Iterator<Item = (&Refund, Amount)> {
        self.refunds.iter().filter_map(|refund| Some((refund, refund.result.ok()?)))
    }

    /// What is left to refund. It is absent if more was refunded than captured, which only damage explains.
    pub fn refundable(&self) -> Option<Amount> {
        let captured = if let HoldState::Captured(amount) = self.state { amount } else { Amount::ZERO };
        self.applied_refunds().try_fold(captured, |left, (_, amount)| left.checked_sub(amount))
    }

    /// What `order` would give back. These refusals stay true for ever, so they need not be stored.
    pub(super) fn size_refund(&self, order: &RefundOrder) -> Result<Amount, RefundRefusal> {
        let left = self.refundable().unwrap_or_default();
        match order.amount.unwrap_or(left) {
            amount if left.is_zero() || amount > left => Err(RefundRefusal::ExceedsCapture),
            _ if self.refunds.len() >= MAX_ATTEMPTS || self.applied_refunds().count() >= MAX_REFUNDS => {
                Err(RefundRefusal::TooMany)
            }
            amount => Ok(amount),
        }
    }

    /// What each refund does to the balances.
    pub fn refund_postings(&self) -> impl Iterator<Item = Posting> {
        self.applied_refunds().zip(0..=u8::MAX).filter_map(|((refund, amount), number)| {
            let payer = &self.terms.as_ref()?.payer;
            let legs = vec![Leg::debit(&refund.order.funder, amount), Leg::credit(payer, amount)];
            Some(self.posting(Step::Refund(number), EntryKind::Refund, refund.at, legs))
        })
    }
}
