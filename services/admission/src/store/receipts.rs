//! Receipts are kept for ever and mostly say the same, so they are stored compressed, at a third of their size.

use std::{cell::RefCell, sync::LazyLock};

use quittance_formats::{OperationId, json::Canonical};
use quittance_runtime::db::{DbError, Table, Transaction};
use zstd::zstd_safe::{
    CCtx, CDict, CParameter, DCtx, DDict, ErrorCode, compress_bound, get_error_name, get_frame_content_size,
};

const RECEIPTS: Table = Table { name: "receipts", key: &["operation_id"], fixed: &["packed"], mutable: &[] };

/// Zstandard's dictionary. It is part of the stored format, so it stays as it is when receipts gain members.
const USUAL_TEXT: &str = concat!(
    r#""decision":{"guard":"delivery_contract","reason":"","verdict":"deny"},"result":"mismatched","#,
    r#"{"attempted_cost":,"settlement_status":"not_applicable"},"quittance":{"approved_by":"usr_"#,
    r#""delegated_from":[""],"fee":{"amount":,"basis_points":,"fixed":"#,
    r#""settlement":"released","state":"denied_after_delivery","verification":{"problem_revision_id":"prv_"#,
    r#"{"action":{"parameter_hash":"","parameters":{"arguments_sha256":""}},"boundary_class":"prevent","#,
    r#""capability_id":"op_","content_hash":"","decision":{"verdict":"allow"},"id":"","kernel_key":"","#,
    r#""metadata":{"delivery_contract":{"expected_digest":"","observed_digest":"","result":"matched","#,
    r#""schema":"chio.delivery-contract.v1"},"financial":{"budget_remaining":0,"budget_total":,"#,
    r#""cost_charged":,"currency":"USD","delegation_depth":0,"grant_index":0,"payment_reference":"op_","#,
    r#""root_budget_holder":"usr_","settlement_status":"settled"},"quittance":{"invocations_spent":1,"#,
    r#""operation_id":"op_","output_bytes":,"payee":"","payer":"","post_guard_decision_digest":"","price":,"#,
    r#""rail":"reversible_hold","request_id":"","requested_by":"usr_","run_id":"vrn_","#,
    r#""settlement":"captured","state":"completed"}},"policy_hash":"","receipt_kind":"mediated_decision","#,
    r#""redaction_mode":"none","signature":"","tenant_id":"default","timestamp":,"tool_name":"","#,
    r#""tool_origin":"caller_executed","tool_server":"","trust_level":"mediated"}"#,
);
const LEVEL: i32 = 1;
/// Far above any receipt. A damaged row may claim any size.
const MOST_BYTES: usize = 16 << 20;

static PACKING: LazyLock<CDict> = LazyLock::new(|| CDict::create(USUAL_TEXT.as_bytes(), LEVEL));
static UNPACKING: LazyLock<DDict> = LazyLock::new(|| DDict::create(USUAL_TEXT.as_bytes()));

// Making a context takes longer than using it.
thread_local! {
    static PACKER: RefCell<CCtx<'static>> = CCtx::create().into();
    static UNPACKER: RefCell<DCtx<'static>> = DCtx::create().into();
}

pub(super) async fn insert(
    transaction: &mut Transaction,
    receipts: &[(OperationId, Canonical)],
) -> Result<(), DbError> {
    let rows = receipts.iter().map(|(id, receipt)| pack(receipt).map(|packed| (id, packed)));
    transaction.insert(&RECEIPTS, rows.collect::<Result<_, _>>()?).await
}

fn pack(receipt: &Canonical) -> Result<Vec<u8>, DbError> {
    let mut packed = Vec::with_capacity(compress_bound(receipt.size()));
    let compress = |packer: &mut CCtx| {
        // Without it, a damaged row could unpack to another text.
        packer.set_parameter(CParameter::ChecksumFlag(true))?;
        packer.ref_cdict(&PACKING)?;
        packer.compress2(&mut packed, receipt.as_bytes())
    };
    PACKER.with_borrow_mut(compress).map_err(bad)?;
    Ok(packed)
}

pub(super) fn unpack(packed: &[u8]) -> Result<Canonical, DbError> {
    let size = get_frame_content_size(packed).ok().flatten().and_then(|size| size.try_into().ok());
    let mut text = Vec::with_capacity(size.unwrap_or(0).min(MOST_BYTES));
    UNPACKER.with_borrow_mut(|it| it.decompress_using_ddict(&mut text, packed, &UNPACKING)).map_err(bad)?;
    Ok(Canonical::from_stored(text))
}

fn bad(code: ErrorCode) -> DbError {
    DbError::rejected(format_args!("a receipt: {}", get_error_name(code)))
}
