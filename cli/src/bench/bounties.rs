//! `--bounties`: a prize is offered, entries are checked in the sandbox, and the winner is paid.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use quittance_formats::RevisionId;
use quittance_proto::{
    admission::v1::{OpenBountyRequest, Operation, OperationState, WaitOperationRequest},
    convert,
    verification::v1::SubmitRequest,
};
use quittance_verification::domain::submission::Answer;

use super::{
    accounts::PRICE,
    job::{self, Job},
    workload::Workload,
};
use crate::upload;

const OPEN_FOR: Duration = Duration::from_hours(1);

pub struct Bounties {
    pub workload: Arc<Workload>,
    pub revision: RevisionId,
}

impl Job for Bounties {
    async fn attempt(&self, number: usize) -> anyhow::Result<Option<Operation>> {
        let (call, accounts) = (self.workload.call(number), &self.workload.accounts);
        let (mut admission, payee) = (self.workload.client.admission(), &accounts.payees[call.seller]);
        let offer = OpenBountyRequest {
            request_id: self.workload.request_id(number),
            problem_revision_id: self.revision.to_string(),
            payer: accounts.payers[call.payer].clone(),
            prize: PRICE,
            open_for: Some(convert::duration(OPEN_FOR)),
            ..Default::default()
        };
        let opened = admission.open_bounty(offer).await?.into_inner().operation.unwrap_or_default();
        let (id, bounty) = (opened.operation_id, opened.bounty.context("an answer has no bounty")?);
        if !bounty.opened {
            return opened
                .ending
                .map_or(Ok(None), |ending| anyhow::bail!("{id} was refused: {}", ending.reason));
        }

        // The earliest verified entry wins, so a faulty one that comes first must be passed over.
        if !call.matches {
            self.enter(&bounty.bounty_id, payee, self.workload.catalogue().faulty_item()).await?;
        }
        let winner = self.enter(&bounty.bounty_id, payee, call.item).await?;

        let answer =
            admission.wait_operation(WaitOperationRequest { operation_id: id.clone(), wait: None }).await?;
        let Some(ended) = job::if_ended(answer.into_inner().operation)? else { return Ok(None) };
        let found = (ended.state(), &ended.payee, ended.bounty.as_ref().map(|bounty| &bounty.submission_id));
        let expected = (OperationState::Completed, payee, Some(&winner));
        ensure!(found == expected, "{id} ended as {found:?}, not as {expected:?}");
        Ok(Some(ended))
    }
}

impl Bounties {
    /// Submits an item of the catalogue, and returns the submission's id.
    async fn enter(&self, bounty_id: &str, payee: &str, item: usize) -> anyhow::Result<String> {
        let first = SubmitRequest {
            request_id: format!("{bounty_id}-{item}"),
            problem_revision_id: self.revision.to_string(),
            bounty_id: bounty_id.into(),
            payee: payee.into(),
            ..Default::default()
        };
        let work = self.workload.catalogue().goods()[item].text.clone();
        let answer = Answer { summary_md: String::new(), artifacts: [("assignment".parse()?, work)].into() };
        let messages = tokio_stream::iter(upload::submission(first, &answer));
        let submitted = self.workload.client.verification().submit(messages).await?.into_inner();
        Ok(submitted.submission.context("an answer has no submission")?.submission_id)
    }
}
