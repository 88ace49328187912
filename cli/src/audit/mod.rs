//! `audit`: the promises, checked across the services while they run.
//!
//! Payments checks its own ledger. Meanwhile operations, holds and runs are read side by side, and each
//! call's three records are compared. Refunds, grants and recoveries tie several operations together.

mod case;
mod links;
mod report;
mod rules;
mod totals;

use std::{cell::RefCell, fmt::Display, pin::pin};

use anyhow::Context as _;
use case::Case;
use clap::Args;
use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt, stream, try_join};
use links::Links;
use quittance_formats::{
    OperationId,
    keys::KeySet,
    receipt::{Receipt, Seal},
};
use quittance_proto::payments::v1::{AuditLedgerRequest, AuditLedgerResponse};
use report::{Finding, Report};
use rules::Breach;
use tonic::{Status, Streaming};
use tonic_types::StatusExt;

use crate::{Context, client::Client, parallel};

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

/// Audits, printing only failures, on stderr. Fails unless the promises hold.
pub async fn ensure_passes(client: &Client) -> anyhow::Result<()> {
    audit(client, Report::to_stderr()).await
}

async fn audit(client: &Client, report: Report) -> anyhow::Result<()> {
    const LEDGER: &str = "cannot audit the ledger";
    // Payments refuses a caller who may not audit, before any operation is looked at.
    let parts = client.payments().audit_ledger(AuditLedgerRequest {}).await.context(LEDGER)?.into_inner();
    let report = RefCell::new(report);
    try_join!(
        check_ledger(parts, &report).map_err(|error| error.context(LEDGER)),
        check_calls(client, &report).map_err(|error| error.context("cannot audit the operations")),
    )?;
    report.into_inner().finish()
}

async fn check_ledger(
    mut parts: Streaming<AuditLedgerResponse>,
    report: &RefCell<Report>,
) -> anyhow::Result<()> {
    while let Some(part) = parts.message().await? {
        let mut report = report.borrow_mut();
        report.count(|checked| {
            checked.accounts += part.accounts;
            checked.holds += part.holds;
            checked.entries += part.entries;
        });
        part.faults.into_iter().try_for_each(|fault| report.add(&fault.into()))?;
    }
    Ok(())
}

async fn check_calls(client: &Client, report: &RefCell<Report>) -> anyhow::Result<()> {
    let keys = client.keys().await?.trusting_compromised();
    let screen =
        move |cases: Vec<Case>| Vec::from_iter(cases.into_iter().map(|case| Screened::of(case, &keys)));
    let batches = case::all(client).try_chunks(CASES_PER_TASK).map_err(|cut_short| cut_short.1);
    let mut batches = pin!(parallel::map(batches, screen));
    let mut links = Links::default();
    while let Some(batch) = batches.try_next().await? {
        let mut operations = 0;
        for screened in &batch {
            if let Some(operation) = &screened.case.operation {
                operations += 1;
                links.count_spending(operation)?;
            }
            if let Some((seal, receipt)) = screened.linking_receipt.as_deref() {
                links.note_finding(seal, receipt)?;
            }
        }
        let follow_ups = batch.iter().filter(|it| it.needs_follow_up()).map(|it| it.follow_up(client));
        report_all(stream::iter(follow_ups).buffered(REREADS_IN_FLIGHT), report).await?;
        report.borrow_mut().count(|checked| checked.operations += operations);
    }
    report_all(links.finish(client)?, report).await
}

async fn report_all(
    findings: impl Stream<Item = anyhow::Result<Vec<Finding>>>,
    report: &RefCell<Report>,
) -> anyhow::Result<()> {
    findings.try_for_each(async |found| found.iter().try_for_each(|it| report.borrow_mut().add(it))).await
}

/// A case after the checks that need nothing more from the services.
struct Screened {
    case: Case,
    /// The three lists are read at different moments, so a call that was under way may only look wrong.
    looks_wrong: bool,
    linking_receipt: Option<Box<(Seal, Receipt)>>,
}

impl Screened {
    fn of(case: Case, keys: &KeySet) -> Self {
        let linking_receipt = case.operation.as_ref().and_then(|it| links::linking_receipt(it, keys));
        let looks_wrong = !rules::check(&case, keys).is_empty();
        Self { case, looks_wrong, linking_receipt: linking_receipt.map(Box::new) }
    }

    fn needs_follow_up(&self) -> bool {
        let is_refunded = self.case.hold.as_ref().is_some_and(|hold| !hold.refunds.is_empty());
        self.looks_wrong || is_refunded || self.linking_receipt.is_some()
    }

    async fn follow_up(&self, client: &Client) -> anyhow::Result<Vec<Finding>> {
        let (id, mut findings) = (self.case.id, Vec::new());
        if let Some((_, receipt)) = self.linking_receipt.as_deref() {
            let checked = links::check_refund(client, receipt).await;
            findings.extend(unless_damaged(id, checked.map(Vec::from_iter))?);
        }
        if let Some(hold) = &self.case.hold {
            findings.extend(unless_damaged(id, links::check_refunds_of(client, hold).await)?);
        }
        if self.looks_wrong {
            findings.extend(unless_damaged(id, confirm(client, id).await)?);
        }
        Ok(findings)
    }
}

async fn confirm(client: &Client, id: OperationId) -> anyhow::Result<Vec<Breach>> {
    let case = Case::read_at_rest(client, id).await?;
    // The receipt may be signed with a key that is newer than the audit.
    Ok(rules::check(&case, &client.keys().await?.trusting_compromised()))
}

/// The findings of a check. If it met a record that cannot be read, that is the finding, and the audit goes on.
fn unless_damaged(
    subject: impl Display,
    checked: anyhow::Result<Vec<Breach>>,
) -> anyhow::Result<Vec<Finding>> {
    let breaches = match checked {
        Err(error) if is_damage(&error) => vec![Breach::RecordDamaged],
        checked => checked?,
    };
    Ok(breaches.iter().map(|breach| Finding::on(&subject, breach)).collect())
}

fn is_damage(error: &anyhow::Error) -> bool {
    let details = error.downcast_ref::<Status>().and_then(Status::get_details_error_info);
    details.is_some_and(|details| details.reason == "BAD_RECORD")
}
