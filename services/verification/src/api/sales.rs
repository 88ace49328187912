//! What admission asks and reports, apart from the check of a delivery.

use quittance_formats::{OperationId, Timestamp};
use quittance_proto::convert::{duration, read_timestamp, timestamp};
use quittance_proto::verification::v1 as api;
use quittance_runtime::problem::{Problem, optional, required};

use super::{Call, convert};
use crate::domain::bounty::{Bounty, Standing};
use crate::error::Result;
use crate::service::Service;
use crate::store::{Petition, Plea};

impl Call<'_> {
    pub(super) async fn outline_problem(
        &self,
        request: api::OutlineProblemRequest,
    ) -> Result<api::OutlineProblemResponse> {
        let id = required("problem_revision_id", &request.problem_revision_id)?;
        let revision = self.service.revision(&self.viewer, id).await?;
        let terms = &revision.contract.terms;
        Ok(api::OutlineProblemResponse {
            longest_run: Some(duration(terms.longest_run())),
            takes_one_file: terms.requirements.sole_role().is_some(),
            scale: terms.scale.as_ref().map(convert::scale),
            score_release_at: revision
                .edition
                .sealing
                .and_then(|sealing| sealing.score_release_at)
                .map(timestamp),
            withholds_unpaid: terms.could_quote_the_work(),
        })
    }

    pub(super) async fn report_paid(
        &self,
        request: api::ReportPaidRequest,
    ) -> Result<api::ReportPaidResponse> {
        let operation: OperationId = required("operation_id", &request.operation_id)?;
        self.service.store.payments.submit((self.viewer.tenant().clone(), operation.derive())).await?;
        Ok(api::ReportPaidResponse {})
    }

    pub(super) async fn judge_bounty(
        &self,
        request: api::JudgeBountyRequest,
    ) -> Result<api::JudgeBountyResponse> {
        let bounty = self.bounty(request.terms)?;
        let revision = self.service.revision(&self.viewer, bounty.revision_id).await?;
        let unpayable = request.unpayable.iter().map(|entry| required("unpayable", entry));
        let unpayable = unpayable.collect::<Result<Vec<_>, _>>()?;
        let petition = Petition { fresh: bounty, plea: Plea::Judge { revision, unpayable } };
        Ok(match self.service.store.bounties.submit(petition).await? {
            Some(Standing::Won { submission, run, payee }) => {
                let winner = api::Winner {
                    submission_id: submission.to_string(),
                    run_id: run.to_string(),
                    payee: payee.to_string(),
                };
                api::JudgeBountyResponse { winner: Some(winner), unclaimed: false }
            }
            standing => {
                api::JudgeBountyResponse { winner: None, unclaimed: standing == Some(Standing::Unclaimed) }
            }
        })
    }

    pub(super) async fn close_bounty(
        &self,
        request: api::CloseBountyRequest,
    ) -> Result<api::CloseBountyResponse> {
        let paid = optional("paid_submission_id", &request.paid_submission_id)?;
        let petition = Petition { fresh: self.bounty(request.terms)?, plea: Plea::Close { paid } };
        self.service.store.bounties.submit(petition).await?;
        Ok(api::CloseBountyResponse {})
    }

    fn bounty(&self, terms: Option<api::BountyTerms>) -> Result<Bounty, Problem> {
        let terms = terms.ok_or_else(|| Problem::missing("terms"))?;
        let time = |field, time: Option<_>| time.map(read_timestamp).ok_or_else(|| Problem::missing(field));
        Ok(Bounty {
            tenant: self.viewer.tenant().clone(),
            id: required("bounty_id", &terms.bounty_id)?,
            revision_id: required("problem_revision_id", &terms.problem_revision_id)?,
            sponsor: required("sponsor_user_id", &terms.sponsor_user_id)?,
            deadline: time("deadline", terms.deadline)?,
            decide_by: time("decide_by", terms.decide_by)?,
            last_entry_at: Timestamp::default(),
            chosen: Vec::new(),
            is_closed: false,
        })
    }
}

pub async fn take_revocations(
    service: &Service,
    request: api::TakeRevocationsRequest,
) -> Result<api::TakeRevocationsResponse> {
    let key =
        |run: &api::RevokedRun| Ok((required("tenant", &run.tenant)?, required("run_id", &run.run_id)?));
    let notices = service.store.take_notices(request.done.iter().map(key).collect::<Result<_>>()?).await?;
    let runs = notices.into_iter().map(|(tenant, run, operation)| api::RevokedRun {
        tenant: tenant.to_string(),
        run_id: run.to_string(),
        operation_id: operation.to_string(),
    });
    Ok(api::TakeRevocationsResponse { runs: runs.collect() })
}
