//! Checks a problem folder, and answers to it, with no server and no record.

use crate::domain::Outcome;
use crate::domain::execution::{Files, Report};
use crate::domain::folder::Problem;
use crate::domain::ids::Key;
use crate::domain::submission::Answer;
use crate::judge::{Compiler, Judge, fill};

/// A folder that a server would accept as the first revision of its problem.
pub struct Rehearsal {
    pub problem: Problem,
    /// One for each candidate.
    judges: Vec<Judge>,
}

impl Rehearsal {
    /// Reads the folder and runs its conformance cases.
    pub fn new(folder: &Files) -> anyhow::Result<Self> {
        let (problem, compiler) = (Problem::read(folder).map_err(anyhow::Error::msg)?, Compiler::new()?);
        let (mut judges, mut objections) = (Vec::new(), Vec::new());
        for candidate in &problem.candidates {
            let judge = compiler.admit("", candidate, &problem.blobs).map_err(anyhow::Error::msg)?;
            objections.extend(
                candidate.cases.iter().filter_map(|case| judge.objection(candidate, case, &problem.blobs)),
            );
            judges.push(judge);
        }
        anyhow::ensure!(objections.is_empty(), "conformance failed: {}", objections.join(" | "));
        Ok(Self { problem, judges })
    }

    /// Runs the sandbox stages in order, up to the first that does not pass. Stages for people are left out.
    pub fn run(&self, answer: &Answer) -> anyhow::Result<Vec<(Key, Report)>> {
        let Problem { terms, edition, candidates, blobs, .. } = &self.problem;
        let sizes = answer.artifacts.iter().map(|(role, bytes)| (role, bytes.len() as u64));
        if let Some(unmet) = terms.requirements.unmet(&sizes.collect(), &answer.summary_md) {
            anyhow::bail!(unmet);
        }
        let mut reports = Vec::new();
        for (candidate, judge) in candidates.iter().zip(&self.judges) {
            let mut input = fill(edition.files_for(candidate.stage), blobs);
            input.extend(answer.files(&terms.requirements));
            let report = judge.run(&input, candidate.scale.as_ref());
            let passed = report.finding.outcome == Outcome::Verified;
            reports.push((candidate.key.clone(), report));
            if !passed {
                break;
            }
        }
        Ok(reports)
    }
}
