//! Checks one receipt, and whatever was saved around it. Nothing here does I/O.

use std::collections::BTreeMap;

use anyhow::{Context, anyhow, ensure};
use quittance_formats::{
    Amount, Digest,
    json::Canonical,
    keys::{KeySet, SignatureError},
    receipt::{Decision, Receipt, ReceiptError, Seal},
};
use quittance_proto::convert;
use serde_json::value::RawValue;

use crate::output::{Field, Record};

/// What may be printed with a receipt that it cannot vouch for. `streamed` is checked if there is an output.
const UNSIGNED: [&str; 11] = [
    "create_time",
    "cursor",
    "deliver_by",
    "deliver_time",
    "dispute_reads",
    "history",
    "output_deleted",
    "reference",
    "rejected_by",
    "run_revoked",
    "streamed",
];
const WHERE_TO_GET_ONE: &str = "give what `quittance operation receipt` or `quittance receipt export` prints";

/// Returns what the receipt says. Nothing around a receipt is signed, so each member must agree with it, or
/// else be reported as unchecked.
pub fn verify(document: &Canonical, keys: &KeySet) -> anyhow::Result<Record> {
    let mut members: BTreeMap<String, &RawValue> = serde_json::from_slice(document.as_bytes())
        .ok()
        .with_context(|| format!("it is not a receipt, which is an object; {WHERE_TO_GET_ONE}"))?;
    let Some(enclosed) = members.remove("receipt").filter(|_| !members.contains_key("signature")) else {
        let (seal, receipt) = open(document.as_bytes(), keys)?;
        return Ok(describe(&seal, &receipt));
    };

    let (seal, receipt) = open(enclosed.get().as_bytes(), keys)?;
    let (facts, output) = (describe(&seal, &receipt), members.remove("output"));
    if let Some(output) = output {
        let is_stream = members
            .remove("streamed")
            .map_or(Ok(false), |it| serde_json::from_str(it.get()))
            .context("its `streamed` is not true or false")?;
        // A receipt for no output has the digest of `null`, but no size.
        let expected = receipt.metadata.quittance.output_bytes.map(|_| receipt.content_hash);
        ensure!(
            expected.is_some() && digest(output, is_stream) == expected,
            "its `output`{} is not the one that its receipt is for",
            if is_stream { ", as a stream," } else { "" }
        );
    }
    let unchecked = Vec::from_iter(UNSIGNED.into_iter().filter(|name| members.remove(*name).is_some()));
    for (name, claim) in &members {
        let fact = facts.get(name).with_context(|| {
            format!("its `{name}` cannot be checked against its receipt; to check the receipt alone, {WHERE_TO_GET_ONE}")
        })?;
        ensure!(serde_json::to_string(fact)? == claim.get(), "its `{name}` is not what its receipt says");
    }
    Ok(facts
        .with_some("output_verified", output.map(|_| true))
        .with_some("unchecked", (!unchecked.is_empty()).then(|| Field::from_iter(unchecked))))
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

/// Absent if a stream is not an array of chunks.
fn digest(output: &RawValue, is_stream: bool) -> Option<Digest> {
    if !is_stream {
        return Some(Digest::of(output.get()));
    }
    let chunks: Vec<&RawValue> = serde_json::from_str(output.get()).ok()?;
    Some(Digest::of_stream(chunks.iter().map(|chunk| Digest::of(chunk.get()))))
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
        .with("requested_by", call.requested_by.as_str())
        .with("payer", call.payer.as_str())
        .with("payee", call.payee.as_str())
        .with("seller", receipt.tool_server.as_str())
        .with("tool", receipt.tool_name.as_str())
        .with("rail", call.rail.to_string())
        .with("price", call.price.units())
        .with("charged", money.cost_charged.units())
        .with_some("fee", call.fee.map(|fee| fee.amount.units()))
        .with("currency", money.currency.as_str())
        .with("settlement", call.settlement.to_string())
        .with("arguments_sha256", receipt.action.parameters.arguments_sha256.to_string())
        .with("content_hash", receipt.content_hash.to_string())
        .with_some("grant_id", receipt.capability_id.parse::<Digest>().ok().map(|grant| grant.to_string()))
        .with_some("run_id", call.run_id.map(|run| run.to_string()))
        .with_some("problem_revision_id", call.verification.map(|it| it.problem_revision_id.to_string()))
        .with_some("bounty_id", call.bounty.map(|bounty| bounty.bounty_id.to_string()))
        .with_some("approved_by", call.approved_by.as_ref().map(|user| user.as_str()))
        .with_some("refund_of", refund.map(|refund| refund.original_operation_id.to_string()))
        .with_some("refunded", refund.map(|refund| refund.amount.units()))
        .with_some("fee_returned", refund.and_then(|refund| refund.fee_returned).map(Amount::units))
        .with_some("funded_by", refund.map(|refund| refund.funded_by.as_str()))
}
