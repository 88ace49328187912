//! What a card cannot do, as far as that is known without asking Stripe.

use std::time::Duration;

use quittance_formats::{Amount, CardRefusal, Currency, first_that_applies};

use crate::domain::Terms;

/// Each with Stripe's least charge. In all of these Stripe's unit is ISO 4217's, as it is not in ISK or UGX.
const CURRENCIES: [(&str, u32); 16] = [
    ("AUD", 50),
    ("BRL", 50),
    ("CAD", 50),
    ("CHF", 50),
    ("DKK", 250),
    ("EUR", 50),
    ("GBP", 30),
    ("HKD", 400),
    ("JPY", 50),
    ("MXN", 1000),
    ("NOK", 300),
    ("NZD", 50),
    ("PLN", 200),
    ("SEK", 300),
    ("SGD", 50),
    ("USD", 50),
];
const MAXIMUM: u32 = 99_999_999;

const LONGEST_AUTHORIZATION: Duration = Duration::from_hours(7 * 24);
/// Visa's, for a payment that the merchant starts.
pub(super) const SHORTEST_AUTHORIZATION: Duration = Duration::from_hours(4 * 24 + 18);

/// The codes of the currencies that a card can pay in.
pub fn currencies() -> [&'static str; CURRENCIES.len()] {
    CURRENCIES.map(|(code, _)| code)
}

/// The least that a card can be charged, if it can pay in `currency` at all.
pub fn minimum(currency: &Currency) -> Option<Amount> {
    CURRENCIES.iter().find(|(code, _)| *code == currency.as_str()).map(|(_, least)| (*least).into())
}

pub(super) fn refusal(terms: &Terms, lifetime: Duration) -> Option<CardRefusal> {
    first_that_applies([
        (Some(terms.amount) < minimum(&terms.currency), CardRefusal::BelowMinimum),
        (terms.amount > Amount::from(MAXIMUM), CardRefusal::AboveMaximum),
        (lifetime > LONGEST_AUTHORIZATION, CardRefusal::ExpiresTooSoon),
    ])
}
