//! The options that say what is bought, from whom, and on which terms.

use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use quittance_formats::grant;
use quittance_proto::admission::v1::Protocol;

use crate::word::Word;

#[derive(Args)]
#[command(next_help_heading = "Workload")]
pub struct Shape {
    /// How many accounts pay
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..=10_000_000))]
    pub payers: u32,
    /// How many accounts are paid, each with a seller of its own
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(1..=100_000))]
    pub payees: u32,
    /// How large each output is, or just under
    #[arg(long, value_name = "BYTES", default_value_t = 1024, value_parser = value_parser!(u32).range(64..=128 << 20))]
    pub output_bytes: u32,
    /// What the sellers speak: grpc, http or mcp
    #[arg(long, default_value = "grpc", value_parser = Protocol::parse)]
    pub protocol: Protocol,
    /// How long a seller takes over each call
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    pub seller_delay: Duration,
    /// What an output must pass to be paid for
    #[arg(long, value_enum, default_value_t = Check::Digest)]
    #[arg(default_value_ifs = [("bounties", "true", "sandbox"), ("revoke", "true", "sandbox")])]
    pub check: Check,
    /// Call with one grant for each payer, not with inline terms
    #[arg(long)]
    pub grants: bool,
    /// Like --grants, but each is bound to a key and delegated this many times, and each call is signed
    #[arg(long, value_name = "DEPTH", value_parser = value_parser!(u8).range(..=i64::from(grant::MOST_DEPTH)))]
    pub delegations: Option<u8>,
    /// In place of each call, open a bounty, enter it, and wait until the prize is paid
    #[arg(long, conflicts_with_all = ["check", "grants", "delegations", "protocol", "seller_delay", "rate"])]
    pub bounties: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Check {
    Digest,
    Schema,
    Sandbox,
}
