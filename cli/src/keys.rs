//! `keys`: the keys that receipts and grants are signed with.

use std::{path::PathBuf, time::Duration};

use anyhow::ensure;
use clap::{Args, Subcommand};
use quittance_proto::convert;

use crate::{
    Context,
    output::Record,
    server::{DEFAULT_FOLDER, Settings},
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
        /// The signer's data folder
        #[arg(long, default_value = DEFAULT_FOLDER, value_name = "DIR")]
        data: PathBuf,
        /// The signer's settings file [default: DIR/quittance.toml, if there is one]
        #[arg(long, value_name = "FILE")]
        settings: Option<PathBuf>,
        /// Publish the key now and sign with it after this long, so that verifiers can fetch it first
        #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
        after: Duration,
        /// Make the key file if there is none
        #[arg(long)]
        create: bool,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let Some(Change::Rotate { data, settings, after, create }) = self.change else {
            let set = context.connect()?.keys().await?;
            let lines: Vec<_> =
                set.keys.iter().map(|key| format!("{}  {}", key.public_key, key.status)).collect();
            return context.out.either(&set, lines.join("\n"));
        };
        let file = Settings::read(data, settings)?.key_file();
        ensure!(
            create || file.exists(),
            "there is no {}; check --data, or pass --create for a first key",
            file.display()
        );
        let now = quittance_runtime::now();
        let key = quittance_signer::keyring::add_key(&file, now, now + after)?;
        let record = Record::default().with("public_key", key.to_string());
        context.out.record(&record.with("signs_from", convert::timestamp(now + after)))
    }
}
