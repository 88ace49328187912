//! The rules and the sandbox, with no server. The service as a whole is tested in `tests/e2e`.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod runs;
mod sandbox;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() }
}
