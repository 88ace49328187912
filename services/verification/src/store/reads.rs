//! Reading runs, of deliveries and of submissions alike.

use quittance_formats::{RunId, Tenant, Timestamp, UserId};
use quittance_runtime::db::{Body, DbError, Query};

use super::Store;
use super::rows::{containing, record, select_records, sortable};
use crate::domain::Outcome;
use crate::domain::delivery::Delivery;
use crate::domain::ids::{ImplementationId, Key, RevisionId, SubmissionId};
use crate::domain::run::{Record, Revocation, Status};
use crate::domain::standard::{digest_id, is_schema_id};

type DeliveryRow = (RunId, Body<Delivery>, Option<Body<Revocation>>);

const DELIVERIES: &str = "SELECT id, body, revocation FROM deliveries";
/// Leaves its parenthesis open.
const UNLESS_UNPAID: &str = "AND (buyers IS NULL \
    OR EXISTS (SELECT 1 FROM paid WHERE paid.tenant = runs.tenant AND paid.submission_id = runs.submission_id)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Source {
    Delivery,
    Submission,
}

#[derive(Default, serde::Serialize)]
pub struct Filter {
    pub source: Option<Source>,
    pub result: Option<Outcome>,
    pub status: Option<Status>,
    pub revision: Option<RevisionId>,
    pub submission: Option<SubmissionId>,
    pub implementation: Option<ImplementationId>,
    pub min_score: Option<f64>,
    pub max_score: Option<f64>,
    pub revoked: Option<bool>,
    pub awaiting: Option<UserId>,
}

/// What a reader may see, in the terms that SQL needs.
pub struct Sight {
    pub tenant: Tenant,
    pub user: Option<UserId>,
    pub deliveries: Deliveries,
    pub submissions: bool,
    /// Only results that are released by this time. Absent for an operator.
    pub released_by: Option<Timestamp>,
}

pub enum Deliveries {
    All,
    Of(UserId),
    None,
}

impl Store {
    pub async fn find_run(&self, sight: &Sight, id: RunId) -> Result<Option<Record>, DbError> {
        let any = Filter::default();
        if let Some(query) = any.on_runs(select_records(), sight)
            && let Some(row) = self.database.fetch_optional(query.and("id = ?", Some(id))).await?
        {
            return record(row).map(Some);
        }
        let Some(query) = any.on_deliveries(DELIVERIES, sight) else { return Ok(None) };
        let row = self.database.fetch_optional(query.and("id = ?", Some(id))).await?;
        Ok(row.map(|row| delivery_record(&sight.tenant, row)))
    }

    /// The tenant of a run on a public problem.
    pub async fn publisher_of(&self, id: RunId) -> Result<Option<Tenant>, DbError> {
        let query = Query::new("SELECT tenant FROM runs WHERE is_public = 1 AND id = ?").bind(id);
        Ok(self.database.fetch_optional(query).await?.map(|(tenant,)| tenant))
    }

    pub async fn runs_of(&self, tenant: &Tenant, submission: SubmissionId) -> Result<Vec<Record>, DbError> {
        let query =
            select_records().then("WHERE tenant = ? AND submission_id = ?").bind(tenant).bind(submission);
        let mut records =
            self.database.fetch(query).await?.into_iter().map(record).collect::<Result<Vec<_>, _>>()?;
        records.sort_by_key(|record| record.run.seniority());
        Ok(records)
    }

    /// Up to `limit` runs with ids below `before`, newest first.
    pub async fn list_runs(
        &self,
        sight: &Sight,
        filter: &Filter,
        before: Option<RunId>,
        limit: i64,
    ) -> Result<Vec<Record>, DbError> {
        let page =
            |query: Query| query.and("id < ?", before).then("ORDER BY id DESC LIMIT ?").bind(limit).scan();
        let mut records = Vec::new();
        if let Some(query) = filter.on_deliveries(DELIVERIES, sight) {
            let rows = self.database.fetch(page(query)).await?;
            records.extend(rows.into_iter().map(|row| delivery_record(&sight.tenant, row)));
        }
        if let Some(query) = filter.on_runs(select_records(), sight) {
            for row in self.database.fetch(page(query)).await? {
                records.push(record(row)?);
            }
        }
        records.sort_by_key(|record| std::cmp::Reverse(record.run.id));
        Ok(records)
    }

    pub async fn count_runs(&self, sight: &Sight, filter: &Filter) -> Result<i64, DbError> {
        let deliveries = filter.on_deliveries("SELECT COUNT(*) FROM deliveries", sight);
        let mut total = 0;
        for query in deliveries.into_iter().chain(filter.on_runs("SELECT COUNT(*) FROM runs", sight)) {
            total += self.database.fetch_optional(query.scan()).await?.map_or(0, |(count,): (i64,)| count);
        }
        Ok(total)
    }

    /// Absent if the stage printed nothing, or its log was redacted.
    pub async fn log(&self, tenant: &Tenant, run: RunId, stage: &Key) -> Result<Option<Vec<u8>>, DbError> {
        let query = Query::new("SELECT content FROM logs WHERE tenant = ? AND run_id = ? AND stage_key = ?");
        let row = self.database.fetch_optional(query.bind(tenant).bind(run).bind(stage)).await?;
        Ok(row.map(|(content,)| content))
    }
}

impl Filter {
    /// `None` if no delivery could match.
    fn on_deliveries(&self, select: impl Into<Query>, sight: &Sight) -> Option<Query> {
        let possible = self.source != Some(Source::Submission)
            && self.result.is_none_or(Outcome::is_decisive)
            && self.status.is_none_or(|status| status == Status::Finished)
            && (self.min_score, self.max_score, &self.awaiting) == (None, None, &None);
        let mut query =
            self.shared(select, sight).and("id = ?", self.submission.map(|id| -> RunId { id.derive() }));
        for id in self.revision.into_iter().chain(self.implementation.map(|id| id.derive())) {
            query = match id {
                _ if id == digest_id(&sight.tenant) => query.then("AND schema_id IS NULL"),
                _ if is_schema_id(id) => query.and("schema_id = ?", Some(id)),
                _ => return None,
            };
        }
        let query = query.and("verified = ?", self.result.map(|result| result == Outcome::Verified));
        match &sight.deliveries {
            Deliveries::All if possible => Some(query),
            Deliveries::Of(user) if possible => Some(query.and("requested_by = ?", Some(user))),
            _ => None,
        }
    }

    fn on_runs(&self, select: impl Into<Query>, sight: &Sight) -> Option<Query> {
        let asks_for_scores = self.min_score.is_some() || self.max_score.is_some();
        let asks_for_results = self.result.is_some() || asks_for_scores;
        let query = self
            .shared(select, sight)
            .and("sealed_until <= ?", sight.released_by.filter(|_| asks_for_results))
            .and("result = ?", self.result)
            .and("score >= ?", self.min_score.map(sortable))
            .and("score <= ?", self.max_score.map(sortable))
            .and("status = ?", self.status.map(|status| status as i64))
            .and("revision_id = ?", self.revision)
            .and("submission_id = ?", self.submission)
            .and("implementations LIKE ?", self.implementation.map(containing))
            .and("awaiting IS NOT NULL AND awaiting LIKE ?", self.awaiting.as_ref().map(containing));
        let query = match (asks_for_scores, sight.released_by, &sight.user) {
            (false, ..) => query,
            (true, None, Some(operator)) => {
                query.then(UNLESS_UNPAID).then("OR buyers NOT LIKE ?)").bind(containing(operator))
            }
            (true, ..) => query.then(UNLESS_UNPAID).then(")"),
        };
        let submissions = sight.submissions && self.source != Some(Source::Delivery);
        let deliveries = (self.source != Some(Source::Submission)).then_some(&sight.deliveries);
        Some(match (submissions, deliveries) {
            (true, Some(Deliveries::All)) => query,
            (false, Some(Deliveries::All)) => query.then("AND parties IS NOT NULL"),
            (true, Some(Deliveries::Of(user))) => {
                query.and("(parties IS NULL OR parties LIKE ?)", Some(containing(user)))
            }
            (false, Some(Deliveries::Of(user))) => query.and("parties LIKE ?", Some(containing(user))),
            (true, _) => query.then("AND parties IS NULL"),
            (false, _) => return None,
        })
    }

    fn shared(&self, select: impl Into<Query>, sight: &Sight) -> Query {
        select.into().then("WHERE tenant = ?").bind(&sight.tenant).then(match self.revoked {
            Some(true) => "AND revocation IS NOT NULL",
            Some(false) => "AND revocation IS NULL",
            None => "",
        })
    }
}

fn delivery_record(tenant: &Tenant, (id, Body(delivery), revocation): DeliveryRow) -> Record {
    Record { revocation: revocation.map(|body| body.0), ..delivery.to_run(tenant, id).into() }
}
