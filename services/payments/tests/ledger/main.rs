//! The ledger's rules, over rows in memory.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod cards;
mod commands;
#[path = "../../../../tests/stripe/direct.rs"]
mod direct_stripe;
#[path = "../../../../tests/stripe/fake.rs"]
pub mod fake_stripe;
mod fees;
mod properties;
mod refunds;
mod rows;
mod tables;
