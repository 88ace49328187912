//! What the promises mean for verified payments and bounties.

use anyhow::{Context, Result, ensure};
use quittance_admission::domain::{MAX_RETRIES, Operation, RunResult};
use quittance_payments::domain::{Hold, HoldState};

use crate::{services::Records, verifiers::MIN_SCORE};

pub fn check(operation: &Operation, records: &Records) -> Result<()> {
    let hold = records.ledger.holds.get(&operation.key());
    let captured = hold.filter(|hold| matches!(hold.state, HoldState::Captured(_)));
    match (operation.bounty(), &operation.trial) {
        (Some(_), _) => check_bounty(operation, captured, records),
        (_, Some(_)) => check_call(operation, captured.is_some(), records),
        _ => Ok(()),
    }
}

fn check_call(operation: &Operation, is_captured: bool, records: &Records) -> Result<()> {
    let runs = (0..=MAX_RETRIES).filter_map(|retries| records.sales.runs.get(&operation.id.run(retries)));
    let runs = Vec::from_iter(runs.map(|(verdict, _)| verdict));
    let (last, earlier) = runs.split_last().unzip();
    let were_errors = earlier.unwrap_or_default().iter().all(|run| run.result == RunResult::Error);
    ensure!(were_errors, "Promise 1: an output that had its verdict was checked again");

    let is_earned =
        last.is_some_and(|run| run.result == RunResult::Verified && run.score >= MIN_SCORE.try_into().ok());
    let is_shown = records.sales.paid.contains(&operation.id.derive());
    let is_free = operation.request.terms.price.is_zero();
    ensure!(
        is_earned || !(is_captured || is_shown || operation.is_allowed()),
        "Promise 1: no run earned the payment"
    );
    ensure!(!is_shown || is_captured || is_free, "Promise 5: a run was opened to a buyer who has not paid");
    if let Some((conclusion, _)) = operation.ending().filter(|_| operation.is_allowed()) {
        ensure!(conclusion.run == last.map(|run| run.run), "Promise 6: the receipt cites another run");
    }
    Ok(())
}

fn check_bounty(operation: &Operation, captured: Option<&Hold>, records: &Records) -> Result<()> {
    let contest = records.sales.contests.get(&operation.id);
    let paid_to = captured.and_then(|hold| hold.terms.as_ref()).map(|terms| &terms.payee);
    let entries = contest.iter().flat_map(|contest| &contest.entries);
    let shown =
        Vec::from_iter(entries.filter(|(_, entry)| records.sales.paid.contains(&entry.run.submission_id)));
    ensure!(
        shown.iter().all(|(payee, _)| Some(payee) == paid_to),
        "Promise 5: the sponsor may read an unpaid entry"
    );

    let Some(payee) = paid_to else { return Ok(()) };
    let mut named = contest.context("Promise 1: a prize was paid with no contest")?.named.iter();
    ensure!(named.clone().any(|award| award.payee == *payee), "Promise 1: the prize went to no winner");
    if let Some((conclusion, _)) = operation.ending() {
        let is_cited = named.any(|award| Some(award.run) == conclusion.run && award.payee == *payee);
        ensure!(is_cited && operation.payee() == payee, "Promise 6: the receipt names another winner");
    }
    Ok(())
}
