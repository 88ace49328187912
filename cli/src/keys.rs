//! `keys`: the keys that receipts and grants are signed with.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context as _, ensure};
use clap::{Args, Subcommand};
use quittance_formats::keys::PublicKey;
use quittance_proto::convert;
use quittance_signer::keyring;

use crate::{
    Context,
    failure::Next,
    output::{Record, note},
    server::Installation,
};

#[derive(Args)]
pub struct Command {
    #[command(subcommand)]
    change: Option<Change>,
}

#[derive(Subcommand)]
enum Change {
    /// Add a signing key to the key file. A running signer picks it up, and old keys stay published
    Rotate {
        #[command(flatten)]
        installation: Installation,
        /// Publish the key now and sign with it after this long, so that verifiers can fetch it first
        #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
        after: Duration,
        /// Make the key file if there is none
        #[arg(long)]
        create: bool,
    },
    /// Mark a key as stolen: its grants are refused, and its receipts no longer verify
    Compromise {
        /// The public key, as `quittance keys` prints it
        key: PublicKey,
        #[command(flatten)]
        installation: Installation,
    },
}

impl Command {
    pub fn changes_the_key_file(&self) -> bool {
        self.change.is_some()
    }

    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let now = quittance_runtime::now();
        match self.change {
            None => {
                let set = context.connect()?.keys().await?;
                let lines: Vec<_> =
                    set.keys.iter().map(|key| format!("{}  {}", key.public_key, key.status)).collect();
                context.out.either(&set, lines.join("\n"))
            }
            Some(Change::Rotate { installation, after, create }) => {
                let key = keyring::add_key(&key_file(installation, create)?, now, now + after)?;
                let record = Record::default().with("public_key", key.to_string());
                context.out.record(&record.with("signs_from", convert::timestamp(now + after)))
            }
            Some(Change::Compromise { key, installation }) => {
                let successor = keyring::mark_compromised(&key_file(installation, false)?, key, now)
                    .context(Next("`quittance keys` lists the public keys"))?;
                note("Give everyone who verifies receipts a fresh `quittance keys --json`.");
                let record = Record::default().with("compromised", key.to_string());
                context.out.record(&record.with_some("replaced_by", successor.map(|key| key.to_string())))
            }
        }
    }
}

fn key_file(installation: Installation, may_create: bool) -> anyhow::Result<PathBuf> {
    let file = installation.read()?.key_file();
    ensure!(
        may_create || file.exists(),
        "there is no {}; check --data, or make a first key with `keys rotate --create`",
        file.display()
    );
    Ok(file)
}
