//! The rows of holds.

use quittance_formats::{OperationId, Tenant};
use quittance_proto::payments::v1 as pb;
use quittance_runtime::{
    db::{Columns, Database, DbError, Query, Record, Table},
    page::Page,
};

use crate::domain::{Hold, HoldKey};

impl Record for Hold {
    const TABLE: Table = Table {
        name: "holds",
        key: &["tenant", "hold_id"],
        fixed: &[],
        mutable: &["state", "due_at", "body"],
    };

    fn columns(&self) -> impl Columns {
        (state_column(self.state.into()), self.due_at())
    }
}

/// The store and the API number the states alike.
pub(super) fn state_column(state: pb::HoldState) -> i64 {
    i32::from(state).into()
}

pub async fn list_holds(
    database: &Database,
    tenant: &Tenant,
    state: Option<pb::HoldState>,
    page: &Page<OperationId>,
) -> Result<Vec<Hold>, DbError> {
    let query = Query::new("SELECT body FROM holds WHERE tenant = ?")
        .bind(tenant)
        .and("state = ?", state.map(state_column))
        .and("hold_id < ?", page.after)
        .then("ORDER BY hold_id DESC LIMIT ?")
        .bind(page.limit());
    database.records(query).await
}

/// Open holds whose time is up, of any tenant, the longest overdue first.
pub async fn due_holds(database: &Database, limit: i64) -> Result<Vec<HoldKey>, DbError> {
    let query =
        Query::new("SELECT tenant, hold_id FROM holds WHERE due_at <= NOW_MS ORDER BY due_at LIMIT ?");
    database.fetch(query.bind(limit)).await
}
