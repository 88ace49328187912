//! The card rail's rules that take minutes or days, or answers that the fake never gives.

use std::{assert_matches, time::Duration};

use quittance_formats::{CardRefusal, Timestamp};
use quittance_payments::domain::{
    Command, Error, Fault, HoldState, Outcome, Refusal,
    card::{Ask, Card, Job, Reply, Report, Response},
    check_source,
};

use crate::{commands::*, direct_stripe, fake_stripe as fake, rows::Rows};

const LEASE: Duration = Duration::from_secs(30);
const DAY: Duration = Duration::from_hours(24);

/// Alice has a card, and hold 1 is for 100 of her money.
struct Scene {
    rows: Rows,
    stripe: fake::Stripe,
    now: Timestamp,
}

impl Scene {
    fn new() -> Self {
        let card =
            Some(Card { customer: "cus_1".parse().unwrap(), payment_method: fake::GOOD.parse().unwrap() });
        let set_card = Command::SetCard { key: account_key("alice"), currency: "USD".parse().unwrap(), card };
        let mut scene =
            Self { rows: Rows::default(), stripe: fake::Stripe::default(), now: Timestamp::default() };
        scene.rows.commit(&[create("alice", "USD"), create("bob", "USD"), set_card], scene.now);
        assert_matches!(scene.apply(hold(1, "alice", "bob", 100)), Outcome::Pending(_));
        scene
    }

    fn apply(&mut self, command: Command) -> Outcome {
        self.rows.apply(command, self.now)
    }

    fn wait(&mut self, time: Duration) {
        self.now = self.now + time;
        self.stripe.now = self.now.seconds();
    }

    fn work(&mut self, report: Option<Report>) -> Option<Job> {
        match self.apply(Command::WorkCard { key: hold_key(1), report: report.map(Box::new), lease: LEASE }) {
            Outcome::Job(job) => job.map(|job| *job),
            other => panic!("{other:?}"),
        }
    }

    fn send(&mut self, job: &Job) -> Report {
        Report { turn: job.turn, reply: direct_stripe::send(&mut self.stripe, &job.request, None) }
    }

    /// Makes every request that is due, and returns them.
    fn catch_up(&mut self) -> Vec<Ask> {
        let (mut asked, mut report) = (Vec::new(), None);
        while let Some(job) = self.work(report) {
            asked.push(job.request.ask);
            report = Some(self.send(&job));
        }
        asked
    }

    fn state(&self) -> HoldState {
        self.rows.holds[&hold_key(1)].state
    }

    fn audit(&self) -> Result<(), Fault> {
        check_source(self.rows.holds.get(&hold_key(1)), &self.rows.entries)
    }
}

fn refused(refusal: CardRefusal) -> HoldState {
    HoldState::Refused(Refusal::Card(refusal))
}

#[test]
fn a_hold_on_a_card_ends_by_stripes_word_and_never_by_our_clock() {
    let mut scene = Scene::new();
    assert_eq!(scene.catch_up(), [Ask::Create, Ask::Confirm]);
    scene.now = scene.now + 8 * DAY;
    scene.apply(expire(1));
    assert_eq!((scene.catch_up(), scene.state()), (vec![Ask::Read], HoldState::Open));

    scene.wait(DAY);
    assert_eq!(
        (scene.catch_up(), scene.state(), scene.audit()),
        (vec![Ask::Read], HoldState::Expired, Ok(()))
    );
}

#[test]
fn a_long_wait_is_reported_and_then_given_up() {
    let mut scene = Scene::new();
    let create = scene.work(None).unwrap();
    scene.wait(Duration::from_mins(1));
    let Outcome::Pending(postponement) = scene.apply(hold(1, "alice", "bob", 100)) else {
        panic!("it waits")
    };
    assert!(postponement.trouble.is_some());

    scene.wait(Duration::from_mins(5));
    scene.apply(hold(1, "alice", "bob", 100));
    let late = scene.send(&create);
    assert_eq!((scene.work(Some(late)), scene.state()), (None, refused(CardRefusal::Unavailable)));
}

#[test]
fn a_worker_that_was_taken_for_dead_is_not_heard_and_its_confirmation_is_undone() {
    let mut scene = Scene::new();
    let create = scene.work(None).unwrap();
    let created = scene.send(&create);
    let confirm = scene.work(Some(created)).unwrap();
    assert_eq!(scene.work(None), None);

    scene.wait(LEASE);
    scene.apply(release(1));
    assert_eq!((scene.catch_up(), scene.state()), (vec![Ask::Read, Ask::Cancel], HoldState::Released));
    let late = scene.send(&confirm);
    assert_eq!((scene.work(Some(late)), scene.stripe.takings()), (None, 0));
    assert_eq!((scene.rows.entries.len(), scene.audit()), (0, Ok(())));
}

#[test]
fn what_no_card_can_do_is_refused_without_a_request() {
    let mut scene = Scene::new();
    let Command::Hold { key, terms, .. } = hold(2, "alice", "bob", 100) else { panic!("it is a hold") };
    scene.apply(Command::Hold { key, terms, lifetime: 8 * DAY });
    scene.apply(hold(3, "alice", "nobody", 100));
    scene.apply(hold(4, "alice", "alice", 100));
    let expected = [
        refused(CardRefusal::ExpiresTooSoon),
        HoldState::Refused(Refusal::UnknownPayee),
        HoldState::Refused(Refusal::InsufficientFunds),
    ];
    assert_eq!([2, 3, 4].map(|number| scene.rows.holds[&hold_key(number)].state), expected);

    scene.catch_up();
    assert_eq!(scene.apply(capture(1, 49)), Outcome::Error(Error::CaptureTooSmall { least: amount(50) }));
    assert_eq!(scene.apply(capture(1, 101)), Outcome::Error(Error::CaptureTooLarge { held: amount(100) }));
    assert_eq!(
        scene.apply(hold(1, "alice", "bob", 99)),
        Outcome::Error(Error::ChangedHold { field: "amount" })
    );
}

#[test]
fn a_capture_made_at_stripe_by_someone_else_is_mirrored_and_named() {
    let mut scene = Scene::new();
    scene.catch_up();
    (scene.stripe.intents[0].status, scene.stripe.intents[0].received) = ("succeeded", 80);
    scene.apply(release(1));
    scene.catch_up();
    scene.wait(LEASE);
    scene.catch_up();
    assert!(
        matches!(scene.apply(release(1)), Outcome::Conflict(it) if it.state == HoldState::Captured(amount(80)))
    );
    assert_eq!(scene.audit(), Ok(()));
}

#[test]
fn the_audit_finds_a_hold_that_ended_without_stripe() {
    let mut scene = Scene::new();
    scene.catch_up();
    for state in [HoldState::Captured(amount(100)), HoldState::Released] {
        scene.rows.holds.get_mut(&hold_key(1)).unwrap().state = state;
        assert_eq!(scene.audit(), Err(Fault::HoldDiffersFromStripe));
    }
}

#[test]
fn only_stripes_own_refusal_is_taken_for_one() {
    let mut scene = Scene::new();
    let create = scene.work(None).unwrap();
    let created = scene.send(&create);
    let confirm = scene.work(Some(created)).unwrap().request;
    let answers = [
        (200, None, "<html>", "unknown"),
        (200, None, r#"{"id":"pi_1/../x","status":"canceled"}"#, "unknown"),
        (200, None, r#"{"id":"pi_1","status":"succeeded","amount_received":-1}"#, "unknown"),
        (200, None, r#"{"id":"pi_1","status":"newly_invented"}"#, "ok"),
        (302, None, "", "failed"),
        (400, None, "Bad Request", "failed"),
        (400, None, r#"{"error":{"type":"idempotency_error"}}"#, "failed"),
        (400, Some(true), r#"{"error":{"type":"invalid_request_error"}}"#, "unknown"),
        (401, None, r#"{"error":{"type":"invalid_request_error","code":"sk_test_Hush1"}}"#, "not_run"),
        (402, Some(false), r#"{"error":{"type":"card_error","message":"Hush"}}"#, "refused"),
        (429, Some(false), "", "failed"),
        (503, Some(true), "", "unknown"),
    ];
    for (status, should_retry, body, expected) in answers {
        let reply: Reply =
            confirm.read(&Response { status, should_retry, is_replayed: false, body: body.as_bytes() });
        assert_eq!(<&str>::from(&reply), expected, "{status} {body}");
        assert!(!format!("{reply:?}").contains("Hush"), "{reply:?}");
    }
}
