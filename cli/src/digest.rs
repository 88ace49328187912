//! `digest`: what a buyer expects of an output.

use std::path::PathBuf;

use clap::Args;
use quittance_formats::json::DEFAULT_DEPTH;

use crate::{Context, input, output::Record};

#[derive(Args)]
pub struct Command {
    /// A JSON file; - is stdin
    file: PathBuf,
    /// Print the canonical bytes that are hashed instead
    #[arg(long)]
    canonical: bool,
    /// How deep the JSON may nest, where the operator has changed that limit
    #[arg(long, value_name = "N", default_value_t = DEFAULT_DEPTH)]
    max_depth: usize,
}

impl Command {
    pub fn run(self, context: &Context) -> anyhow::Result<()> {
        if self.canonical {
            return context.out.document(&input::read_json(&self.file, self.max_depth)?.as_text());
        }
        let digest = input::digest_json(&self.file, self.max_depth)?.to_string();
        context.out.either(&Record::default().with("digest", digest.as_str()), &digest)
    }
}
