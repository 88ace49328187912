//! Publishing problems, reading them, and revoking their implementations.

use std::collections::BTreeSet;
use std::sync::Arc;

use prost::Message;
use quittance_formats::json::Canonical;
use quittance_proto::verification::v1 as api;
use quittance_proto::verification::v1::get_problem_file_request::File;
use quittance_runtime::access::Role;
use quittance_runtime::db::DbError;
use quittance_runtime::now;
use quittance_runtime::page::Page;
use quittance_runtime::problem::{self, required};
use tonic::Streaming;

use super::checks::QUICK_SCHEMA_BYTES;
use super::upload::{self, Upload};
use super::{Call, convert};
use crate::domain::contract::{Method, Verifier};
use crate::domain::folder::{MAX_FOLDER_BYTES, MAX_FOLDER_FILES, Problem, check_path, is_slug};
use crate::domain::ids::RevisionId;
use crate::domain::problem::{PROTECTED, Revision};
use crate::domain::publication::{Publication, plan};
use crate::domain::schema::MAX_SCHEMA_BYTES;
use crate::domain::standard::{digest_id, digest_problem, is_schema_id, schema_problem};
use crate::error::{Error, Result};

/// How often a publication starts again because another one got in first.
const ATTEMPTS: usize = 5;
/// The error travels in a header, which has little room.
const MOST_OBJECTIONS: usize = 12;

impl Call<'_> {
    pub(super) async fn publish_problem(
        &self,
        mut stream: Streaming<api::PublishProblemRequest>,
    ) -> Result<api::PublishProblemResponse> {
        let mut upload = Upload::new(&self.service.upload_bytes, MAX_FOLDER_FILES, MAX_FOLDER_BYTES)?;
        let mut public = false;
        while let Some(message) = upload::next(&mut stream).await? {
            public |= message.public;
            for chunk in message.files {
                check_path(&chunk.path).map_err(Error::BadFolder)?;
                upload.append(chunk.path, &chunk.content)?;
            }
        }
        let (files, _held) = upload.finish();
        let mut problem =
            self.service.pool.run(move || Problem::read(&files)).await?.map_err(Error::BadFolder)?;
        problem.edition.public |= public;

        let mut attempts = 1;
        let revision = loop {
            match self.publish(&problem).await {
                Err(Error::Database(DbError::Conflict(_))) if attempts < ATTEMPTS => attempts += 1,
                published => break published?,
            }
        };
        let (revision, implementations) = self.describe(&revision).await?;
        Ok(api::PublishProblemResponse { revision: Some(revision), implementations })
    }

    async fn publish(&self, problem: &Problem) -> Result<Revision> {
        let (tenant, catalog) = (self.viewer.tenant(), &self.service.store.catalog);
        let history = catalog.history(tenant, problem).await?;
        if history
            .newest
            .as_ref()
            .is_some_and(|newest| !self.viewer.is(&newest.author) && !self.viewer.is_operator())
        {
            return Err(Error::Forbidden("the author who first published this slug, or an operator,"));
        }
        let publication = plan(problem, &history, self.caller.user(), now(), RevisionId::generate)
            .map_err(Error::BadFolder)?;
        self.conform(problem, &publication).await?;
        catalog.publish(tenant, &publication, &problem.blobs).await?;
        Ok(publication.revision)
    }

    async fn conform(&self, problem: &Problem, publication: &Publication) -> Result<()> {
        // Cases that have left the folder still bind.
        let absent: BTreeSet<_> =
            publication.hashes().filter(|hash| !problem.blobs.contains_key(hash)).collect();
        let mut blobs = self.service.store.catalog.blobs(self.viewer.tenant(), absent).await?;
        blobs.extend(problem.blobs.clone());

        // Each case is a job of its own, so that runs get their turns in between.
        let (pool, blobs, mut objections) = (&self.service.pool, Arc::new(blobs), Vec::new());
        for (_, candidate) in &publication.additions {
            let (compiler, tenant) = (self.service.compiler.clone(), self.viewer.tenant().clone());
            let trial = Arc::new((candidate.clone(), blobs.clone()));
            let shared = trial.clone();
            let judge = pool.run(move || compiler.admit(tenant.as_str(), &shared.0, &shared.1)).await?;
            let judge = judge.map_err(|refusal| Error::Nonconforming(vec![refusal]))?;
            for case in candidate.cases.clone() {
                let (judge, trial) = (judge.clone(), trial.clone());
                objections.extend(pool.run(move || judge.objection(&trial.0, &case, &trial.1)).await?);
            }
        }
        if objections.len() > MOST_OBJECTIONS {
            let more = objections.split_off(MOST_OBJECTIONS).len();
            objections.push(format!("and {more} more; `quittance problem check` names them all"));
        }
        if objections.is_empty() { Ok(()) } else { Err(Error::Nonconforming(objections)) }
    }

    pub(super) async fn publish_schema(
        &self,
        request: api::PublishSchemaRequest,
    ) -> Result<api::PublishSchemaResponse> {
        let (tenant, service) = (self.viewer.tenant(), self.service);
        if request.schema.len() > MAX_SCHEMA_BYTES {
            return Err(Error::TooLarge {
                what: "`schema`".into(),
                limit: format!("{} KiB", MAX_SCHEMA_BYTES >> 10),
            });
        }
        let refuse = |rule: String| problem::Problem::invalid("schema", format_args!("{rule:.500}"));
        let schema =
            Canonical::parse(&request.schema).map_err(|error| refuse(format!("is not JSON: {error}")))?;
        let (revision, implementation) = schema_problem(tenant, &schema, now());
        if service.store.catalog.revision(tenant, revision.id).await?.is_none() {
            let pool = if schema.size() <= QUICK_SCHEMA_BYTES { &service.quick_pool } else { &service.pool };
            let (compiler, scope) = (service.compiler.clone(), tenant.clone());
            let compiled =
                pool.run(move || compiler.schema(scope.as_str(), &schema.as_text()).map(drop)).await?;
            compiled.map_err(|cause| refuse(format!("cannot be used: {cause}")))?;
            match service.store.catalog.publish_standard(tenant, &revision, &implementation).await {
                // Someone else has just published the same.
                Err(DbError::Conflict(_)) => {}
                published => published?,
            }
        }
        Ok(api::PublishSchemaResponse { problem_revision_id: revision.id.to_string() })
    }

    pub(super) async fn get_problem_revision(
        &self,
        request: api::GetProblemRevisionRequest,
    ) -> Result<api::GetProblemRevisionResponse> {
        let id = required("problem_revision_id", &request.problem_revision_id)?;
        if id == digest_id(self.viewer.tenant()) {
            let (revision, implementation) = digest_problem(self.viewer.tenant());
            let implementations = convert::implementations(&revision, &[implementation], usize::MAX);
            return Ok(api::GetProblemRevisionResponse {
                revision: Some(convert::revision(&revision, None)),
                implementations,
            });
        }
        let (revision, implementations) =
            self.describe(&*self.service.revision(&self.viewer, id).await?).await?;
        Ok(api::GetProblemRevisionResponse { revision: Some(revision), implementations })
    }

    async fn describe(
        &self,
        revision: &Revision,
    ) -> Result<(api::ProblemRevision, Vec<api::Implementation>)> {
        let implementations =
            self.service.store.catalog.implementations(self.viewer.tenant(), revision.contract.id).await?;
        let implementations =
            convert::implementations(revision, &implementations, self.first_sealed_stage(revision).await?);
        Ok((convert::revision(revision, self.viewer.seal_on_materials(revision)), implementations))
    }

    /// Revisions share their contract's modules and cases, so an open revision must not give away a sealed one's.
    async fn first_sealed_stage(&self, revision: &Revision) -> Result<usize> {
        let sealed = self.service.store.catalog.sealed(self.viewer.tenant(), revision.contract.id).await?;
        let seals = sealed.iter().filter_map(|sibling| self.viewer.seal_on_materials(sibling));
        Ok(seals.map(|seal| seal.first_stage()).min().unwrap_or(usize::MAX))
    }

    pub(super) async fn list_problem_revisions(
        &self,
        request: api::ListProblemRevisionsRequest,
    ) -> Result<api::ListProblemRevisionsResponse> {
        let slug = Some(request.slug.as_str()).filter(|slug| !slug.is_empty());
        if slug.is_some_and(|slug| !is_slug(slug)) {
            return Err(problem::Problem::invalid(
                "slug",
                "must be 1 to 80 lowercase letters, digits or any of `-_.`",
            )
            .into());
        }
        let page = Page::read(request.page_size, &request.page_token, slug)?;
        let stored =
            self.service.store.catalog.list(self.viewer.tenant(), slug, page.after, page.limit()).await?;
        let mut rows: Vec<_> = stored
            .iter()
            .map(|each| (each.id, convert::revision(each, self.viewer.seal_on_materials(each))))
            .collect();
        let next_page_token =
            page.fitting(&rows, |(_, row)| row.encoded_len()).finish(&mut rows, |(id, _)| *id);
        Ok(api::ListProblemRevisionsResponse {
            revisions: rows.into_iter().map(|(_, row)| row).collect(),
            next_page_token,
        })
    }

    pub(super) async fn get_problem_file(
        &self,
        request: api::GetProblemFileRequest,
    ) -> Result<api::GetProblemFileResponse> {
        let (tenant, catalog) = (self.viewer.tenant(), &self.service.store.catalog);
        let revision = self
            .service
            .revision(&self.viewer, required("problem_revision_id", &request.problem_revision_id)?)
            .await?;
        let seal = self.viewer.seal_on_materials(&revision);
        let hash = match request.file.ok_or_else(|| problem::Problem::missing("path"))? {
            File::Path(path) if seal.is_some() && path.starts_with(PROTECTED) => return Err(Error::Sealed),
            File::Path(path) => {
                check_path(&path).map_err(Error::BadFolder)?;
                revision.edition.files.get(&path).ok_or_else(|| Error::not_found("file", path))?.content_hash
            }
            File::ImplementationId(id) => {
                let (id, terms) = (required("implementation_id", &id)?, &revision.contract.terms);
                let found = catalog
                    .implementation(tenant, id)
                    .await?
                    .filter(|found| found.contract_id == revision.contract.id);
                let found =
                    found.and_then(|found| Some((terms.position(&found.stage_key)?, found.content_hash)));
                let is_module = |(stage, _): &(usize, _)| {
                    matches!(terms.stages[*stage].method, Method::Sandbox(Verifier::Module(_)))
                };
                let (stage, hash) =
                    found.filter(is_module).ok_or_else(|| Error::not_found("module of", id))?;
                if stage >= self.first_sealed_stage(&revision).await? {
                    return Err(Error::Sealed);
                }
                hash
            }
        };
        Ok(api::GetProblemFileResponse { content: catalog.blob(tenant, hash).await? })
    }

    pub(super) async fn revoke_implementation(
        &self,
        request: api::RevokeImplementationRequest,
    ) -> Result<api::RevokeImplementationResponse> {
        let (tenant, store) = (self.viewer.tenant(), &self.service.store);
        let id = required("implementation_id", &request.implementation_id)?;
        if is_schema_id(id) || id == digest_id(tenant) {
            let rule = "is part of this program and cannot be revoked, though each of its runs can";
            return Err(problem::Problem::invalid("implementation_id", rule).into());
        }
        let revocation = self.revocation(request.reason_md)?;
        let implementation = store
            .catalog
            .implementation(tenant, id)
            .await?
            .ok_or_else(|| Error::not_found("implementation", id))?;
        self.require_author_or_operator(
            store.catalog.pinning(tenant, implementation.contract_id).await?.as_ref(),
        )?;
        let (revocation, count) = store.revoke_implementation(tenant, id, revocation).await?;
        Ok(api::RevokeImplementationResponse {
            revocation: Some(convert::revocation(&revocation)),
            revoked_runs: count.unsigned_abs(),
        })
    }

    pub(super) fn is_author_of(&self, revision: &Revision) -> bool {
        self.caller.has(Role::Author) && self.viewer.is(&revision.author)
    }

    /// A digest check has no revision, and so no author.
    pub(super) fn require_author_or_operator(&self, revision: Option<&Revision>) -> Result<()> {
        let may =
            self.caller.has(Role::Operator) || revision.is_some_and(|revision| self.is_author_of(revision));
        if may { Ok(()) } else { Err(Error::Forbidden("the problem's author or an operator")) }
    }
}
