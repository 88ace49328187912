//! `audit`: the promises, checked across the services while they run.
//!
//! Payments checks its own ledger. Then operations, holds and runs are read side by side, and each
//! call's three records are compared. Refunds, grants and recoveries tie several operations together.

mod case;
mod links;
mod report;
mod rules;

use std::{num::NonZero, pin::pin, sync::Arc};

use anyhow::Context as _;
use case::Case;
use clap::Args;
use futures::{StreamExt, TryStreamExt, stream};
use links::Links;
use quittance_formats::{OperationId, keys::KeySet};
use quittance_proto::payments::v1::AuditLedgerRequest;
use report::{Finding, Report};
use rules::Breach;
use tonic::Status;
use tonic_types::StatusExt;

use crate::{Context, client::Client};

/// Checking signatures is most of the work, and each thread takes this many at a time.
const CASES_PER_TASK: usize = 500;
const REREADS_IN_FLIGHT: usize = 16;

#[derive(Args)]
pub struct Command {}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        audit(&context.connect()?, Report::to(context.out)).await
    }
}

/// Audits with nothing on stdout, and fails unless the promises hold.
pub async fn ensure_passes(client: &Client) -> anyhow::Result<()> {
    audit(client, Report::to_stderr()).await
}

async fn audit(client: &Client, mut report: Report) -> anyhow::Result<()> {
    check_ledger(client, &mut report).await.context("cannot audit the ledger")?;
    check_calls(client, &mut report).await.context("cannot audit the operations")?;
    report.finish()
}

async fn check_ledger(client: &Client, report: &mut Report) -> anyhow::Result<()> {
    let mut parts = client.payments().audit_ledger(AuditLedgerRequest {}).await?.into_inner();
    while let Some(part) = parts.message().await? {
        report.count(|checked| {
            checked.accounts += part.accounts;
            checked.holds += part.holds;
            checked.entries += part.entries;
        });
        part.faults.into_iter().try_for_each(|fault| report.add(&fault.into()))?;
    }
    Ok(())
}

async fn check_calls(client: &Client, report: &mut Report) -> anyhow::Result<()> {
    let keys = Arc::new(client.keys().await?.trusting_compromised());
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
    let screened =
        case::all(client).try_chunks(CASES_PER_TASK).map_err(|cut_short| cut_short.1).map_ok(|cases| {
            let keys = keys.clone();
            let task = tokio::task::spawn_blocking(move || (screen(&cases, &keys), cases));
            async { anyhow::Ok(task.await?) }
        });
    let mut screened = pin!(screened.try_buffered(threads));
    let mut links = Links::default();
    while let Some(((operations, suspects), cases)) = screened.try_next().await? {
        for case in &cases {
            links.follow(client, case, &keys).await?.iter().try_for_each(|finding| report.add(finding))?;
        }
        let mut confirmed = stream::iter(suspects).map(|id| confirm(client, id)).buffered(REREADS_IN_FLIGHT);
        while let Some(findings) = confirmed.try_next().await? {
            findings.iter().try_for_each(|finding| report.add(finding))?;
        }
        report.count(|checked| checked.operations += operations);
    }
    links.finish(client).await?.iter().try_for_each(|finding| report.add(finding))
}

/// Counts the operations, and picks out the cases that look wrong. The three lists are read at
/// different moments, so a call that was under way may only look so.
fn screen(cases: &[Case], keys: &KeySet) -> (i64, Vec<OperationId>) {
    let operations = cases.iter().map(|case| i64::from(case.operation.is_some())).sum();
    let suspects = cases.iter().filter(|case| !rules::check(case, keys).is_empty());
    (operations, suspects.map(|case| case.id).collect())
}

async fn confirm(client: &Client, id: OperationId) -> anyhow::Result<Vec<Finding>> {
    let case = match Case::read_at_rest(client, id).await {
        Ok(case) => case,
        Err(error) if is_damage(&error) => return Ok(vec![Finding::on(id, &Breach::RecordDamaged)]),
        Err(error) => return Err(error),
    };
    // The receipt may be signed with a key that is newer than the audit.
    let breaches = rules::check(&case, &client.keys().await?.trusting_compromised());
    Ok(breaches.into_iter().map(|breach| Finding::on(id, &breach)).collect())
}

fn is_damage(error: &anyhow::Error) -> bool {
    let details = error.downcast_ref::<Status>().and_then(Status::get_details_error_info);
    details.is_some_and(|details| details.reason == "BAD_RECORD")
}
