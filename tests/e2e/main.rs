//! End-to-end tests: the real binary, real databases and real sellers, through the public interfaces.
//!
//! They run on SQLite, or on PostgreSQL when `QUITTANCE_TEST_POSTGRES` holds a server's URL.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod audit;
mod backup;
mod books;
mod calls;
mod cards;
mod chaos;
mod cli;
mod contract;
mod deploy;
mod events;
mod faults;
pub mod harness;
mod payments;
mod sellers;
mod slow;
mod telemetry;
mod verification;
mod verified;
