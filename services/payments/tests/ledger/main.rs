//! The ledger's rules, over rows in memory.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod commands;
mod fees;
mod properties;
mod refunds;
mod rows;
mod tables;
