//! `receipt`: exports, and offline checks.

mod bulk;
mod lines;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, anyhow, ensure};
use clap::Subcommand;
use quittance_formats::{
    Amount, Digest,
    json::{Canonical, DEFAULT_DEPTH, MOST_DEPTH},
    keys::{KeySet, SignatureError},
    receipt::{Decision, Receipt, ReceiptError, Seal},
};
use quittance_proto::convert;
use serde_json::value::RawValue;

use crate::{
    Context, input,
    operation::Filter,
    output::{Field, Page, Record, note},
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
    let facts = verify(&document, &keys).with_context(|| format!("{} does not verify", input::name(file)))?;
    context.out.record(&facts)
}

fn read_keys(path: &Path) -> anyhow::Result<KeySet> {
    let read = || anyhow::Ok(serde_json::from_slice(input::read_json(path, DEFAULT_DEPTH)?.as_bytes())?);
    read().with_context(|| format!("--keys {} is not what `quittance keys --json` prints", input::name(path)))
}

/// Checks a receipt alone, and says what to do about the usual mistakes.
fn open(text: &[u8], keys: &KeySet) -> anyhow::Result<(Seal, Receipt)> {
    Receipt::verify(text, keys).map_err(|error| match error {
        ReceiptError::Malformed(_) => anyhow!("{error}; {WHERE_TO_GET_ONE}"),
        ReceiptError::Signature(SignatureError::UntrustedKey(_)) => {
            anyhow!("{error}; if the key is newer than --keys, run `quittance keys --json` again")
        }
        _ => anyhow!("{error}"),
    })
}

const WHERE_TO_GET_ONE: &str = "give what `quittance operation receipt` or `quittance receipt export` prints";

/// What `describe` leaves out where it does not apply, and `call` then does too.
const OCCASIONAL_FACTS: [&str; 7] =
    ["guard", "reason", "fee", "refund_of", "refunded", "fee_returned", "funded_by"];

/// Returns what the receipt says. Nothing around a receipt is signed, so it must all agree with it.
fn verify(document: &Canonical, keys: &KeySet) -> anyhow::Result<Record> {
    let members: HashMap<String, &RawValue> = serde_json::from_slice(document.as_bytes())
        .ok()
        .with_context(|| format!("it is not a receipt, which is an object; {WHERE_TO_GET_ONE}"))?;
    let Some(enclosed) = members.get("receipt").filter(|_| !members.contains_key("signature")) else {
        let (seal, receipt) = open(document.as_bytes(), keys)?;
        return Ok(describe(&seal, &receipt));
    };

    let (seal, receipt) = open(enclosed.get().as_bytes(), keys)?;
    let facts = describe(&seal, &receipt);
    for (name, claim) in &members {
        let fact = facts.get(name).map(serde_json::to_string).transpose()?;
        let agrees = fact.map_or(!OCCASIONAL_FACTS.contains(&name.as_str()), |fact| fact == claim.get());
        ensure!(agrees, "its `{name}` is not what its receipt says");
    }
    let Some(output) = members.get("output") else { return Ok(facts) };
    ensure!(hashes_to(output, receipt.content_hash), "its `output` is not the one that its receipt is for");
    Ok(facts.with("output_verified", true))
}

fn hashes_to(output: &RawValue, expected: Digest) -> bool {
    let as_stream =
        |chunks: Vec<&RawValue>| Digest::of_stream(chunks.iter().map(|chunk| Digest::of(chunk.get())));
    Digest::of(output.get()) == expected
        || serde_json::from_str(output.get()).is_ok_and(|chunks| as_stream(chunks) == expected)
}

fn describe(seal: &Seal, receipt: &Receipt) -> Record {
    let (call, money) = (&receipt.metadata.quittance, &receipt.metadata.financial);
    let refund = call.refund.as_ref();
    let (decision, guard, reason) = match &receipt.decision {
        Decision::Allow => ("allow", "", ""),
        Decision::Deny { guard, reason } => ("deny", guard.as_str(), reason.as_str()),
        Decision::Incomplete { reason } => ("incomplete", "", reason.as_str()),
    };
    Record::default()
        .with("verified", true)
        .with("signed_by", seal.kernel_key.to_string())
        .with("time", convert::timestamp(quittance_formats::Timestamp::from_seconds(receipt.timestamp)))
        .with("tenant", receipt.tenant_id.as_str())
        .with("operation_id", call.operation_id.to_string())
        .with("request_id", call.request_id.as_str())
        .with("state", call.state.to_string())
        .with("decision", decision)
        .with_text("guard", guard)
        .with_text("reason", reason)
        .with("payer", call.payer.as_str())
        .with("payee", call.payee.as_str())
        .with("seller", receipt.tool_server.as_str())
        .with("tool", receipt.tool_name.as_str())
        .with("price", call.price.units())
        .with("charged", money.cost_charged.units())
        .with_some("fee", call.fee.map(|fee| fee.amount.units()))
        .with("currency", money.currency.as_str())
        .with("settlement", call.settlement.to_string())
        .with("content_hash", receipt.content_hash.to_string())
        .with_some("run_id", call.run_id.map(|run| run.to_string()))
        .with_some("problem_revision_id", call.verification.map(|it| it.problem_revision_id.to_string()))
        .with_some("bounty_id", call.bounty.map(|bounty| bounty.bounty_id.to_string()))
        .with_some("approved_by", call.approved_by.as_ref().map(|user| user.as_str()))
        .with_some("refund_of", refund.map(|refund| refund.original_operation_id.to_string()))
        .with_some("refunded", refund.map(|refund| refund.amount.units()))
        .with_some("fee_returned", refund.and_then(|refund| refund.fee_returned).map(Amount::units))
        .with_some("funded_by", refund.map(|refund| refund.funded_by.as_str()))
}
