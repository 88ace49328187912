//! Finds the holds whose cards have work for Stripe.

use std::time::Duration;

use quittance_formats::Tenant;
use quittance_proto::payments::v1::HoldState;
use quittance_runtime::db::{Database, DbError, Query};

use super::holds::state_column;
use crate::domain::HoldKey;

/// Settlements and refunds come before new holds, and then the longest overdue first.
pub async fn due_cards(database: &Database, tenant: &Tenant, limit: usize) -> Result<Vec<HoldKey>, DbError> {
    let query = Query::new(
        "SELECT tenant, hold_id FROM holds WHERE tenant = ? AND card_due_at <= NOW_MS
        ORDER BY state = ?, card_due_at LIMIT ?",
    );
    let query = query.bind(tenant).bind(state_column(HoldState::Authorizing));
    database.fetch(query.bind(i64::try_from(limit).unwrap_or(i64::MAX))).await
}

pub async fn set_card_aside(
    database: &Database,
    (tenant, id): &HoldKey,
    delay: Duration,
) -> Result<(), DbError> {
    let query = Query::new("UPDATE holds SET card_due_at = NOW_MS + ? WHERE tenant = ? AND hold_id = ?");
    database.execute(query.bind(delay).bind(tenant).bind(id)).await
}
