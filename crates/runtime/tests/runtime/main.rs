//! What every service shares, through its public interface.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod batch;
mod database;
mod page;
mod principals;
