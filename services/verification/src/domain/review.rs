//! A ReviewProcess: the assigned reviewers, what each said, and the k-of-n reducer over it.

use quittance_formats::{Timestamp, UserId};
use serde::{Deserialize, Serialize};

use super::contract::Protocol;
use super::finding::{Finding, Outcome};
use super::ids::ProcessId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub id: ProcessId,
    pub protocol: Protocol,
    pub assigned: Vec<UserId>,
    /// In the order received.
    pub responses: Vec<Response>,
    /// One as the process opens, one for each response, and one if the deadline passes.
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Response {
    pub reviewer: UserId,
    pub opinion: Opinion,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Opinion {
    pub decision: Decision,
    pub rationale_md: String,
    pub citations: Vec<String>,
    /// Canonical JSON that describes the reviewer, if it is a program.
    pub agent_configuration: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Decision {
    Accept,
    Reject,
    Abstain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub accepts: usize,
    pub rejects: usize,
    /// Responses that can still come: none after the deadline.
    pub outstanding: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub at: Timestamp,
    pub tally: Tally,
    pub outcome: Option<Outcome>,
}

/// The reducer. It answers as soon as the outstanding responses can no longer change the answer.
pub fn reduce(quorum: usize, Tally { accepts, rejects, outstanding }: Tally) -> Option<Outcome> {
    if accepts >= quorum {
        Some(Outcome::Verified)
    } else if rejects >= quorum {
        Some(Outcome::Refuted)
    } else if accepts.max(rejects) + outstanding < quorum {
        Some(Outcome::Inconclusive)
    } else {
        None
    }
}

impl Process {
    pub fn assign(id: ProcessId, protocol: &Protocol, is_involved: impl Fn(&UserId) -> bool) -> Self {
        let assigned = protocol.reviewers.iter().filter(|user| !is_involved(user)).cloned().collect();
        Self { id, protocol: protocol.clone(), assigned, responses: Vec::new(), steps: Vec::new() }
    }

    pub fn response(&self, reviewer: &UserId) -> Option<&Response> {
        self.responses.iter().find(|response| response.reviewer == *reviewer)
    }

    pub fn outstanding(&self) -> Vec<UserId> {
        self.assigned.iter().filter(|reviewer| self.response(reviewer).is_none()).cloned().collect()
    }

    /// Records a step of the reducer, and returns its finding if that ends the process.
    pub fn step(&mut self, expired: bool, at: Timestamp) -> Option<Finding> {
        let count = |decision| self.responses.iter().filter(|each| each.opinion.decision == decision).count();
        let (accepts, rejects, quorum) =
            (count(Decision::Accept), count(Decision::Reject), self.protocol.quorum);
        let tally =
            Tally { accepts, rejects, outstanding: if expired { 0 } else { self.outstanding().len() } };
        let outcome = reduce(quorum, tally);
        let evidence = format!(
            "Of {} assigned reviewers, {accepts} accepted, {rejects} rejected and {} abstained{}. The quorum is {quorum}.",
            self.assigned.len(),
            count(Decision::Abstain),
            if expired { " by the deadline" } else { "" },
        );
        self.steps.push(Step { at, tally, outcome });
        outcome.map(|outcome| Finding::new(outcome, evidence))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks every panel of up to nine against every way in which the rest could answer.
    #[test]
    fn the_reducer_answers_exactly_when_the_rest_cannot_matter() {
        let tallies = |most| (0..=most).flat_map(move |a| (0..=most - a).map(move |r| (a, r)));
        for reviewers in 1..=9 {
            for quorum in reviewers / 2 + 1..=reviewers {
                for (accepts, rejects) in tallies(reviewers) {
                    for outstanding in 0..=reviewers - accepts - rejects {
                        let mut endings = tallies(outstanding).map(|(more_accepts, more_rejects)| {
                            match (accepts + more_accepts >= quorum, rejects + more_rejects >= quorum) {
                                (true, _) => Outcome::Verified,
                                (_, true) => Outcome::Refuted,
                                _ => Outcome::Inconclusive,
                            }
                        });
                        let certain = endings.next().filter(|first| endings.all(|other| other == *first));
                        assert_eq!(reduce(quorum, Tally { accepts, rejects, outstanding }), certain);
                    }
                }
            }
        }
    }
}
