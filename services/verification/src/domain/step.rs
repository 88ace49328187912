//! Every transition of a run. Status only moves forward, and nothing here touches a finished run.

use std::time::Duration;

use quittance_formats::{Digest, RunId, Timestamp, UserId};

use super::Refusal;
use super::contract::{Contract, Method, Terms, Verifier};
use super::execution::Report;
use super::finding::{Finding, Outcome};
use super::ids::{ImplementationId, Key, ProcessId};
use super::problem::{Blob, Implementation, Lineage};
use super::review::{Opinion, Process, Response};
use super::run::{Attested, Captured, Mechanism, Progress, Run, Sandboxed, Settled, StageResult, Trigger};
use super::submission::Submission;

/// A stage that keeps taking its worker down with it must not go round the queue for ever.
const MAX_LOST_LEASES: u8 = 3;

pub const BUILTIN_BACKEND: &str = "quittance-builtin";

/// The program that executes sandbox stages.
#[derive(Clone, Copy, Debug)]
pub struct Host {
    pub image: Digest,
    pub backend: &'static str,
}

/// What a transition may depend on besides the run.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub terms: &'a Terms,
    /// All that the contract has, revoked or not.
    pub implementations: &'a [Implementation],
    pub now: Timestamp,
}

/// An attester's report, already judged by the stage's rule owner.
#[derive(Clone, Debug)]
pub struct Attestation {
    pub attested: Attested,
    pub finding: Finding,
}

/// Names one execution of one stage. Every claim makes another, so a worker that lost its lease can write nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    stage: usize,
    lost: u8,
}

pub fn withdrawn() -> Finding {
    Finding::new(Outcome::Inconclusive, "The submission was withdrawn before this stage could examine it.")
}

impl Run {
    /// A queued run or, if the submission's requirements are unmet, one that has already ended.
    pub fn new(
        id: RunId,
        trigger: Trigger,
        submission: &Submission,
        contract: &Contract,
        now: Timestamp,
    ) -> Self {
        let requirements = &contract.terms.requirements;
        let sizes = submission.artifacts.iter().map(|artifact| (&artifact.role, artifact.size_bytes));
        let progress =
            requirements.unmet(&sizes.collect(), &submission.summary_md).map_or(Progress::Ready, |unmet| {
                Progress::Finished(Settled { at: now, finding: Finding::new(Outcome::Inconclusive, unmet) })
            });
        let artifacts = requirements.roles.iter().filter_map(|role| submission.artifact(&role.name));
        Self {
            id,
            submission_id: submission.id,
            attempt: submission.attempt.clone(),
            contract_id: contract.id,
            trigger,
            artifacts: artifacts.cloned().collect(),
            summary_included: requirements.summary,
            created_at: now,
            started_at: None,
            reached: 0,
            stages: Vec::new(),
            progress,
            sale: submission.sale.clone(),
        }
    }

    /// When the run next needs [`Run::advance`], unless something else moves it first.
    pub fn due_at(&self, now: Timestamp, lease: Duration) -> Option<Timestamp> {
        match self.progress {
            Progress::Ready => Some(now),
            Progress::Executing { .. } => Some(now + lease),
            Progress::Waiting { until, .. } => Some(until),
            Progress::Finished(_) => None,
        }
    }

    pub fn lease(&self) -> Option<Lease> {
        match self.progress {
            Progress::Executing { lost_leases } => Some(Lease { stage: self.reached, lost: lost_leases }),
            _ => None,
        }
    }

    /// Moves a run that is due. If it then has a lease, the caller must execute its last stage.
    pub fn advance(&mut self, context: Context, host: Host, is_withdrawn: bool) {
        match self.progress {
            Progress::Ready => self.begin_stage(context, host, is_withdrawn),
            Progress::Executing { lost_leases } if lost_leases + 1 == MAX_LOST_LEASES => {
                self.executed(context, &Report::failure("three workers in a row stopped during this stage"));
            }
            Progress::Executing { lost_leases } => {
                self.progress = Progress::Executing { lost_leases: lost_leases + 1 };
                // The same entry, but perhaps another release of the service.
                if let Some(StageResult { mechanism: Mechanism::Sandbox(sandboxed), .. }) =
                    self.stages.last_mut()
                {
                    sandboxed.runtime_image = host.image;
                    if sandboxed.backend != BUILTIN_BACKEND {
                        sandboxed.backend = host.backend.into();
                    }
                }
            }
            Progress::Waiting { .. } if self.stages.len() == self.reached => self.reduce(context, true),
            Progress::Waiting { .. } => self.stop(context, "No attestation came before its deadline."),
            Progress::Finished(_) => {}
        }
    }

    /// Records how the sandbox stage in progress went.
    pub fn executed(&mut self, context: Context, report: &Report) {
        if let Progress::Executing { .. } = self.progress
            && let Some(StageResult { mechanism: Mechanism::Sandbox(sandboxed), .. }) = self.stages.last_mut()
        {
            let log = &report.log;
            sandboxed.exit_code = report.exit_code;
            sandboxed.duration_ms = report.duration.and_then(|duration| duration.as_millis().try_into().ok());
            sandboxed.evidence_hash = report.evidence_hash;
            sandboxed.log =
                (!log.is_silent()).then(|| Captured { blob: Blob::of(&log.bytes), truncated: log.truncated });
            self.settle(context, report.finding.clone());
        }
    }

    /// Records a reviewer's one response. A repeat changes nothing, and returns false.
    pub fn respond(
        &mut self,
        context: Context,
        stage: &Key,
        reviewer: UserId,
        opinion: Opinion,
    ) -> Result<bool, Refusal> {
        let process = self.stage(stage).and_then(StageResult::review);
        let process =
            process.filter(|process| process.assigned.contains(&reviewer)).ok_or(Refusal::NotAssigned)?;
        if let Some(first) = process.response(&reviewer) {
            return if first.opinion == opinion { Ok(false) } else { Err(Refusal::AlreadyAnswered) };
        }
        self.waiting_at(context, stage)?;
        if let Some(StageResult { mechanism: Mechanism::Review(process), .. }) = self.stages.last_mut() {
            process.responses.push(Response { reviewer, opinion, at: context.now });
        }
        self.reduce(context, false);
        Ok(true)
    }

    /// Records the one attestation of an external stage. A repeat changes nothing, and returns false.
    pub fn attest(
        &mut self,
        context: Context,
        stage: &Key,
        attestation: Attestation,
    ) -> Result<bool, Refusal> {
        let Attestation { attested, finding } = attestation;
        let attester = attested.by.clone();
        let mechanism = Mechanism::External(attested);
        if let Some(first) = self.stage(stage) {
            let same_finding = first.settled.as_ref().is_some_and(|settled| settled.finding == finding);
            return if same_finding && first.mechanism == mechanism {
                Ok(false)
            } else {
                Err(Refusal::AlreadyAnswered)
            };
        }
        let started_at = self.waiting_at(context, stage)?;
        if !self.awaited().contains(&attester) {
            return Err(Refusal::NotAssigned);
        }
        self.stages.push(StageResult { key: stage.clone(), mechanism, started_at, settled: None });
        self.settle(context, finding);
        Ok(true)
    }

    fn begin_stage(&mut self, context: Context, host: Host, is_withdrawn: bool) {
        let (stage, now) = (&context.terms.stages[self.reached], context.now);
        self.reached += 1;
        self.started_at.get_or_insert(now);
        let entry =
            |mechanism| StageResult { key: stage.key.clone(), mechanism, started_at: now, settled: None };
        match &stage.method {
            Method::Sandbox(_) | Method::Review(_) if is_withdrawn => {
                self.stop(context, &withdrawn().evidence_md)
            }
            Method::Sandbox(verifier) => match Lineage::of(&stage.key, context.implementations).current() {
                None => self.stop(context, "It has no implementation that is conforming and not revoked."),
                Some(implementation) => {
                    let backend =
                        if let Verifier::Module(_) = verifier { host.backend } else { BUILTIN_BACKEND };
                    let sandboxed =
                        Sandboxed::new(implementation.id, implementation.content_hash, host.image, backend);
                    self.stages.push(entry(Mechanism::Sandbox(sandboxed)));
                    self.progress = Progress::Executing { lost_leases: 0 };
                }
            },
            Method::Review(protocol) => {
                let id = ProcessId::named(format!("{}/{}", self.id, stage.key));
                let process = Process::assign(id, protocol, |user| self.involves(user));
                self.stages.push(entry(Mechanism::Review(process)));
                self.progress =
                    Progress::Waiting { on: Vec::new(), since: now, until: now + protocol.deadline() };
                self.reduce(context, false);
            }
            Method::External(source) => {
                let on: Vec<_> =
                    source.attesters.iter().filter(|user| !self.involves(user)).cloned().collect();
                if on.is_empty() {
                    return self.stop(context, "Nobody but the submitter or the buyer could attest it.");
                }
                self.progress = Progress::Waiting { on, since: now, until: now + source.deadline() };
            }
        }
    }

    /// Since when the run has waited at `stage`, if it still does.
    fn waiting_at(&self, context: Context, stage: &Key) -> Result<Timestamp, Refusal> {
        match self.progress {
            Progress::Waiting { since, until, .. }
                if context.now < until && context.terms.stages[self.reached - 1].key == *stage =>
            {
                Ok(since)
            }
            _ => Err(Refusal::StageNotOpen),
        }
    }

    fn reduce(&mut self, context: Context, expired: bool) {
        if let Progress::Waiting { on, .. } = &mut self.progress
            && let Some(StageResult { mechanism: Mechanism::Review(process), .. }) = self.stages.last_mut()
        {
            *on = process.outstanding();
            if let Some(finding) = process.step(expired, context.now) {
                self.settle(context, finding);
            }
        }
    }

    /// Ends the stage in progress, and with it the run unless it passed and others follow.
    fn settle(&mut self, context: Context, finding: Finding) {
        let (outcome, evidence) = (finding.outcome, finding.evidence_md.clone());
        if let Some(stage) = self.stages.last_mut() {
            stage.settled = Some(Settled { at: context.now, finding });
        }
        if outcome == Outcome::Verified && self.reached < context.terms.stages.len() {
            self.progress = Progress::Ready;
        } else {
            self.finish(context, outcome, &evidence);
        }
    }

    /// Ends the run at a stage that has no entry, since no mechanism ever took it on.
    fn stop(&mut self, context: Context, why: &str) {
        let stage = &context.terms.stages[self.reached - 1].key;
        self.finish(context, Outcome::Inconclusive, &format!("The run stopped at stage `{stage}`. {why}"));
    }

    fn finish(&mut self, context: Context, outcome: Outcome, why: &str) {
        let implementation = |id| context.implementations.iter().find(|each| each.id == id);
        let mut account: Vec<_> =
            self.stages.iter().filter_map(|stage| stage.account(implementation)).collect();
        let revoked =
            self.implementations().filter_map(implementation).find(|each| each.revocation.is_some());
        let (outcome, why) = match revoked {
            Some(revoked) => (Outcome::Error, format!("{} was revoked while the run was open.", revoked.id)),
            None => (outcome, why.to_owned()),
        };
        account.push(why);
        let score = self.stages.iter().find_map(|stage| stage.settled.as_ref()?.finding.score);
        let finding = Finding {
            score: score.filter(|_| outcome == Outcome::Verified),
            ..Finding::new(outcome, account.join("\n\n").trim_end())
        };
        self.progress = Progress::Finished(Settled { at: context.now, finding });
    }
}

impl StageResult {
    /// The stage's sentence in the run's evidence.
    fn account<'a>(&self, find: impl Fn(ImplementationId) -> Option<&'a Implementation>) -> Option<String> {
        let how = match &self.mechanism {
            Mechanism::Sandbox(sandboxed) => {
                let Implementation { id, passed, .. } = find(sandboxed.implementation_id)?;
                format!("under implementation {id} (conformance {0}/{0})", passed.len())
            }
            Mechanism::Review(process) => format!("by review process {}", process.id),
            Mechanism::External(attested) => format!("as attested by {}", attested.by),
        };
        Some(format!("Stage `{}`: {}, {how}.", self.key, self.settled.as_ref()?.finding.outcome))
    }
}

impl Sandboxed {
    pub fn new(
        implementation_id: ImplementationId,
        content_hash: Digest,
        image: Digest,
        backend: &str,
    ) -> Self {
        Self {
            implementation_id,
            content_hash,
            runtime_image: image,
            backend: backend.to_owned(),
            exit_code: None,
            duration_ms: None,
            evidence_hash: None,
            log: None,
        }
    }
}
