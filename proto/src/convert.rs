//! Conversions that both ends of a contract need.

use std::time::Duration;

use quittance_formats::{
    CardRefusal, FeeRate, HexError, Rail, State, Timestamp,
    constraint::Constraint,
    keys::{KeySet, KeyStatus, PublishedKey},
};

use crate::{
    admission::{self, v1::OperationState},
    common,
    payments::v1::HoldRefusal,
    signer,
};

pub fn timestamp(time: Timestamp) -> prost_types::Timestamp {
    let nanos = time.millis().rem_euclid(1000) * 1_000_000;
    prost_types::Timestamp { seconds: time.seconds(), nanos: nanos.try_into().unwrap_or_default() }
}

pub fn read_timestamp(time: prost_types::Timestamp) -> Timestamp {
    Timestamp::from_millis(time.seconds.saturating_mul(1000).saturating_add((time.nanos / 1_000_000).into()))
}

pub fn duration(duration: Duration) -> prost_types::Duration {
    duration.try_into().unwrap_or(prost_types::Duration { seconds: i64::MAX, nanos: 0 })
}

impl From<Rail> for common::v1::Rail {
    fn from(rail: Rail) -> Self {
        match rail {
            Rail::ReversibleHold => Self::ReversibleHold,
            Rail::PrepaidFinal => Self::PrepaidFinal,
        }
    }
}

/// The rail that a field names, if it names one. An unknown number is an error, never a default.
pub fn read_rail(number: i32) -> Result<Option<Rail>, prost::UnknownEnumValue> {
    Ok(match common::v1::Rail::try_from(number)? {
        common::v1::Rail::Unspecified => None,
        common::v1::Rail::ReversibleHold => Some(Rail::ReversibleHold),
        common::v1::Rail::PrepaidFinal => Some(Rail::PrepaidFinal),
    })
}

impl From<FeeRate> for common::v1::FeeRate {
    fn from(rate: FeeRate) -> Self {
        Self { basis_points: rate.basis_points.into(), fixed: rate.fixed.units() }
    }
}

impl TryFrom<common::v1::FeeRate> for FeeRate {
    type Error = String;

    fn try_from(rate: common::v1::FeeRate) -> Result<Self, String> {
        Ok(Self {
            basis_points: rate.basis_points.try_into().map_err(|rule| format!("`basis_points` {rule}"))?,
            fixed: rate.fixed.try_into().map_err(|rule| format!("`fixed` {rule}"))?,
        })
    }
}

/// Converts both ways between a card's refusals and their names among a hold's.
macro_rules! card_refusals {
    ($($ours:ident <=> $named:ident),+ $(,)?) => {
        impl From<CardRefusal> for HoldRefusal {
            fn from(refusal: CardRefusal) -> Self {
                match refusal {
                    $(CardRefusal::$ours => Self::$named),+
                }
            }
        }

        impl HoldRefusal {
            /// The card's refusal that this value names, if it names one.
            pub fn of_card(self) -> Option<CardRefusal> {
                match self {
                    $(Self::$named => Some(CardRefusal::$ours),)+
                    _ => None,
                }
            }
        }
    };
}

card_refusals! {
    Declined <=> CardDeclined,
    NeedsAuthentication <=> CardNeedsAuthentication,
    Unusable <=> CardUnusable,
    BelowMinimum <=> CardBelowMinimum,
    AboveMaximum <=> CardAboveMaximum,
    ExpiresTooSoon <=> CardExpiresTooSoon,
    Unavailable <=> CardUnavailable,
}

impl From<&Constraint> for admission::v1::Constraint {
    fn from(constraint: &Constraint) -> Self {
        let (tag, value) = constraint.to_parts();
        Self { r#type: tag.into(), value }
    }
}

impl From<State> for OperationState {
    fn from(state: State) -> Self {
        Self::try_from(i32::from(state.number())).unwrap_or_default()
    }
}

impl OperationState {
    /// The state that this value names, unless it is unspecified.
    pub fn known(self) -> Option<State> {
        State::from_repr(i32::from(self).try_into().ok()?)
    }
}

impl From<&KeySet> for signer::v1::GetKeysResponse {
    fn from(set: &KeySet) -> Self {
        let key = |key: &PublishedKey| {
            let status = match key.status {
                KeyStatus::Upcoming => signer::v1::KeyStatus::Upcoming,
                KeyStatus::Active => signer::v1::KeyStatus::Active,
                KeyStatus::Retired => signer::v1::KeyStatus::Retired,
                KeyStatus::Compromised => signer::v1::KeyStatus::Compromised,
            };
            signer::v1::Key { public_key: key.public_key.to_string(), status: status.into() }
        };
        Self { keys: set.keys.iter().map(key).collect() }
    }
}

impl TryFrom<signer::v1::GetKeysResponse> for KeySet {
    type Error = HexError;

    /// A key whose status is unknown here is left out, so it is not trusted.
    fn try_from(response: signer::v1::GetKeysResponse) -> Result<Self, HexError> {
        let key = |key: signer::v1::Key| {
            let status = match key.status() {
                signer::v1::KeyStatus::Unspecified => return None,
                signer::v1::KeyStatus::Upcoming => KeyStatus::Upcoming,
                signer::v1::KeyStatus::Active => KeyStatus::Active,
                signer::v1::KeyStatus::Retired => KeyStatus::Retired,
                signer::v1::KeyStatus::Compromised => KeyStatus::Compromised,
            };
            Some(key.public_key.parse().map(|public_key| PublishedKey { public_key, status }))
        };
        Ok(Self { keys: response.keys.into_iter().filter_map(key).collect::<Result<_, _>>()? })
    }
}
