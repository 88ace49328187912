//! What the signer reports about itself.

use std::sync::LazyLock;

use quittance_proto::signer::v1::{SignResult, sign_result};
use quittance_runtime::telemetry::{
    Tracer,
    metrics::{BoundCounter, counter},
};

pub const TRACER: Tracer = Tracer("signer");

static SIGNATURES: LazyLock<BoundCounter<u64>> =
    LazyLock::new(|| counter("quittance.signatures", "Receipts and grants that were signed").bind(&[]));

pub fn count_signatures(results: &[SignResult]) {
    let is_signed = |each: &&SignResult| matches!(each.result, Some(sign_result::Result::Signed(_)));
    SIGNATURES.add(results.iter().filter(is_signed).count() as u64);
}
