//! What admission and payments both say about cards.

use serde::{Deserialize, Serialize};

/// Why a card holds nothing for a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum CardRefusal {
    #[error("the card was declined")]
    Declined,
    #[error("the card's bank wants its holder to authenticate, and nobody is there to answer")]
    NeedsAuthentication,
    #[error("Stripe does not take the account's customer or payment method; set the card again")]
    Unusable,
    #[error("the price is below the least that a card can be charged")]
    BelowMinimum,
    #[error("the price is above the most that a card can be charged")]
    AboveMaximum,
    #[error("the card's authorization would expire before the call's deadline")]
    ExpiresTooSoon,
    #[error("Stripe did not answer in time, or refused the marketplace's key")]
    Unavailable,
}
