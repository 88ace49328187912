//! What authors have published. Revisions and files never change, so they are cached.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use moka::future::Cache;
use quittance_formats::{Digest, Tenant};
use quittance_runtime::db::{Body, Columns, Database, DbError, Query, Table, Transaction};

use crate::domain::execution::Files;
use crate::domain::folder::Problem;
use crate::domain::ids::{ContractId, ImplementationId, RevisionId};
use crate::domain::problem::{Implementation, Revision};
use crate::domain::publication::{History, Publication};
use crate::judge::{Blobs, fill};

const CACHED_REVISIONS: u64 = 1024;
const CACHED_FILE_BYTES: u64 = 512 << 20;
/// A large folder's files go in several commits, so that paid calls get their turns in between.
const BYTES_PER_COMMIT: usize = 4 << 20;

const REVISIONS: Table = Table {
    name: "revisions",
    key: &["tenant", "id"],
    fixed: &[
        "slug",
        "number",
        "contract_id",
        "contract_version",
        "terms_hash",
        "edition_hash",
        "is_sealed",
        "body",
    ],
    mutable: &[],
};
const IMPLEMENTATIONS: Table = Table {
    name: "implementations",
    key: &["tenant", "id"],
    fixed: &["contract_id", "stage_key", "version"],
    mutable: &["body"],
};

#[derive(Clone)]
pub struct Catalog {
    database: Database,
    revisions: Cache<(Tenant, RevisionId), Arc<Revision>>,
    /// By revision, and whether the protected files are among them.
    inputs: Cache<(Tenant, RevisionId, bool), Arc<Files>>,
}

impl Catalog {
    pub(super) fn new(database: Database) -> Self {
        let weight = |_: &_, files: &Arc<Files>| {
            u32::try_from(files.values().map(|file| file.len() + 256).sum::<usize>() + 256)
                .unwrap_or(u32::MAX)
        };
        let inputs = Cache::builder().max_capacity(CACHED_FILE_BYTES).weigher(weight).build();
        Self { database, revisions: Cache::new(CACHED_REVISIONS), inputs }
    }

    pub async fn revision(&self, tenant: &Tenant, id: RevisionId) -> Result<Option<Arc<Revision>>, DbError> {
        let key = (tenant.clone(), id);
        if let Some(revision) = self.revisions.get(&key).await {
            return Ok(Some(revision));
        }
        let Some(revision) = self.one(revisions_of(tenant).and("id = ?", Some(id))).await? else {
            return Ok(None);
        };
        Ok(Some(self.revisions.get_with(key, async { Arc::new(revision) }).await))
    }

    /// Up to `limit` revisions with ids below `before`, newest first.
    pub async fn list(
        &self,
        tenant: &Tenant,
        slug: Option<&str>,
        before: Option<RevisionId>,
        limit: i64,
    ) -> Result<Vec<Revision>, DbError> {
        let query = revisions_of(tenant)
            .then("AND slug NOT LIKE 'schema:%'")
            .and("slug = ?", slug)
            .and("id < ?", before);
        self.database.records(query.then("ORDER BY id DESC LIMIT ?").bind(limit)).await
    }

    /// Any revision that pins `contract`. They all have the same author.
    pub async fn pinning(&self, tenant: &Tenant, contract: ContractId) -> Result<Option<Revision>, DbError> {
        self.one(revisions_of(tenant).and("contract_id = ?", Some(contract))).await
    }

    /// The revisions that pin `contract` and have a sealing policy.
    pub async fn sealed(&self, tenant: &Tenant, contract: ContractId) -> Result<Vec<Revision>, DbError> {
        self.database
            .records(revisions_of(tenant).and("is_sealed = 1 AND contract_id = ?", Some(contract)))
            .await
    }

    pub async fn implementations(
        &self,
        tenant: &Tenant,
        contract: ContractId,
    ) -> Result<Vec<Implementation>, DbError> {
        let query = Query::new("SELECT body FROM implementations WHERE tenant = ? AND contract_id = ?");
        self.database.records(query.bind(tenant).bind(contract).then("ORDER BY stage_key, version")).await
    }

    pub async fn implementation(
        &self,
        tenant: &Tenant,
        id: ImplementationId,
    ) -> Result<Option<Implementation>, DbError> {
        let query = Query::new("SELECT body FROM implementations WHERE tenant = ? AND id = ?");
        Ok(self.database.records(query.bind(tenant).bind(id)).await?.pop())
    }

    /// The revision's files that `stage` finds under `/input`.
    pub async fn input_files(
        &self,
        tenant: &Tenant,
        revision: &Revision,
        stage: usize,
    ) -> Result<Arc<Files>, DbError> {
        let load = async {
            let hashes: Vec<_> =
                revision.edition.files_for(stage).map(|(_, blob)| blob.content_hash).collect();
            let blobs = self.blobs(tenant, hashes).await?;
            Ok(Arc::new(fill(revision.edition.files_for(stage), &blobs)))
        };
        let key = (tenant.clone(), revision.id, revision.edition.protects(stage));
        self.inputs.try_get_with(key, load).await.map_err(Arc::unwrap_or_clone)
    }

    /// Fails on a blob that is missing, or whose bytes no longer have its hash.
    pub async fn blob(&self, tenant: &Tenant, hash: Digest) -> Result<Bytes, DbError> {
        let query = Query::new("SELECT content FROM blobs WHERE tenant = ? AND content_hash = ?");
        match self.database.fetch_optional::<(Vec<u8>,)>(query.bind(tenant).bind(hash.to_string())).await? {
            Some((content,)) if Digest::of(&content) == hash => Ok(content.into()),
            _ => Err(DbError::rejected(format_args!("the file with the hash {hash} is missing or damaged"))),
        }
    }

    pub async fn blobs(
        &self,
        tenant: &Tenant,
        hashes: impl IntoIterator<Item = Digest>,
    ) -> Result<Blobs, DbError> {
        let mut blobs = Blobs::new();
        for hash in hashes {
            blobs.insert(hash, self.blob(tenant, hash).await?);
        }
        Ok(blobs)
    }

    pub async fn history(&self, tenant: &Tenant, problem: &Problem) -> Result<History, DbError> {
        // The newest is read first. Whatever is published after that makes our numbers conflict.
        let of_slug = || revisions_of(tenant).and("slug = ?", Some(&problem.slug));
        let Some(newest) = self.one(of_slug().then("ORDER BY number DESC")).await? else {
            return Ok(History::default());
        };
        let latest_contract = self.one(of_slug().then("ORDER BY contract_version DESC")).await?;
        let same_terms = of_slug().and("terms_hash = ?", Some(problem.terms.fingerprint().to_string()));
        let contract = self.one(same_terms.clone()).await?.map(|revision| revision.contract);
        let revision = self
            .one(same_terms.and("edition_hash = ?", Some(problem.edition.fingerprint().to_string())))
            .await?;
        let implementations = match &contract {
            Some(contract) => self.implementations(tenant, contract.id).await?,
            None => Vec::new(),
        };
        let contract_versions = latest_contract.map_or(0, |revision| revision.contract.version);
        Ok(History { newest: Some(newest), contract_versions, contract, implementations, revision })
    }

    /// Fails with a conflict if someone has published since `publication` was planned.
    pub async fn publish(
        &self,
        tenant: &Tenant,
        publication: &Publication,
        blobs: &Blobs,
    ) -> Result<(), DbError> {
        // Nothing leads to a file until the last commit, so the others publish nothing.
        let needed: BTreeMap<_, _> =
            publication.hashes().filter_map(|hash| Some((hash, blobs.get(&hash)?))).collect();
        let (mut transaction, mut written) = (self.database.begin().await?, 0);
        for (hash, content) in needed {
            insert_blob(&mut transaction, tenant, hash, content).await?;
            written += content.len();
            if written >= BYTES_PER_COMMIT {
                transaction.commit().await?;
                (transaction, written) = (self.database.begin().await?, 0);
            }
        }
        if publication.revision_is_new {
            insert_revision(&mut transaction, tenant, &publication.revision).await?;
        }
        let rows = publication.additions.iter().map(|(new, _)| implementation_row(tenant, new)).collect();
        transaction.insert(&IMPLEMENTATIONS, rows).await?;
        transaction.commit().await
    }

    /// Publishes a problem that has no files. Fails with a conflict if it exists.
    pub async fn publish_standard(
        &self,
        tenant: &Tenant,
        revision: &Revision,
        implementation: &Implementation,
    ) -> Result<(), DbError> {
        let mut transaction = self.database.begin().await?;
        insert_revision(&mut transaction, tenant, revision).await?;
        transaction.insert(&IMPLEMENTATIONS, vec![implementation_row(tenant, implementation)]).await?;
        transaction.commit().await
    }

    async fn one(&self, query: Query) -> Result<Option<Revision>, DbError> {
        Ok(self.database.records(query.then("LIMIT 1")).await?.pop())
    }
}

fn revisions_of(tenant: &Tenant) -> Query {
    Query::new("SELECT body FROM revisions WHERE tenant = ?").bind(tenant)
}

async fn insert_revision(
    transaction: &mut Transaction,
    tenant: &Tenant,
    revision: &Revision,
) -> Result<(), DbError> {
    let Revision { id, slug, number, contract, edition, .. } = revision;
    let (number, version) = (i64::from(*number), i64::from(contract.version));
    let (terms, is_sealed) = (contract.terms.fingerprint(), edition.sealing.is_some());
    let row = (
        tenant,
        id,
        slug,
        number,
        contract.id,
        version,
        terms,
        edition.fingerprint(),
        is_sealed,
        Body(revision),
    );
    transaction.insert(&REVISIONS, vec![row]).await
}

fn implementation_row<'a>(tenant: &'a Tenant, new: &'a Implementation) -> impl Columns + Send + 'a {
    (tenant, new.id, new.contract_id, &new.stage_key, i64::from(new.version), Body(new))
}

pub(super) async fn insert_blob(
    transaction: &mut Transaction,
    tenant: &Tenant,
    hash: Digest,
    content: &[u8],
) -> Result<(), DbError> {
    let insert = Query::new(
        "INSERT INTO blobs (tenant, content_hash, content) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
    );
    transaction.execute(insert.bind(tenant).bind(hash.to_string()).bind(content)).await
}
