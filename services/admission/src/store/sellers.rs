//! What operators set: sellers, and the brake.

use quittance_formats::{AccountId, SellerId, Tenant};
use quittance_runtime::{
    db::{Columns, DbError, Query, Record, Table},
    page::Page,
    working_set::Keyed,
};

use super::{Store, credentials};
use crate::domain::{Registration, Seller, SellerKey};

impl Record for Seller {
    const TABLE: Table =
        Table { name: "sellers", key: &["tenant", "id"], fixed: &[], mutable: &["payee", "body"] };

    fn columns(&self) -> impl Columns {
        (&self.payee,)
    }
}

impl Store {
    pub async fn registration(&self, key: SellerKey) -> Result<Option<Registration>, DbError> {
        let Some(seller) = self.seller(key).await? else { return Ok(None) };
        let credentials = match seller.credentials_id() {
            Some(id) => self.credentials(&seller.tenant, id).await?,
            None => None,
        };
        Ok(Some(Registration { seller, credentials: credentials.unwrap_or_default() }))
    }

    /// Stores `wanted` and returns true, unless the seller's registration is no longer `expected`.
    pub async fn register(
        &self,
        wanted: &Registration,
        expected: Option<&Registration>,
    ) -> Result<bool, DbError> {
        let (key, mut transaction) = (wanted.seller.key(), self.database.begin().await?);
        let mut sellers = transaction.load::<Seller>(vec![key.clone()]).await?;
        let current = match sellers.get(&key).cloned() {
            Some(seller) => Some(Registration {
                credentials: credentials::load(&mut transaction, &seller).await?,
                seller,
            }),
            None => None,
        };
        if current.as_ref() != expected {
            return transaction.roll_back().await.map(|()| false);
        }
        if let Some(old) = expected.filter(|it| it.seller.credentials_id() != wanted.seller.credentials_id())
        {
            credentials::retire(&mut transaction, &old.seller).await?;
        }
        credentials::save(&mut transaction, wanted).await?;
        sellers.put(wanted.seller.clone());
        transaction.save(&sellers).await?;
        transaction.commit().await.map(|()| true)
    }

    /// Returns the seller that there was.
    pub async fn remove_seller(&self, key: SellerKey) -> Result<Option<Seller>, DbError> {
        let mut transaction = self.database.begin().await?;
        let removed = transaction.load::<Seller>(vec![key.clone()]).await?.get(&key).cloned();
        if let Some(seller) = &removed {
            credentials::retire(&mut transaction, seller).await?;
            transaction.delete(Seller::TABLE.by_key(), vec![key]).await?;
        }
        transaction.commit().await.map(|()| removed)
    }

    pub async fn seller(&self, key: SellerKey) -> Result<Option<Seller>, DbError> {
        self.database.get(key).await
    }

    pub async fn sellers(
        &self,
        tenant: &Tenant,
        payee: Option<&AccountId>,
        page: &Page<SellerId>,
    ) -> Result<Vec<Seller>, DbError> {
        let query = Query::new("SELECT body FROM sellers WHERE tenant = ?").bind(tenant);
        let query = query.and("payee = ?", payee).and("id > ?", page.after.as_ref());
        self.database.records(query.then("ORDER BY id LIMIT ?").bind(page.limit())).await
    }

    pub async fn set_paused(&self, tenant: &Tenant, paused: bool) -> Result<(), DbError> {
        let statement = if paused {
            "INSERT INTO brakes VALUES (?) ON CONFLICT DO NOTHING"
        } else {
            "DELETE FROM brakes WHERE tenant = ?"
        };
        self.database.execute(Query::new(statement).bind(tenant)).await
    }

    pub async fn is_paused(&self, tenant: &Tenant) -> Result<bool, DbError> {
        let query = Query::new("SELECT tenant FROM brakes WHERE tenant = ?").bind(tenant);
        Ok(self.database.fetch_optional::<(Tenant,)>(query).await?.is_some())
    }
}
