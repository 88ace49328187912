//! `receipt`: exports, and offline checks.

mod bulk;
mod check;
mod lines;

use std::path::{Path, PathBuf};

use anyhow::Context as _;
use clap::Subcommand;
use quittance_formats::{
    json::{DEFAULT_DEPTH, MOST_DEPTH},
    keys::KeySet,
};

use crate::{
    Context, input,
    operation::Filter,
    output::{Field, Page, note},
};

#[derive(Subcommand)]
pub enum Command {
    /// Print the receipts of operations that have ended, newest first, as JSON Lines
    Export(Filter),
    /// Check a receipt's signature against keys that you trust, never against the key inside it
    Verify {
        /// A receipt, or what `call --json` printed, whose output is then checked too, or one of
        /// these on each line; - is stdin
        file: PathBuf,
        /// What `keys --json` printed
        #[arg(long, value_name = "FILE")]
        keys: PathBuf,
        /// Report as for JSON Lines even if there is only one, as a name that ends in .jsonl does
        #[arg(long)]
        lines: bool,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        match self {
            Self::Export(filter) => export(&filter, context).await,
            Self::Verify { file, keys, lines } => verify_file(&file, read_keys(&keys)?, lines, context).await,
        }
    }
}

async fn export(filter: &Filter, context: &Context) -> anyhow::Result<()> {
    let (mut admission, mut open) = (context.connect()?.admission(), 0);
    let fetch = async |page_size, page_token| {
        let page = admission.list_operations(filter.request(page_size, page_token)?).await?.into_inner();
        let endings = page.operations.iter().filter_map(|operation| operation.ending.as_ref());
        let items = endings.map(|ending| Field::json(&ending.receipt)).collect::<Result<Vec<_>, _>>()?;
        open += page.operations.len() - items.len();
        Ok(Page { items, next_page_token: page.next_page_token })
    };
    let exported = context.out.json_lines("receipts", filter.limit, fetch).await?;
    if open > 0 {
        note(format_args!("Left out {open} that have not ended, and so have no receipt yet."));
    } else if exported == 0 {
        note("No receipts.");
    }
    Ok(())
}

async fn verify_file(file: &Path, keys: KeySet, as_lines: bool, context: &Context) -> anyhow::Result<()> {
    let (has_lines, source) = lines::sniff(input::open(file)?).with_context(|| input::cannot_read(file))?;
    if as_lines || has_lines || file.extension().is_some_and(|it| it.eq_ignore_ascii_case("jsonl")) {
        return bulk::verify(source, file, keys, context.out).await;
    }
    let document = input::parse_json(&input::read_rest(source, file)?, file, MOST_DEPTH)?;
    let facts =
        check::verify(&document, &keys).with_context(|| format!("{} does not verify", input::name(file)))?;
    context.out.record(&facts)
}

fn read_keys(path: &Path) -> anyhow::Result<KeySet> {
    let read = || anyhow::Ok(serde_json::from_slice(input::read_json(path, DEFAULT_DEPTH)?.as_bytes())?);
    read().with_context(|| format!("--keys {} is not what `quittance keys --json` prints", input::name(path)))
}
