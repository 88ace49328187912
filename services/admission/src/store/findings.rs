//! Listings, and the purchases made from them.

use quittance_formats::{Digest, SellerId, Tenant};
use quittance_runtime::{
    db::{Body, Columns, DbError, Query, Record, Table},
    page::Page,
    working_set::Keyed,
};

use super::Store;
use crate::domain::{DigestKey, Purchase, SignedListing};

impl Record for SignedListing {
    const TABLE: Table =
        Table { name: "listings", key: &["tenant", "id"], fixed: &["seller"], mutable: &["body"] };

    fn columns(&self) -> impl Columns {
        (&self.listing.seller,)
    }
}

impl Record for Purchase {
    const TABLE: Table = Table { name: "purchases", key: &["tenant", "id"], fixed: &[], mutable: &["body"] };
}

impl Store {
    /// A listing's id is its hash, so publishing it again can change only the key that vouches for it.
    pub async fn publish(&self, listing: SignedListing) -> Result<(), DbError> {
        let (tenant, id) = listing.key();
        let row = (tenant, id, listing.listing.seller.clone(), Body(listing));
        let mut transaction = self.database.begin().await?;
        transaction.upsert(&SignedListing::TABLE, vec![row]).await?;
        transaction.commit().await
    }

    pub async fn listing(&self, key: DigestKey) -> Result<Option<SignedListing>, DbError> {
        self.database.get(key).await
    }

    pub async fn listings(
        &self,
        tenant: &Tenant,
        seller: Option<&SellerId>,
        page: &Page<Digest>,
    ) -> Result<Vec<SignedListing>, DbError> {
        let query = Query::new("SELECT body FROM listings WHERE tenant = ?").bind(tenant);
        let query = query.and("seller = ?", seller).and("id > ?", page.after);
        self.database.records(query.then("ORDER BY id LIMIT ?").bind(page.limit())).await
    }

    pub async fn purchase(&self, key: DigestKey) -> Result<Option<Purchase>, DbError> {
        self.database.get(key).await
    }
}
