//! Sellers' credentials. They outlive their registration for as long as an open call may need them.

use std::time::Duration;

use quittance_formats::{OperationId, SellerId, Tenant, Timestamp};
use quittance_runtime::db::{Body, DbError, Query, Table, Transaction};

use super::Store;
use crate::domain::{Credentials, CredentialsId, Registration, Seller};

const CREDENTIALS: Table =
    Table { name: "credentials", key: &["tenant", "id"], fixed: &["seller"], mutable: &["body"] };

/// Covers a call that was being admitted as its credentials were retired, and the difference between clocks.
const GRACE: Duration = Duration::from_mins(1);

impl Store {
    pub async fn credentials(
        &self,
        tenant: &Tenant,
        id: CredentialsId,
    ) -> Result<Option<Credentials>, DbError> {
        Ok(self.database.records(select(tenant, id)).await?.pop())
    }

    /// Deletes the credentials that no seller and no open call refers to any more.
    pub async fn delete_retired_credentials(&self) -> Result<(), DbError> {
        let query = Query::new("SELECT tenant, id, seller, retired_at FROM credentials WHERE retired_at < ?");
        let retired: Vec<(Tenant, CredentialsId, SellerId, Timestamp)> =
            self.database.fetch(query.bind(quittance_runtime::now() - GRACE)).await?;
        for (tenant, id, seller, retired_at) in retired {
            // The names are joined so that this reads the open operations, and not the seller's whole history.
            let query = Query::new(
                "SELECT id FROM operations WHERE due_at IS NOT NULL AND tenant || ' ' || seller = ? AND id < ? LIMIT 1",
            );
            let query =
                query.bind(format!("{tenant} {seller}")).bind(OperationId::first_at(retired_at + GRACE));
            if self.database.fetch_optional::<(OperationId,)>(query).await?.is_none() {
                let mut transaction = self.database.begin().await?;
                transaction.delete(CREDENTIALS.by_key(), vec![(tenant, id)]).await?;
                transaction.commit().await?;
            }
        }
        Ok(())
    }
}

fn select(tenant: &Tenant, id: CredentialsId) -> Query {
    Query::new("SELECT body FROM credentials WHERE tenant = ? AND id = ?").bind(tenant).bind(id)
}

/// The credentials of a seller whose row is locked.
pub(super) async fn load(transaction: &mut Transaction, seller: &Seller) -> Result<Credentials, DbError> {
    let Some(id) = seller.credentials_id() else { return Ok(Credentials::default()) };
    let mut rows: Vec<(Body<Credentials>,)> = transaction.fetch(select(&seller.tenant, id)).await?;
    Ok(rows.pop().map_or_default(|(Body(credentials),)| credentials))
}

pub(super) async fn save(transaction: &mut Transaction, registration: &Registration) -> Result<(), DbError> {
    let Registration { seller, credentials } = registration;
    let row = seller.credentials_id().map(|id| (&seller.tenant, id, &seller.id, Body(credentials)));
    transaction.upsert(&CREDENTIALS, Vec::from_iter(row)).await
}

pub(super) async fn retire(transaction: &mut Transaction, seller: &Seller) -> Result<(), DbError> {
    let Some(id) = seller.credentials_id() else { return Ok(()) };
    let query = Query::new("UPDATE credentials SET retired_at = NOW_MS WHERE tenant = ? AND id = ?");
    transaction.execute(query.bind(&seller.tenant).bind(id)).await
}
