//! Outputs of paid calls that need the queue.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use quittance_formats::{RunId, Tenant};
use quittance_runtime::db::{Body, DbError, Transaction};
use quittance_runtime::writer;

use super::rows::{RUNS, RunRow};
use super::submissions::{self, ARTIFACTS, SUBMISSIONS};
use crate::domain::problem::Revision;
use crate::domain::run::{Run, Trigger};
use crate::domain::submission::Submission;

pub struct Offers;

pub struct Offer {
    pub tenant: Tenant,
    pub run_id: RunId,
    pub revision: Arc<Revision>,
    /// Absent when admission only asks how the run stands.
    pub output: Option<(Submission, Bytes)>,
}

impl writer::Store for Offers {
    const NAME: &'static str = "verification.offers";

    type Command = Offer;
    /// The run as it stands, if it exists or was queued now.
    type Outcome = Option<Run>;

    fn bytes(offer: &Offer) -> usize {
        offer.output.as_ref().map_or(0, |(_, bytes)| bytes.len())
    }

    async fn apply(
        &self,
        transaction: &mut Transaction,
        offers: &[Offer],
    ) -> Result<Vec<Option<Run>>, DbError> {
        let keys = offers.iter().map(|offer| (&offer.tenant, offer.run_id)).collect();
        let stored: Vec<(Tenant, Body<Run>)> =
            transaction.look_up(RUNS.by_key(), "tenant, body", keys).await?;
        let mut runs: HashMap<_, _> =
            stored.into_iter().map(|(tenant, Body(run))| ((tenant, run.id), run)).collect();

        let now = transaction.now();
        let (mut submissions, mut artifacts, mut queued) = (Vec::new(), Vec::new(), Vec::new());
        for offer @ Offer { tenant, run_id, revision, output } in offers {
            let (Entry::Vacant(slot), Some((submission, bytes))) =
                (runs.entry((tenant.clone(), *run_id)), output)
            else {
                continue;
            };
            let is_first = *run_id == submission.first_run();
            if is_first {
                // No user's `request_id` has a space.
                submissions.push(submissions::row(tenant, format!("delivery {run_id}"), None, submission));
            }
            let trigger = if is_first { Trigger::Submission } else { Trigger::Rerun };
            let run = slot.insert(Run::new(*run_id, trigger, submission, &revision.contract, now));
            let kept = submission.artifacts.first().filter(|_| run.settled().is_none());
            artifacts.extend(kept.map(|artifact| (tenant, submission.id, &artifact.role, &bytes[..])));
            queued.push(offer);
        }
        let run = |offer: &Offer| runs.get(&(offer.tenant.clone(), offer.run_id));
        let rows = queued.into_iter().filter_map(|offer| {
            Some(RunRow::new(&offer.tenant, &offer.revision, run(offer)?, now, Duration::ZERO))
        });
        let rows = rows.collect();
        transaction.insert(&SUBMISSIONS, submissions).await?;
        transaction.insert(&ARTIFACTS, artifacts).await?;
        transaction.insert(&RUNS, rows).await?;
        Ok(offers.iter().map(|offer| run(offer).cloned()).collect())
    }
}
