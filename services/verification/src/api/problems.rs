//! Reading problems, and revoking their implementations.

use prost::Message;
use quittance_proto::verification::v1 as api;
use quittance_proto::verification::v1::get_problem_file_request::File;
use quittance_runtime::access::Role;
use quittance_runtime::page::Page;
use quittance_runtime::problem::{Problem, required};

use super::{Call, convert};
use crate::domain::contract::{Method, Verifier};
use crate::domain::folder::{SLUG_RULE, check_path, is_slug};
use crate::domain::problem::{PROTECTED, Revision};
use crate::domain::standard::{digest_id, digest_problem, is_schema_id};
use crate::error::{Error, Result};

impl Call<'_> {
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

    pub(super) async fn describe(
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
            return Err(Problem::invalid("slug", SLUG_RULE).into());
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
        let hash = match request.file.ok_or_else(|| Problem::missing("path"))? {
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
            return Err(Problem::invalid("implementation_id", rule).into());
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
