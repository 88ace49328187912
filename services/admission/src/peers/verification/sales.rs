//! Bounties, word of what has been paid for, and news of revocations.

use quittance_formats::{BountyId, OperationId, RunId, Tenant};
use quittance_proto::{convert, verification::v1 as pb};

use super::{VERIFICATION, Verification};
use crate::{
    domain::{Award, Bounty, Event, Operation, Report, Ruling},
    peers::PeerError,
};

pub type Revoked = (Tenant, OperationId, RunId);

impl Verification {
    pub async fn judge(&self, operation: &Operation, bounty: &Bounty) -> Result<Event, PeerError> {
        let unpayable = bounty.unpayable.iter().map(ToString::to_string).collect();
        let message = pb::JudgeBountyRequest { terms: Some(terms(operation, bounty)), unpayable };
        let rpc = |it| async { self.client.clone().judge_bounty(it).await };
        Ok(Event::Ruled(match VERIFICATION.ask(&operation.request.tenant, message, rpc).await? {
            pb::JudgeBountyResponse { winner: Some(winner), .. } => {
                Ruling::Won(read_winner(&winner).ok_or(VERIFICATION.unreadable())?)
            }
            pb::JudgeBountyResponse { unclaimed: true, .. } => Ruling::Unclaimed,
            _ => Ruling::Undecided,
        }))
    }

    pub async fn report(&self, operation: &Operation, report: &Report) -> Result<Event, PeerError> {
        let tenant = &operation.request.tenant;
        match report {
            Report::Paid => {
                let message = pb::ReportPaidRequest { operation_id: operation.id.to_string() };
                VERIFICATION
                    .ask(tenant, message, |it| async { self.client.clone().report_paid(it).await })
                    .await?;
            }
            Report::Closed(bounty) => {
                let paid = bounty.winner.as_ref().map(|winner| winner.submission.to_string());
                let message = pb::CloseBountyRequest {
                    terms: Some(terms(operation, bounty)),
                    paid_submission_id: paid.unwrap_or_default(),
                };
                VERIFICATION
                    .ask(tenant, message, |it| async { self.client.clone().close_bounty(it).await })
                    .await?;
            }
        }
        Ok(Event::Reported)
    }

    pub async fn scrub(&self) -> Result<(), PeerError> {
        VERIFICATION.in_time(self.client.clone().scrub(pb::ScrubRequest {})).await.map(drop)
    }

    /// News comes again and again until it is among those `done`.
    pub async fn revocations(&self, done: &[Revoked]) -> Result<Vec<Revoked>, PeerError> {
        let write = |(tenant, operation, run): &Revoked| pb::RevokedRun {
            tenant: tenant.into(),
            run_id: run.to_string(),
            operation_id: operation.to_string(),
        };
        let read = |it: &pb::RevokedRun| {
            Some((it.tenant.parse().ok()?, it.operation_id.parse().ok()?, it.run_id.parse().ok()?))
        };
        let (mut client, message) =
            (self.client.clone(), pb::TakeRevocationsRequest { done: done.iter().map(write).collect() });
        let answer = VERIFICATION.in_time(client.take_revocations(message)).await?;
        answer.runs.iter().map(read).collect::<Option<_>>().ok_or(VERIFICATION.unreadable())
    }
}

fn terms(operation: &Operation, bounty: &Bounty) -> pb::BountyTerms {
    let id: BountyId = operation.id.derive();
    pb::BountyTerms {
        bounty_id: id.to_string(),
        problem_revision_id: bounty.offer.revision.to_string(),
        sponsor_user_id: (&operation.request.requested_by).into(),
        deadline: Some(convert::timestamp(bounty.deadline)),
        decide_by: Some(convert::timestamp(bounty.decide_by)),
    }
}

fn read_winner(winner: &pb::Winner) -> Option<Award> {
    Some(Award {
        submission: winner.submission_id.parse().ok()?,
        run: winner.run_id.parse().ok()?,
        payee: winner.payee.parse().ok()?,
    })
}
