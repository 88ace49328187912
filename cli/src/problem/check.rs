//! `problem check`: what publishing and submitting would do, with no server.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use clap::Args;
use quittance_verification::{
    domain::{document::Sha256, execution::Report, ids::Key},
    rehearsal::Rehearsal,
};

use super::folder::{Folder, MEND};
use crate::{
    output::{Field, Output, Record},
    upload::Work,
};

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    folder: Folder,
    #[command(flatten)]
    work: Work,
    /// Write each stage's log and evidence files under DIR/STAGE
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

impl Check {
    pub fn run(self, out: Output) -> anyhow::Result<()> {
        let answer = self.work.is_given().then(|| self.work.read()).transpose()?;
        let rehearsal = Rehearsal::new(&self.folder.read()?).context(MEND)?;
        let problem = &rehearsal.problem;
        let conformance = problem.candidates.iter().map(|candidate| {
            Record::default()
                .with("stage_key", candidate.key.as_str())
                .with("cases", format!("{0}/{0}", candidate.cases.len()))
                .with("content_hash", Sha256(candidate.content_hash).to_string())
        });
        let reports = answer.map(|answer| rehearsal.run(&answer)).transpose()?;
        if let Some(folder) = &self.save {
            for (stage, report) in reports.iter().flatten() {
                let folder = folder.join(stage.as_str());
                write_out(&folder, report)
                    .with_context(|| format!("cannot write to {}", folder.display()))?;
            }
        }
        let stages = reports.map(|reports| reports.iter().map(describe).collect::<Field>());
        let record = Record::default()
            .with("slug", problem.slug.as_str())
            .with("conformance", conformance.collect::<Field>());
        out.record(&record.with_some("stages", stages))
    }
}

fn describe((stage, report): &(Key, Report)) -> Record {
    Record::default()
        .with("stage_key", stage.as_str())
        .with("result", report.finding.outcome.to_string())
        .with_some("score", report.finding.score)
        .with("evidence_md", report.finding.evidence_md.as_str())
        .with_some("evidence_hash", report.evidence_hash.map(|hash| Sha256(hash).to_string()))
}

/// Refuses a folder that exists: older files in it would pass for this run's evidence.
fn write_out(folder: &Path, report: &Report) -> std::io::Result<()> {
    folder.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::create_dir(folder)?;
    fs::write(folder.join("log"), &report.log.bytes)?;
    for (path, content) in &report.evidence {
        let path = folder.join("evidence").join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, content)?;
    }
    Ok(())
}
