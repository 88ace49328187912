//! The rows of deposits, withdrawals and payouts.

use quittance_formats::{AccountId, Reference, Tenant, Timestamp};
use quittance_proto::payments::v1 as pb;
use quittance_runtime::{
    db::{Columns, Database, DbError, Query, Record, Table},
    page::Page,
};
use serde::Serialize;

use crate::domain::{Period, SourceId, Transfer};

impl Record for Transfer {
    const TABLE: Table = Table {
        name: "transfers",
        key: &["tenant", "account_id", "request_id"],
        fixed: &["transfer_id", "created_at", "kind", "reference"],
        mutable: &["payout_state", "body"],
    };

    fn columns(&self) -> impl Columns {
        let kind = i64::from(i32::from(pb::TransferKind::from(self.order.direction)));
        let reference = self.order.requested.reference.as_ref().map(Reference::as_str);
        (self.order.id, self.entry.cause.at, kind, reference, state_column(self))
    }
}

/// The store and the API number the states alike. Only a payout has one.
pub(super) fn state_column(transfer: &Transfer) -> Option<i64> {
    Some(i64::from(i32::from(pb::PayoutState::from(transfer)))).filter(|state| *state != 0)
}

/// Kinds and states go by their numbers in the API.
#[derive(Serialize)]
pub struct TransferFilter {
    pub account: Option<AccountId>,
    pub kind: Option<i64>,
    pub payout_state: Option<i64>,
    pub reference: Option<Reference>,
    pub period: Period,
}

pub async fn list_transfers(
    database: &Database,
    tenant: &Tenant,
    filter: &TransferFilter,
    page: &Page<(Timestamp, SourceId)>,
) -> Result<Vec<Transfer>, DbError> {
    // A state implies this kind, whose index would lead past every payout that has ended.
    let payouts = i64::from(i32::from(pb::TransferKind::Payout));
    let kind = filter.kind.filter(|kind| *kind != payouts || filter.payout_state.is_none());
    let (before, before_id) = page.after.unwrap_or((filter.period.to, SourceId::from_bytes([0; 16])));
    let query = Query::new("SELECT body FROM transfers WHERE tenant = ?")
        .bind(tenant)
        .and("reference = ?", filter.reference.as_ref().map(Reference::as_str))
        .and("payout_state = ?", filter.payout_state)
        .and("account_id = ?", filter.account.as_ref())
        .and("kind = ?", kind)
        .then("AND created_at >= ? AND (created_at, transfer_id) < (?, ?)")
        .bind(filter.period.from)
        .bind(before)
        .bind(before_id)
        .then("ORDER BY created_at DESC, transfer_id DESC LIMIT ?")
        .bind(page.limit());
    database.records(query).await
}
