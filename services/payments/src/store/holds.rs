//! The rows of holds.

use quittance_formats::{OperationId, Tenant};
use quittance_proto::payments::v1 as pb;
use quittance_runtime::{
    db::{Body, Columns, Database, DbError, Query, Record, Table},
    page::Page,
};

use crate::domain::{Hold, HoldKey};

impl Record for Hold {
    const TABLE: Table = Table {
        name: "holds",
        key: &["tenant", "hold_id"],
        fixed: &[],
        mutable: &["state", "due_at", "card_due_at", "body"],
    };

    fn columns(&self) -> impl Columns {
        (state_column(self.state.into()), self.due_at(), self.card_due_at())
    }
}

/// The store and the API number the states alike.
pub(super) fn state_column(state: pb::HoldState) -> i64 {
    i32::from(state).into()
}

/// Newest first. A damaged row has only its id.
pub async fn list_holds(
    database: &Database,
    tenant: &Tenant,
    state: Option<pb::HoldState>,
    page: &Page<OperationId>,
) -> Result<Vec<(OperationId, Option<Hold>)>, DbError> {
    // SQLite takes an index over a clustered table only if the index covers the query. So the body has a
    // query of its own, or a rare state would cost a scan of every hold.
    let select =
        "SELECT hold_id, (SELECT body FROM holds WHERE tenant = listed.tenant AND hold_id = listed.hold_id)
        FROM holds AS listed WHERE tenant = ?";
    let query = Query::new(select)
        .bind(tenant)
        .and("state = ?", state.map(state_column))
        .and("hold_id < ?", page.after)
        .then("ORDER BY hold_id DESC LIMIT ?")
        .bind(page.limit());
    Ok(database.fetch(query).await?.into_iter().map(|(id, body)| (id, Body::decode(body).ok())).collect())
}

/// Open holds whose time is up, of any tenant, the longest overdue first.
pub async fn due_holds(database: &Database, limit: usize) -> Result<Vec<HoldKey>, DbError> {
    let query =
        Query::new("SELECT tenant, hold_id FROM holds WHERE due_at <= NOW_MS ORDER BY due_at LIMIT ?");
    database.fetch(query.bind(i64::try_from(limit).unwrap_or(i64::MAX))).await
}
