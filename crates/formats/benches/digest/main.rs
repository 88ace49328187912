//! Times `quittance digest` against `serde_json_canonicalizer` with SHA-256, each as a whole process.
//!
//! `cargo bench -p quittance-formats --bench digest -- /PATH/TO/quittance [SEED]`
//!
//! GNU time, as `time` on the path, reports the peak memory.

mod inputs;

use std::{
    env,
    ffi::OsStr,
    fs,
    process::{Command, Output},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use quittance_formats::Digest;

/// The rival runs in this program, with the allocator that `quittance` has.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

const ROUNDS: usize = 7;

fn main() -> Result<()> {
    let arguments = Vec::from_iter(env::args().skip(1).filter(|argument| argument != "--bench"));
    match arguments.as_slice() {
        [flag, file] if flag == "--rival" => rival(file),
        [quittance] => compare(quittance, 1),
        [quittance, seed] => compare(quittance, seed.parse().context("the seed must be a whole number")?),
        _ => bail!("give the absolute path of a release build of quittance, and optionally a seed"),
    }
}

fn rival(file: &str) -> Result<()> {
    let value: serde_json::Value = serde_json::from_slice(&fs::read(file)?)?;
    println!("{}", Digest::of(serde_json_canonicalizer::to_vec(&value)?));
    // Freeing the tree would count against it.
    std::process::exit(0)
}

fn compare(quittance: &str, seed: u64) -> Result<()> {
    let (file, this_program) = (tempfile::NamedTempFile::new()?, env::current_exe()?);
    let ours = [quittance.as_ref(), "digest".as_ref(), file.path().as_os_str()];
    let theirs = [this_program.as_os_str(), "--rival".as_ref(), file.path().as_os_str()];

    println!(
        "Medians of {ROUNDS} runs on {} MiB. Memory is the peak over the input's size.\n",
        inputs::SIZE >> 20
    );
    println!("| Input | Quittance, ms | Rival, ms | Times as fast | Quittance's memory | Rival's memory |");
    println!("|---|---|---|---|---|---|");
    for shape in inputs::SHAPES {
        fs::write(&file, shape.generate(seed))?;
        let (mut our_times, mut their_times) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let (our_digest, their_digest) =
                (timed(&ours, &mut our_times)?, timed(&theirs, &mut their_times)?);
            ensure!(our_digest == their_digest, "the digests of {} differ", shape.name);
        }
        let (our_ms, their_ms) = (median_ms(our_times), median_ms(their_times));
        println!(
            "| {} | {our_ms:.0} | {their_ms:.0} | {:.1} | {:.1} | {:.1} |",
            shape.name,
            their_ms / our_ms,
            peak_bytes(&ours)? / inputs::SIZE as f64,
            peak_bytes(&theirs)? / inputs::SIZE as f64,
        );
    }
    Ok(())
}

/// Returns what `command` prints, and adds the time it took to `times`.
fn timed(command: &[&OsStr], times: &mut Vec<Duration>) -> Result<Vec<u8>> {
    let start = Instant::now();
    let output = run(Command::new(command[0]).args(&command[1..]))?;
    times.push(start.elapsed());
    Ok(output.stdout)
}

fn median_ms(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}

fn peak_bytes(command: &[&OsStr]) -> Result<f64> {
    let output = run(Command::new("time").arg("--format=%M").args(command))?;
    Ok(str::from_utf8(&output.stderr)?.trim().parse::<f64>()? * 1024.0)
}

fn run(command: &mut Command) -> Result<Output> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output)
}
