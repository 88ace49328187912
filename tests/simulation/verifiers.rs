//! Verifiers that are slow, fail and disagree, and solvers who compete for bounties. Who wins is
//! decided by verification's own rule.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::{Arc, LazyLock},
    time::Duration,
};

use quittance_admission::domain::{
    self as admission, AdmitBounty, Award, Command, Event, Offer, Operation, Outline, Report, Ruling,
    RunResult, Scale, Verdict,
};
use quittance_formats::{
    AccountId, Digest, OperationId, RunId, SubmissionId, Timestamp, UserId,
    constraint::{Constraint, VerifiedRun},
    json::Canonical,
};
use quittance_verification::domain::{
    Outcome,
    bounty::{Bounty, Entry, Standing},
    finding::Finding,
    problem::Revision,
    run::{Progress, Record, Revocation, Run, Settled, Trigger},
    standard::schema_problem,
    submission::{Answer, Attempt, Submission},
};

use crate::{
    driver::take_over,
    market::{self, PAYEE, PAYERS, name},
    world::{Clock, World},
};

/// Verification's clock is as far from admission's as any other.
const CLOCK: Clock = Clock::PaymentsDatabase;
const LONGEST_RUN: Duration = Duration::from_secs(3);
pub const MIN_SCORE: f64 = 0.5;

static REVISION: LazyLock<Revision> =
    LazyLock::new(|| schema_problem(&name("market"), &Canonical::of(&true), Timestamp::default()).0);

/// What verification has on record of work that is for sale.
#[derive(Default)]
pub struct Sales {
    /// Each run on an output, and when it finishes by the scheduler's time.
    pub runs: BTreeMap<RunId, (Verdict, Duration)>,
    pub contests: BTreeMap<OperationId, Contest>,
    /// The calls and the entries that were reported paid.
    pub paid: BTreeSet<SubmissionId>,
}

pub struct Contest {
    pub bounty: Bounty,
    /// In the order made.
    pub entries: Vec<(AccountId, Record)>,
    /// Each entry that was ever named the winner.
    pub named: Vec<Award>,
}

pub fn outline() -> Outline {
    let [min, max] = [0.0, 1.0].map(|score: f64| score.try_into().unwrap());
    Outline {
        longest_run: LONGEST_RUN,
        takes_one_file: true,
        scale: Some(Scale { min, max, higher_is_better: true }),
        score_release_at: None,
        withholds_unpaid: true,
    }
}

pub fn constraint() -> Constraint {
    let min_score = MIN_SCORE.try_into().ok();
    Constraint::RequireVerifiedRun(VerifiedRun { problem_revision_id: REVISION.id, min_score })
}

/// With no `output`, the run must exist.
pub fn verify(world: &World, run: RunId, output: Option<Digest>) -> Event {
    use RunResult::{Error, Inconclusive, Refuted, Verified};

    let (sales, now) = (&mut world.records.borrow_mut().sales, world.scheduler.elapsed());
    let (verdict, finishes_at) = *sales.runs.entry(run).or_insert_with(|| {
        let result = world.pick([Verified, Verified, Verified, Refuted, Inconclusive, Error, Error, Error]);
        let score = world.pick([0.25, MIN_SCORE, 0.75]).try_into().ok().filter(|_| result == Verified);
        let observed = output.expect("Promise 9: admission asked about a run that was never queued");
        (Verdict { run, result, observed, score }, now + LONGEST_RUN * world.roll(0..=2) / 2)
    });
    if now < finishes_at { Event::Pending } else { Event::Checked(verdict) }
}

fn contest<'a>(sales: &'a mut Sales, operation: &Operation, terms: &admission::Bounty) -> &'a mut Contest {
    let bounty = Bounty {
        tenant: operation.request.tenant.clone(),
        id: operation.id.derive(),
        revision_id: terms.offer.revision,
        sponsor: operation.request.requested_by.clone(),
        deadline: terms.deadline,
        decide_by: terms.decide_by,
        last_entry_at: Timestamp::default(),
        chosen: Vec::new(),
        is_closed: false,
    };
    sales.contests.entry(operation.id).or_insert(Contest { bounty, entries: Vec::new(), named: Vec::new() })
}

pub fn judge(world: &World, operation: &Operation, terms: &admission::Bounty) -> Event {
    let (records, now) = (&mut *world.records.borrow_mut(), world.now(CLOCK));
    let Contest { bounty, entries, named } = contest(&mut records.sales, operation, terms);
    let mut payable =
        entries.iter().filter(|(_, record)| !terms.unpayable.contains(&record.run.submission_id));
    let entry = |(payee, record): &(AccountId, Record)| Entry {
        payee: payee.clone(),
        made_at: record.run.created_at,
        runs: vec![record.clone()],
    };
    Event::Ruled(match bounty.judge(&REVISION, payable.clone().rev().map(entry).collect(), now) {
        Standing::Undecided => Ruling::Undecided,
        Standing::Unclaimed => Ruling::Unclaimed,
        Standing::Won { submission, run, payee } => {
            let could_win = |Record { run, revocation, .. }: &Record| match run.settled() {
                Some(settled) => settled.finding.outcome == Outcome::Verified && revocation.is_none(),
                None => now < bounty.decide_by,
            };
            let earliest = payable.find(|(_, record)| could_win(record)).map(|(_, record)| record.run.id);
            assert_eq!(earliest, Some(run), "Promise 1: the winner is not the earliest entry that stands");
            named.push(Award { submission, run, payee: payee.clone() });
            Ruling::Won(Award { submission, run, payee })
        }
    })
}

pub fn report(world: &World, operation: &Operation, report: &Report) -> Event {
    let records = &mut *world.records.borrow_mut();
    records.changed.insert(operation.id);
    let paid = match report {
        Report::Paid => Some(operation.id.derive()),
        Report::Closed(terms) => {
            let paid = terms.winner.as_ref().map(|winner| winner.submission);
            contest(&mut records.sales, operation, terms).bounty.close(paid);
            paid
        }
    };
    records.sales.paid.extend(paid);
    Event::Reported
}

pub fn sponsor(world: &Rc<World>, round: u32) {
    let offer = Offer {
        revision: REVISION.id,
        payer: name(world.pick(PAYERS)),
        prize: world.pick([10, 50]).into(),
        currency: name("USD"),
        open_for: Duration::from_secs(world.roll(1..=12).into()),
    };
    let request_id = name(&format!("bounty{round}"));
    let request = Arc::new(offer.request(name("market"), request_id, UserId::of_principal("backend"), false));
    let policy = world.policy;
    market::ask(world, request.clone(), move |id| {
        let (request, offer) = (request.clone(), offer.clone());
        Command::AdmitBounty(AdmitBounty { id, request, offer, outline: Some(outline()), policy }.into())
    });
}

/// Enters each bounty, sometimes for a payee who has no account. The run finishes later.
pub fn compete(world: &Rc<World>, round: u32) {
    for (id, Contest { bounty, entries, .. }) in &mut world.records.borrow_mut().sales.contests {
        let Ok(made_at) = bounty.enter(REVISION.id, world.now(CLOCK)) else { continue };
        let attempt =
            Attempt { revision_id: REVISION.id, user: UserId::of_principal("solver"), on_behalf_of: None };
        let answer = Answer { artifacts: [(name("output"), "1".into())].into(), ..Answer::default() };
        let submission =
            Submission::new(SubmissionId::named(format!("{id}/{round}")), attempt, &answer, made_at);
        let run =
            Run::new(submission.first_run(), Trigger::Submission, &submission, &REVISION.contract, made_at);
        entries.push((name(world.pick([PAYEE, PAYERS[1], "nobody"])), run.into()));
        world.scheduler.spawn(examine(world.clone(), *id, entries.len() - 1));
    }
}

/// Finishes an entry's run, and often revokes it soon after.
async fn examine(world: Rc<World>, bounty: OperationId, index: usize) {
    let change = |change: &dyn Fn(&mut Record)| {
        change(&mut world.records.borrow_mut().sales.contests.get_mut(&bounty).unwrap().entries[index].1);
    };
    world.pause(1..=3_000).await;
    let finding = Finding::new(world.pick([Outcome::Verified, Outcome::Refuted]), "");
    change(&|record| {
        record.run.progress = Progress::Finished(Settled { at: world.now(CLOCK), finding: finding.clone() })
    });
    world.pause(1..=3_000).await;
    if world.happens(0.5) {
        let revocation = Revocation {
            at: world.now(CLOCK),
            by: UserId::of_principal("author"),
            reason_md: "Copied.".into(),
        };
        change(&|record| record.revocation = Some(revocation.clone()));
        let run = world.records.borrow().sales.contests[&bounty].entries[index].1.run.id;
        take_over(&world, 0, &Event::Revoked(run), |row| {
            row.operation.ending().is_some_and(|(conclusion, _)| conclusion.run == Some(run))
        });
    }
}
