//! The platform's share of what a seller earns. Every fraction of a unit is rounded down.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Amount;

/// Hundredths of a percent, up to the whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "i32")]
pub struct BasisPoints(u16);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("must be a whole number of basis points from 0 to 10000, such as 250 for 2.5%")]
pub struct BasisPointsError;

impl BasisPoints {
    const WHOLE: u16 = 10_000;

    fn of(self, amount: Amount) -> Amount {
        amount.share(u32::from(self.0).into(), u32::from(Self::WHOLE).into())
    }
}

impl TryFrom<i32> for BasisPoints {
    type Error = BasisPointsError;

    fn try_from(points: i32) -> Result<Self, BasisPointsError> {
        u16::try_from(points).ok().filter(|points| *points <= Self::WHOLE).map(Self).ok_or(BasisPointsError)
    }
}

impl From<BasisPoints> for i32 {
    fn from(points: BasisPoints) -> Self {
        points.0.into()
    }
}

impl FromStr for BasisPoints {
    type Err = BasisPointsError;

    fn from_str(text: &str) -> Result<Self, BasisPointsError> {
        text.parse::<i32>().or(Err(BasisPointsError))?.try_into()
    }
}

/// The default is no fee.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FeeRate {
    pub basis_points: BasisPoints,
    pub fixed: Amount,
}

impl FeeRate {
    /// The rate, unless it never comes to anything.
    pub fn if_any(self) -> Option<Self> {
        (self != Self::default()).then_some(self)
    }

    /// A charge, with the fee on it.
    pub fn split(self, amount: Amount) -> Split {
        let fee = self.basis_points.of(amount).checked_add(self.fixed).unwrap_or(Amount::MAX);
        Split { amount, fee: fee.min(amount) }
    }
}

/// A charge or a refund, and the part of it that is the platform's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    pub amount: Amount,
    pub fee: Amount,
}

impl Split {
    /// A refund of `amount` of this charge, after others that came to `earlier`.
    ///
    /// The running total is rounded, and not each refund. So nothing is lost between them, and
    /// refunds that add up to the charge return exactly its fee.
    pub fn refund(self, earlier: Amount, amount: Amount) -> Self {
        let returned_by = |refunded| self.fee.share(refunded, self.amount);
        let total = earlier.checked_add(amount).unwrap_or(Amount::MAX);
        Self { amount, fee: returned_by(total).saturating_sub(returned_by(earlier)) }
    }
}
