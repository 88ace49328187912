//! `keypair`: the keys that holders and sellers sign with. No service ever sees their secret halves.

use std::{
    fs::File,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::Context as _;
use clap::Subcommand;
use quittance_formats::{
    Hex,
    keys::{PublicKey, Sign},
};
use quittance_signer::keyring::SigningKey;

use crate::{Context, input, output::Record};

#[derive(Subcommand)]
pub enum Command {
    /// Write a secret key to a new file, and print its public key
    New {
        /// Where to write it
        file: PathBuf,
    },
    /// Print the public key of a secret key
    Show {
        /// A file from `keypair new`
        file: PathBuf,
    },
}

impl Command {
    pub fn run(self, context: &Context) -> anyhow::Result<()> {
        let key = match self {
            Self::New { file } => {
                create(&file).with_context(|| format!("cannot create {}", file.display()))?
            }
            Self::Show { file } => read(&file)?,
        };
        let public_key = key.public_key().to_string();
        context.out.either(&Record::default().with("public_key", public_key.as_str()), &public_key)
    }
}

fn create(path: &Path) -> anyhow::Result<SigningKey> {
    let seed = Hex(rand::random());
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    writeln!(file, "{SECRET_PREFIX}{seed}")?;
    file.sync_all()?;
    SigningKey::from_seed(seed)
}

/// Without it a public key would pass for a secret one, and a secret one for a public one.
const SECRET_PREFIX: &str = "secret-ed25519:";

pub fn read(path: &Path) -> anyhow::Result<SigningKey> {
    let text = input::read_text(path)?.trim().to_ascii_lowercase();
    let seed = text.strip_prefix(SECRET_PREFIX).and_then(|seed| seed.trim().parse().ok());
    let advice = || format!("{} does not hold a secret key from `quittance keypair new`", input::name(path));
    SigningKey::from_seed(seed.with_context(advice)?)
}

pub fn public(text: &str) -> Result<PublicKey, &'static str> {
    let key = text.trim().to_ascii_lowercase().parse();
    key.or(Err("must be a public key: 64 hex digits, as `quittance keypair new` prints"))
}
