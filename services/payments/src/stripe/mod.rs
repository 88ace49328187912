//! Carries the card rail's requests to Stripe and its replies to the ledger. It decides nothing.
//!
//! No request is made inside a transaction or an RPC, so a slow Stripe holds up only the calls on cards.
//! Every replica does this, with no leader: a request is leased to the one that entered it in the journal.

mod client;
mod settings;

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use anyhow::Context;
use client::Client;
use quittance_formats::Tenant;
use quittance_runtime::{
    db::{Database, DbError},
    writer::Writer,
};
pub use settings::Settings;
use tokio::task::JoinSet;

use crate::{
    domain::{
        Command, HoldKey, Outcome,
        card::{Job, Reply, Report},
    },
    metrics,
    store::{self, LedgerStore},
};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a hold that cannot be read is passed over, so that it delays no other.
const DAMAGED_FOR: Duration = Duration::from_mins(5);

/// Works for one tenant, so that no tenant waits on another's rate limit.
struct Worker {
    tenant: Tenant,
    client: Client,
    database: Database,
    writer: Writer<LedgerStore>,
}

/// Starts a worker for each tenant. They stop when the result is dropped.
pub fn start(
    tenants: &BTreeMap<Tenant, Settings>,
    database: &Database,
    writer: &Writer<LedgerStore>,
) -> anyhow::Result<JoinSet<Infallible>> {
    let worker = |(tenant, settings): (&Tenant, &Settings)| {
        let client = Client::new(settings).with_context(|| format!("the settings of `[stripe.{tenant}]`"))?;
        let (tenant, database, writer) = (tenant.clone(), database.clone(), writer.clone());
        anyhow::Ok(Arc::new(Worker { tenant, client, database, writer }).run())
    };
    tenants.iter().map(worker).collect()
}

impl Worker {
    async fn run(self: Arc<Self>) -> Infallible {
        let mut errands = JoinSet::new();
        loop {
            while errands.try_join_next().is_some() {}
            let room = self.client.places.saturating_sub(errands.len());
            // The database reports its own outage. Whatever was due is still due when it is back.
            let due = match room {
                0 => Vec::new(),
                _ => store::due_cards(&self.database, &self.tenant, room).await.unwrap_or_default(),
            };
            let claims = due.into_iter().map(|key| self.claim(key));
            for (job, key) in futures::future::join_all(claims).await.into_iter().flatten() {
                errands.spawn(self.clone().carry(key, job));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn claim(&self, key: HoldKey) -> Option<(Box<Job>, HoldKey)> {
        Some((self.exchange(&key, None).await?, key))
    }

    /// Makes one hold's requests, for as long as each is due at once.
    async fn carry(self: Arc<Self>, key: HoldKey, first: Box<Job>) {
        let mut next = Some(first);
        while let Some(job) = next {
            let reply = self.client.send(&job.request).await;
            let (request, outcome): (&'static str, &'static str) = (job.request.ask.into(), (&reply).into());
            metrics::count_stripe_request(request, outcome);
            if let Reply::Refused(_, cause)
            | Reply::Failed(cause)
            | Reply::Unknown(cause)
            | Reply::NotRun(cause) = &reply
            {
                tracing::info!(tenant = %self.tenant, operation = %key.1, cause, "a request to Stripe did not succeed");
            }
            next = self.exchange(&key, Some(Report { turn: job.turn, reply })).await;
        }
    }

    /// Hands in a report, and gets the next job. If this fails, the lease runs out and a read makes up for it.
    async fn exchange(&self, key: &HoldKey, report: Option<Report>) -> Option<Box<Job>> {
        let command =
            Command::WorkCard { key: key.clone(), report: report.map(Box::new), lease: self.client.lease };
        let cause = match self.writer.submit(command).await {
            Ok(Outcome::Job(job)) => return job,
            Ok(Outcome::Error(error)) => error.to_string(),
            Err(error @ DbError::Rejected(_)) => {
                let _ = store::set_card_aside(&self.database, key, DAMAGED_FOR).await;
                error.to_string()
            }
            _ => return None,
        };
        tracing::error!(tenant = %self.tenant, hold = %key.1, cause, "cannot mirror a card; run `quittance audit`");
        None
    }
}
