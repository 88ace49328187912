//! Verifies a receipt on each line of a file, on all cores, with a few batches in memory.

use std::{io::BufRead, path::Path, pin::pin};

use anyhow::{Context, ensure};
use futures::{TryStreamExt, stream};
use indicatif::ProgressBar;
use quittance_formats::{
    json::{Canonical, MOST_DEPTH},
    keys::KeySet,
};

use super::{
    check,
    lines::{self, Line},
};
use crate::{
    input::{self, MAX_BYTES},
    output::{JsonList, Output, Record, printable, progress},
    parallel,
};

/// Names each bad line as it comes to it, and fails if there is any.
pub async fn verify(source: impl BufRead, path: &Path, keys: KeySet, out: Output) -> anyhow::Result<()> {
    let progress = progress_through(path);
    let batches =
        lines::batches(progress.wrap_read(source)).map(|it| it.with_context(|| input::cannot_read(path)));
    let mut batches = pin!(parallel::map(stream::iter(batches), move |batch| check_all(&batch, &keys)));

    let (mut bad_lines, mut verified, mut failed) = (JsonList::new(out, "bad_lines"), 0_u64, 0_u64);
    while let Some(verdicts) = batches.try_next().await? {
        for (line, verdict) in verdicts {
            match verdict {
                Ok(()) => verified += 1,
                Err(error) => {
                    progress.suspend(|| report(out, &mut bad_lines, line, &error))?;
                    failed += 1;
                }
            }
        }
        progress.set_message(format!("{verified} verified, {failed} failed"));
    }
    progress.finish_and_clear();

    ensure!(verified + failed > 0, "{} has no receipts", input::name(path));
    bad_lines.finish(&Record::default().with("verified", verified).with("failed", failed))?;
    out.say(format_args!("{verified} verified, {failed} failed."))?;
    ensure!(failed == 0, "{} does not verify on {failed} of its lines", input::name(path));
    Ok(())
}

fn check_all(batch: &[Line], keys: &KeySet) -> Vec<(u64, Result<(), String>)> {
    let verify = |line: &Line| -> anyhow::Result<Record> {
        let text = line.text.as_ref().with_context(|| format!("it is over {} MiB long", MAX_BYTES >> 20))?;
        check::verify(&Canonical::parse_within(text, MOST_DEPTH).context("it is not JSON")?, keys)
    };
    batch
        .iter()
        .map(|line| (line.number, verify(line).map(drop).map_err(|error| format!("{error:#}"))))
        .collect()
}

fn report(out: Output, bad_lines: &mut JsonList, line: u64, error: &str) -> anyhow::Result<()> {
    bad_lines.add(&[Record::default().with("line", line).with("error", error)])?;
    out.say(format_args!("line {line}: {}", printable(error)))
}

/// A pipe has no length, and so no bar.
fn progress_through(path: &Path) -> ProgressBar {
    let file = path.metadata().ok().filter(|file| file.is_file() && path != "-");
    file.map_or_else(progress::spinner, |file| progress::bar(file.len()))
}
