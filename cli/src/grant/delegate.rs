//! `grant delegate`.

use std::path::PathBuf;

use clap::Args;
use quittance_formats::{
    Amount, ToolName,
    grant::{Grant, Holder},
    keys::PublicKey,
};

use super::limits::{Rules, Validity};
use crate::keypair;

#[derive(Args)]
pub struct Command {
    /// A file with the token to hand on
    file: PathBuf,
    /// A file with the secret key of its holder
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The public key of the new holder
    #[arg(long, value_name = "KEY", value_parser = keypair::public)]
    to: PublicKey,
    /// Allow only this tool. May be repeated [default: the parent's]
    #[arg(long = "tool", value_name = "TOOL")]
    tools: Vec<ToolName>,
    /// How many calls may reach the seller [default: the parent's]
    #[arg(long, value_name = "N")]
    max_invocations: Option<u32>,
    /// The most that its calls together may cost [default: the parent's]
    #[arg(long, value_name = "AMOUNT", allow_negative_numbers = true)]
    max_total: Option<Amount>,
    /// How many times over the new holder may delegate it
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_depth: u8,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    validity: Validity,
}

impl Command {
    /// Returns the child's token. It keeps every constraint of its parent that a new one does not imply.
    pub fn sign(self) -> anyhow::Result<String> {
        let (chain, added) = (super::read(&self.file)?, self.rules.constraints());
        let mut parent = chain.leaf().clone();
        parent.constraints.retain(|old| !added.iter().any(|new| new.implies(old)));
        let child = Grant {
            request_id: self.validity.request_id(),
            tools: if self.tools.is_empty() { parent.tools } else { self.tools },
            max_invocations: self.max_invocations.unwrap_or(parent.max_invocations),
            max_total: self.max_total.unwrap_or(parent.max_total),
            expires_at: self.validity.expiry().map_or(parent.expires_at, |expiry| expiry.seconds()),
            constraints: [parent.constraints, added].concat(),
            holder: Some(Holder { key: self.to, max_depth: self.max_depth }),
            ..parent
        };
        Ok(chain.delegate(child, &keypair::read(&self.key)?)?)
    }
}
