//! Amounts of money, and the rails that they move on.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A count of a currency's smallest unit, small enough for any JSON reader to hold exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct Amount(i64);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum AmountError {
    #[error("must be a whole number of the currency's smallest unit, such as 150 for 1.50 USD")]
    NotWhole,
    #[error("must not be negative")]
    Negative,
    #[error("must be at most {}", Amount::MAX)]
    TooLarge,
}

impl Amount {
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self((1 << 53) - 1);

    pub fn units(self) -> i64 {
        self.0
    }

    pub fn is_zero(self) -> bool {
        self == Self::ZERO
    }

    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.0.checked_add(other.0)?.try_into().ok()
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.0.checked_sub(other.0)?.try_into().ok()
    }

    /// What is left once `other` is taken away, or zero if nothing is.
    pub fn saturating_sub(self, other: Self) -> Self {
        self.checked_sub(other).unwrap_or_default()
    }

    /// As much of this as `part` is of `whole`, rounded down, and at most all of it.
    pub fn share(self, part: Self, whole: Self) -> Self {
        let share = (i128::from(self.0) * i128::from(part.min(whole).0)).checked_div(whole.0.into());
        Self(share.and_then(|share| share.try_into().ok()).unwrap_or(0))
    }
}

impl TryFrom<i64> for Amount {
    type Error = AmountError;

    fn try_from(units: i64) -> Result<Self, AmountError> {
        match units {
            ..0 => Err(AmountError::Negative),
            _ if units > Self::MAX.0 => Err(AmountError::TooLarge),
            _ => Ok(Self(units)),
        }
    }
}

impl From<u32> for Amount {
    fn from(units: u32) -> Self {
        Self(units.into())
    }
}

impl FromStr for Amount {
    type Err = AmountError;

    fn from_str(text: &str) -> Result<Self, AmountError> {
        let units = text.parse::<i64>().map_err(|error| match error.kind() {
            std::num::IntErrorKind::PosOverflow => AmountError::TooLarge,
            std::num::IntErrorKind::NegOverflow => AmountError::Negative,
            _ => AmountError::NotWhole,
        })?;
        units.try_into()
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Rail {
    /// Authorize, then capture or release.
    ReversibleHold,
    /// The money moves when it is authorized, and is never released.
    PrepaidFinal,
}
