//! Queries over operations.

use std::time::Duration;

use quittance_formats::{AccountId, OperationId, Reference, RequestId, SellerId, State, Tenant, Timestamp};
use quittance_runtime::{
    db::{DbError, Query},
    page::Page,
};
use serde::Serialize;

use super::{
    Change, Store,
    reader::{COLUMNS, Listed, Row, Stored},
    writer::{BY_REQUEST, OPERATIONS, by_request},
};
use crate::domain::{Audience, Operation, OperationKey, RequestKey};

/// With its wait in the queue.
const READ_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize)]
pub struct Filter {
    pub tenant: Tenant,
    pub audience: Audience,
    pub payer: Option<AccountId>,
    pub seller: Option<SellerId>,
    pub request_id: Option<RequestId>,
    pub reference: Option<Reference>,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    pub state: Option<State>,
    pub stuck: bool,
    pub run_revoked: bool,
}

impl Filter {
    pub fn all(tenant: Tenant) -> Self {
        Self {
            tenant,
            audience: Audience::Tenant,
            payer: None,
            seller: None,
            request_id: None,
            reference: None,
            from: None,
            to: None,
            state: None,
            stuck: false,
            run_revoked: false,
        }
    }
}

impl Store {
    pub async fn operation(&self, key: &OperationKey) -> Result<Option<Stored>, DbError> {
        let read = tokio::time::timeout(READ_TIMEOUT, self.reader.submit(key.clone())).await;
        read.map_err(|_| DbError::Unavailable("a read timed out".into()))?
    }

    pub async fn has_request(&self, key: &RequestKey) -> Result<bool, DbError> {
        Ok(!self.database.look_up::<(i64,)>(BY_REQUEST, "version", vec![by_request(key)]).await?.is_empty())
    }

    /// Newest first.
    pub async fn operations(
        &self,
        filter: &Filter,
        page: &Page<OperationId>,
    ) -> Result<Vec<Listed>, DbError> {
        // Open operations are few, as are those of one request id. `|| ''` keeps the planner from
        // walking all of a tenant's operations in order, where finding those few and sorting them is quicker.
        let are_open = filter.state.is_some_and(|state| !state.is_terminal());
        let (scope, order) = match filter.state {
            _ if filter.request_id.is_some() => ("WHERE tenant || '' = ?", "ORDER BY id || '' DESC"),
            _ if filter.reference.is_some() => ("WHERE tenant = ?", "ORDER BY id DESC"),
            _ if are_open => ("WHERE due_at >= 0 AND tenant || '' = ?", "ORDER BY id || '' DESC"),
            Some(_) => ("WHERE ended_at IS NOT NULL AND tenant = ?", "ORDER BY id DESC"),
            None => ("WHERE tenant = ?", "ORDER BY id DESC"),
        };
        let select = Query::new("SELECT").then(COLUMNS).then("FROM operations");
        let query = seen_by(&filter.audience, select.then(scope).bind(&filter.tenant))
            .and("payer = ?", filter.payer.as_ref())
            .and("seller = ?", filter.seller.as_ref())
            .and("request_id = ?", filter.request_id.as_ref())
            .and("reference = ?", filter.reference.as_ref().map(Reference::as_str))
            .and("id >= ?", filter.from.map(OperationId::first_at))
            .and("state = ?", filter.state.map(|state| i64::from(state.number())))
            .and(
                "id IN (SELECT operation_id FROM revoked_runs WHERE revoked_runs.tenant = ?)",
                filter.run_revoked.then_some(&filter.tenant),
            )
            .and("id < ?", page.after.into_iter().chain(filter.to.map(OperationId::first_at)).min())
            .then(if filter.stuck { "AND stuck = 1" } else { "" });
        let rows: Vec<Row> =
            self.database.fetch(query.then(order).then("LIMIT ?").bind(page.limit()).scan()).await?;
        Ok(rows.into_iter().map(Listed::from).collect())
    }

    /// The operations that are still as one of `changes` left them, and that `audience` may see.
    pub async fn changed(
        &self,
        tenant: &Tenant,
        audience: &Audience,
        changes: &[Change],
    ) -> Result<Vec<Listed>, DbError> {
        // Each names the column that must hold the audience's name. A tenant's says nothing new.
        let (column, name) = match audience {
            Audience::Tenant => ("tenant", tenant.as_str()),
            Audience::User(user) => ("limited_user", user.as_str()),
            Audience::Seller(seller) => ("seller", seller.as_str()),
        };
        let shown = changes
            .iter()
            .filter(|it| State::from_repr(it.state).is_some_and(|state| audience.sees_in(state)));
        let keys = shown.map(|change| (tenant, change.id, i64::from(change.state), name)).collect();
        let by_change = (OPERATIONS.name, &["tenant", "id", "state", column][..]);
        Ok(self
            .database
            .look_up::<Row>(by_change, COLUMNS, keys)
            .await?
            .into_iter()
            .map(Listed::from)
            .collect())
    }

    /// How many of a tenant's operations are open, and how many of those are stuck.
    pub async fn count_open(&self, tenant: &Tenant) -> Result<(i64, i64), DbError> {
        let query = Query::new(
            "SELECT COUNT(*), COUNT(NULLIF(stuck, 0)) FROM operations WHERE due_at >= 0 AND tenant || '' = ?",
        );
        Ok(self.database.fetch_optional(query.bind(tenant)).await?.unwrap_or_default())
    }

    /// The operations whose lease or backoff has run out, the longest overdue first.
    pub async fn due(&self, limit: i64) -> Result<Vec<OperationKey>, DbError> {
        let query =
            Query::new("SELECT tenant, id FROM operations WHERE due_at <= NOW_MS ORDER BY due_at LIMIT ?");
        self.database.fetch(query.bind(limit)).await
    }

    /// The operation, unless someone has taken it over since it was found to be due.
    pub async fn still_due(&self, (tenant, id): &OperationKey) -> Result<Option<Operation>, DbError> {
        let query =
            Query::new("SELECT body FROM operations WHERE tenant = ? AND id = ? AND due_at <= NOW_MS");
        Ok(self.database.records(query.bind(tenant).bind(id)).await?.pop())
    }

    /// Marks an operation that cannot be driven as stuck, and moves it out of the others' way.
    pub async fn set_aside(&self, (tenant, id): &OperationKey, delay: Duration) -> Result<(), DbError> {
        let query = "UPDATE operations SET stuck = 1, due_at = NOW_MS + ? WHERE tenant = ? AND id = ? AND due_at IS NOT NULL";
        self.database.execute(Query::new(query).bind(delay).bind(tenant).bind(id)).await
    }

    /// Makes open operations due, but for those that wait for a delivery, which may be very many.
    /// Right only when no other process can be driving them.
    pub(super) async fn void_leases(&self) -> Result<(), DbError> {
        let query = "UPDATE operations SET due_at = NOW_MS WHERE due_at > NOW_MS AND awaits_delivery = 0";
        self.database.execute(query.into()).await
    }
}

/// Narrows a query to what `audience` may read.
fn seen_by(audience: &Audience, query: Query) -> Query {
    match audience {
        Audience::Tenant => query,
        Audience::User(user) => query.and("limited_user = ?", Some(user)),
        Audience::Seller(seller) => query
            .and("seller = ?", Some(seller))
            .and_among("state", Audience::SHOWN_TO_SELLERS.map(|state| i64::from(state.number()))),
    }
}
