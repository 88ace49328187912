//! The card rail: reversible holds that are manual-capture PaymentIntents at Stripe.
//!
//! A hold on a card carries a [`Payment`], the journal of what is wanted of Stripe and what it has said.
//! A worker claims the journal's next [`Request`], sends it, and brings back the [`Reply`].

mod limits;
mod mirror;
mod payment;
mod wire;

use std::{fmt, str::FromStr};

pub use limits::{currencies, minimum};
pub(super) use payment::Movement;
pub use payment::{Job, Payment, Postponement, Report};
use serde::{Deserialize, Serialize};
pub use wire::{API_VERSION, Ask, Reply, Request, Response};

/// A card that a customer has saved at Stripe.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    pub customer: StripeId,
    pub payment_method: StripeId,
}

/// The name of one of Stripe's objects. It is safe in a URL's path and in a log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct StripeId(String);

#[derive(Debug, thiserror::Error)]
#[error("must be an id from Stripe, such as `cus_…` or `pm_…`, and never a card's number or a key")]
pub struct StripeIdError;

impl TryFrom<String> for StripeId {
    type Error = StripeIdError;

    fn try_from(text: String) -> Result<Self, StripeIdError> {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let is_secret = text.starts_with("sk_") || text.starts_with("rk_") || text.contains("_secret_");
        let is_id = is_plain && text.len() <= 255 && text.starts_with(char::is_alphabetic) && !is_secret;
        if is_id { Ok(Self(text)) } else { Err(StripeIdError) }
    }
}

impl FromStr for StripeId {
    type Err = StripeIdError;

    fn from_str(text: &str) -> Result<Self, StripeIdError> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for StripeId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}
