//! Whatever happens to a run, in whatever order, it moves only forward and it ends.

use std::time::Duration;

use proptest::prelude::*;
use quittance_formats::{Digest, Timestamp, UserId};
use quittance_verification::domain::Outcome;
use quittance_verification::domain::contract::{
    Contract, Method, Protocol, Requirements, RuleOwner, Source, Stage, Terms, Verifier,
};
use quittance_verification::domain::execution::{Limits, Report};
use quittance_verification::domain::finding::Finding;
use quittance_verification::domain::ids::{ContractId, Key, RevisionId, SubmissionId};
use quittance_verification::domain::problem::Implementation;
use quittance_verification::domain::review::{Decision, Opinion};
use quittance_verification::domain::run::{Attested, Mechanism, Revocation, Run, Trigger};
use quittance_verification::domain::step::{Attestation, Context, Host};
use quittance_verification::domain::submission::{Answer, Attempt, Submission};

const WAIT_MS: u64 = 1000;
/// The submitter, who is also listed as a reviewer and an attester.
const SUBMITTER: usize = 0;

#[derive(Clone, Copy, Debug)]
enum Event {
    /// Time passes until the run is due, and it is claimed.
    Due,
    Executed(Outcome),
    Responded {
        stage: usize,
        by: usize,
        decision: Decision,
    },
    Attested {
        stage: usize,
        by: usize,
        outcome: Outcome,
    },
    Revoked {
        implementation: usize,
    },
    Withdrawn,
}

fn user(number: usize) -> UserId {
    UserId::of_principal(&number.to_string())
}

fn key(stage: usize) -> Key {
    stage.to_string().parse().unwrap()
}

fn method() -> impl Strategy<Value = Method> {
    let people = || (0..4).map(user).collect();
    prop::sample::select(vec![
        Method::Sandbox(Verifier::Module(Limits::default())),
        Method::Review(Protocol {
            instructions_md: String::new(),
            reviewers: people(),
            quorum: 3,
            deadline_ms: WAIT_MS,
        }),
        Method::External(Source {
            system: "lab".into(),
            rule: None,
            attesters: people(),
            deadline_ms: WAIT_MS,
        }),
    ])
}

fn event() -> impl Strategy<Value = Event> {
    let outcome = || prop_oneof![4 => Just(Outcome::Verified), 1 => prop::sample::select(&[Outcome::Refuted, Outcome::Inconclusive, Outcome::Error][..])];
    let decision =
        prop_oneof![4 => Just(Decision::Accept), 2 => Just(Decision::Reject), 1 => Just(Decision::Abstain)];
    prop_oneof![
        8 => Just(Event::Due),
        20 => outcome().prop_map(Event::Executed),
        120 => (0..3_usize, 0..5_usize, decision).prop_map(|(stage, by, decision)| Event::Responded { stage, by, decision }),
        40 => (0..3_usize, 0..5_usize, outcome()).prop_map(|(stage, by, outcome)| Event::Attested { stage, by, outcome }),
        2 => (0..3_usize).prop_map(|implementation| Event::Revoked { implementation }),
        1 => Just(Event::Withdrawn),
    ]
}

struct World {
    terms: Terms,
    implementations: Vec<Implementation>,
    is_withdrawn: bool,
    now: Timestamp,
    run: Run,
}

impl World {
    fn new(methods: Vec<Method>) -> Self {
        let now = Timestamp::default();
        let stages = methods
            .into_iter()
            .enumerate()
            .map(|(stage, method)| Stage { key: key(stage), method })
            .collect();
        let terms =
            Terms { statement_md: String::new(), requirements: Requirements::default(), stages, scale: None };
        let contract = Contract { id: ContractId::named(""), version: 1, terms, created_at: now };
        let implementation = |stage| Implementation {
            id: ContractId::named(key(stage).as_str()).derive(),
            contract_id: contract.id,
            stage_key: key(stage),
            version: 1,
            content_hash: Digest::of(""),
            passed: Vec::new(),
            created_at: now,
            revocation: None,
        };
        let attempt =
            Attempt { revision_id: RevisionId::named(""), user: user(SUBMITTER), on_behalf_of: None };
        let submission = Submission::new(SubmissionId::named(""), attempt, &Answer::default(), now);
        let run = Run::new(submission.first_run(), Trigger::Submission, &submission, &contract, now);
        Self {
            implementations: (0..3).map(implementation).collect(),
            terms: contract.terms,
            is_withdrawn: false,
            now,
            run,
        }
    }

    fn apply(&mut self, event: Event) {
        if let (Event::Due, Some(due_at)) = (event, self.run.due_at(self.now, Duration::from_secs(5))) {
            self.now = due_at;
        }
        let context = Context { terms: &self.terms, implementations: &self.implementations, now: self.now };
        let before = self.run.clone();
        let is_new = match event {
            Event::Due => {
                return self.run.advance(
                    context,
                    Host { image: Digest::of(""), backend: "test" },
                    self.is_withdrawn,
                );
            }
            Event::Executed(outcome) => {
                return self.run.executed(context, &Report::new(Finding::new(outcome, ""), Some(0)));
            }
            Event::Withdrawn => return self.is_withdrawn = true,
            Event::Revoked { implementation } => {
                let revocation = Revocation { at: self.now, by: user(9), reason_md: "Faulty.".into() };
                return self.implementations[implementation].revocation = Some(revocation);
            }
            Event::Responded { stage, by, decision } => {
                let opinion = Opinion {
                    decision,
                    rationale_md: String::new(),
                    citations: Vec::new(),
                    agent_configuration: None,
                };
                self.run.respond(context, &key(stage), user(by), opinion)
            }
            Event::Attested { stage, by, outcome } => {
                let attested = Attested {
                    system: "lab".into(),
                    rule_owner: RuleOwner::Partner,
                    reference: "1".into(),
                    document: None,
                    by: user(by),
                };
                self.run.attest(
                    context,
                    &key(stage),
                    Attestation { attested, finding: Finding::new(outcome, "") },
                )
            }
        };
        assert_eq!(is_new == Ok(true), self.run != before, "a refusal or a repeat changes nothing");
    }

    fn check_step_from(&self, before: &Run) {
        let run = &self.run;
        assert!(run.status() >= before.status() && (before.settled().is_none() || run == before));
        assert!(before.stages.iter().zip(&run.stages).all(|(old, new)| old.settled.is_none() || old == new));
        for (entry, stage) in run.stages.iter().zip(&self.terms.stages) {
            assert_eq!(entry.key, stage.key);
            match (&entry.mechanism, &stage.method) {
                (Mechanism::Sandbox(_), Method::Sandbox(_)) => {}
                (Mechanism::Review(process), Method::Review(_)) => {
                    assert!(process.response(&user(SUBMITTER)).is_none())
                }
                (Mechanism::External(attested), Method::External(_)) => {
                    assert_ne!(attested.by, user(SUBMITTER))
                }
                mismatch => panic!("{mismatch:?}"),
            }
        }
        let (Some(settled), None) = (run.settled(), before.settled()) else { return };
        let outcomes: Vec<_> =
            run.stages.iter().map(|stage| stage.settled.as_ref().unwrap().finding.outcome).collect();
        let is_revoked =
            |id| self.implementations.iter().any(|each| each.id == id && each.revocation.is_some());
        let expected = match outcomes.iter().position(|outcome| *outcome != Outcome::Verified) {
            _ if run.implementations().any(is_revoked) => Outcome::Error,
            Some(failed) => {
                assert_eq!(failed + 1, outcomes.len(), "stages stop at the first that does not pass");
                outcomes[failed]
            }
            None if outcomes.len() == self.terms.stages.len() => Outcome::Verified,
            None => Outcome::Inconclusive,
        };
        assert_eq!(settled.finding.outcome, expected);
    }
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn a_run_moves_only_forward_and_ends_by_itself(
        methods in prop::collection::vec(method(), 1..=3),
        events in prop::collection::vec(event(), 0..150),
    ) {
        let mut world = World::new(methods);
        // In the end nobody answers any more, and every worker dies.
        for event in [Event::Due].into_iter().chain(events).chain([Event::Due; 4]) {
            let before = world.run.clone();
            world.apply(event);
            world.check_step_from(&before);
        }
        prop_assert!(world.run.settled().is_some());
    }
}
