//! Verifies a receipt on each line of a file, on all cores, with a few batches in memory.

use std::{io::BufRead, num::NonZero, path::Path, sync::Arc};

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use quittance_formats::{
    json::{Canonical, MOST_DEPTH},
    keys::KeySet,
};

use super::lines::{self, Line};
use crate::{
    input::{self, MAX_BYTES},
    output::{Output, Record, printable, progress},
};

const JSON_START: &str = r#"{"bad_lines":["#;

/// Names each bad line as it comes to it, and fails if there is any.
pub async fn verify(source: impl BufRead, path: &Path, keys: KeySet, out: Output) -> anyhow::Result<()> {
    let (keys, progress) = (Arc::new(keys), progress_through(path));
    // One batch more than there are cores, so that none idles while the next is read.
    let in_flight = std::thread::available_parallelism().map_or(1, NonZero::get) + 1;
    let tasks = lines::batches(progress.wrap_read(source)).map(|batch| {
        let keys = keys.clone();
        async move {
            let batch = batch.with_context(|| input::cannot_read(path))?;
            anyhow::Ok(tokio::task::spawn_blocking(move || check_all(&batch, &keys)).await?)
        }
    });
    let mut batches = std::pin::pin!(stream::iter(tasks).buffered(in_flight));

    let (mut verified, mut failed) = (0_u64, 0_u64);
    while let Some(verdicts) = batches.try_next().await? {
        for (line, verdict) in verdicts {
            match verdict {
                Ok(()) => verified += 1,
                Err(error) => {
                    progress.suspend(|| report(out, line, &error, failed == 0))?;
                    failed += 1;
                }
            }
        }
        progress.set_message(format!("{verified} verified, {failed} failed"));
    }
    progress.finish_and_clear();

    ensure!(verified + failed > 0, "{} has no receipts", input::name(path));
    if out.json {
        let start = if failed == 0 { JSON_START } else { "" };
        out.document(&format!("{start}],\"verified\":{verified},\"failed\":{failed}}}\n"))?;
    }
    out.say(format_args!("{verified} verified, {failed} failed."))?;
    ensure!(failed == 0, "{} does not verify on {failed} of its lines", input::name(path));
    Ok(())
}

fn check_all(batch: &[Line], keys: &KeySet) -> Vec<(u64, Result<(), String>)> {
    let check = |line: &Line| -> anyhow::Result<Record> {
        let text = line.text.as_ref().with_context(|| format!("it is over {} MiB long", MAX_BYTES >> 20))?;
        super::verify(&Canonical::parse_within(text, MOST_DEPTH).context("it is not JSON")?, keys)
    };
    batch
        .iter()
        .map(|line| (line.number, check(line).map(drop).map_err(|error| format!("{error:#}"))))
        .collect()
}

fn report(out: Output, line: u64, error: &str, is_first: bool) -> anyhow::Result<()> {
    if !out.json {
        return out.say(format_args!("line {line}: {}", printable(error)));
    }
    let bad_line = serde_json::to_string(&Record::default().with("line", line).with("error", error))?;
    out.document(&format!("{}{bad_line}", if is_first { JSON_START } else { "," }))
}

/// A pipe has no length, and so no bar.
fn progress_through(path: &Path) -> ProgressBar {
    let file = path.metadata().ok().filter(|file| file.is_file() && path != "-");
    file.map_or_else(progress::spinner, |file| progress::bar(file.len()))
}
