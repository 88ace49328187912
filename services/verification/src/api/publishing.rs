//! Publishing problem folders and bare schemas.

use std::collections::BTreeSet;
use std::sync::Arc;

use quittance_formats::json::Canonical;
use quittance_proto::verification::v1 as api;
use quittance_runtime::db::DbError;
use quittance_runtime::{now, problem};
use tonic::Streaming;

use super::Call;
use super::checks::QUICK_SCHEMA_BYTES;
use super::upload::{self, Upload};
use crate::domain::folder::{MAX_FOLDER_BYTES, MAX_FOLDER_FILES, Problem, check_path};
use crate::domain::ids::RevisionId;
use crate::domain::problem::Revision;
use crate::domain::publication::{Publication, plan};
use crate::domain::schema::MAX_SCHEMA_BYTES;
use crate::domain::standard::schema_problem;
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
        Error::check_size("`schema`", request.schema.len(), MAX_SCHEMA_BYTES)?;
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
}
