//! What operators set: sellers, and the brake.

use quittance_formats::{AccountId, SellerId, Tenant};
use quittance_runtime::{
    db::{Columns, DbError, Query, Record, Table},
    page::Page,
    working_set::Keyed,
};

use super::Store;
use crate::domain::{Seller, SellerKey};

impl Record for Seller {
    const TABLE: Table =
        Table { name: "sellers", key: &["tenant", "id"], fixed: &[], mutable: &["payee", "body"] };

    fn columns(&self) -> impl Columns {
        (&self.payee,)
    }
}

impl Store {
    /// Returns the seller that is registered afterwards: an existing one stays unless it is to be replaced.
    pub async fn register(&self, seller: Seller, replace: bool) -> Result<Seller, DbError> {
        let mut transaction = self.database.begin().await?;
        let mut sellers = transaction.load::<Seller>(vec![seller.key()]).await?;
        let registered = sellers.get(&seller.key()).filter(|_| !replace).cloned().unwrap_or(seller);
        sellers.put(registered.clone());
        transaction.save(&sellers).await?;
        transaction.commit().await.map(|()| registered)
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
        let mut transaction = self.database.begin().await?;
        transaction.execute(Query::new(statement).bind(tenant)).await?;
        transaction.commit().await
    }

    pub async fn is_paused(&self, tenant: &Tenant) -> Result<bool, DbError> {
        let query = Query::new("SELECT tenant FROM brakes WHERE tenant = ?").bind(tenant);
        Ok(self.database.fetch_optional::<(Tenant,)>(query).await?.is_some())
    }
}
