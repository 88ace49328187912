//! The verifier protocol: what a module is given, how it can end, and what each ending means.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use quittance_formats::{Digest, first_that_applies};
use serde::{Deserialize, Serialize};

use super::contract::Scale;
use super::finding::{Finding, Outcome};

/// Files by relative path, such as `submission/assignment`.
pub type Files = BTreeMap<String, Bytes>;

/// The most for an artifact, a module, an attested document or any other single file.
pub const MAX_FILE_BYTES: usize = 16 << 20;
pub const MAX_OUTPUT_ENTRIES: usize = 256;
pub const MAX_OPEN_FILES: usize = 256;

/// A trap has no exit code of its own; this is the one that a shell shows for an abort.
const EXIT_TRAPPED: i32 = 134;
const EXIT_OUR_FAILURE: i32 = 125;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// About one unit an instruction. Unlike the deadline, it runs out at the same place on every machine.
    pub fuel: u64,
    #[serde(with = "humantime_serde")]
    pub deadline: Duration,
    pub memory_bytes: usize,
    pub output_bytes: usize,
    pub log_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            fuel: 10_000_000_000,
            deadline: Duration::from_secs(30),
            memory_bytes: 128 << 20,
            output_bytes: 4 << 20,
            log_bytes: 64 << 10,
        }
    }
}

impl Limits {
    /// Names the first limit that a contract may not ask for.
    pub fn out_of_range(&self) -> Option<&'static str> {
        let millis = self.deadline.as_millis();
        first_that_applies([
            (!(1..=1_000_000_000_000).contains(&self.fuel), "`fuel` must be from 1 to 10^12"),
            (!(1..=600_000).contains(&millis), "`deadline` must be from 1ms to 10min"),
            (!(1..=1 << 30).contains(&self.memory_bytes), "`memory_bytes` must be from 1 to 1073741824"),
            (!(1..=64 << 20).contains(&self.output_bytes), "`output_bytes` must be from 1 to 67108864"),
            (!(1..=1 << 20).contains(&self.log_bytes), "`log_bytes` must be from 1 to 1048576"),
        ])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Limit {
    Fuel,
    #[strum(to_string = "time (its deadline)")]
    Deadline,
    Memory,
    #[strum(to_string = "call stack")]
    CallStack,
    #[strum(to_string = "output bytes")]
    OutputBytes,
    #[strum(to_string = "output files")]
    OutputFiles,
    #[strum(to_string = "open files")]
    OpenFiles,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Exit(i32),
    Limit(Limit),
    Trap(String),
    /// The fault was ours.
    Failure(String),
}

/// Stdout and stderr, in the order written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Log {
    pub bytes: Vec<u8>,
    pub truncated: bool,
}

impl Log {
    /// Past `ceiling`, the log keeps its head, up to the last whole character.
    pub fn write(&mut self, bytes: &[u8], ceiling: usize) {
        if self.truncated {
            return;
        }
        let room = ceiling - self.bytes.len();
        self.bytes.extend(&bytes[..bytes.len().min(room)]);
        if bytes.len() > room {
            self.truncated = true;
            let torn = self.bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
            self.bytes.truncate(self.bytes.len() - torn);
        }
    }

    pub fn is_silent(&self) -> bool {
        self.bytes.is_empty() && !self.truncated
    }
}

/// What a module did, before anyone has judged it.
#[derive(Clone, Debug)]
pub struct Execution {
    pub ending: Ending,
    pub duration: Duration,
    pub result_json: Option<Bytes>,
    pub evidence: Files,
    pub log: Log,
}

/// How one sandbox stage went.
#[derive(Clone, Debug)]
pub struct Report {
    pub finding: Finding,
    pub exit_code: Option<i32>,
    pub duration: Option<Duration>,
    /// A run keeps only the hash.
    pub evidence: Files,
    pub evidence_hash: Option<Digest>,
    pub log: Log,
}

impl Report {
    pub fn new(finding: Finding, exit_code: Option<i32>) -> Self {
        Self {
            finding,
            exit_code,
            duration: None,
            evidence: Files::new(),
            evidence_hash: None,
            log: Log::default(),
        }
    }

    pub fn failure(cause: &str) -> Self {
        let finding = Finding::new(Outcome::Error, format!("The verification service failed: {cause}."));
        Self::new(finding, Some(EXIT_OUR_FAILURE))
    }

    pub fn limit(limit: Limit) -> Self {
        let evidence = format!("The verifier was stopped at its limit of {limit}.");
        Self::new(Finding::new(Outcome::Inconclusive, evidence), None)
    }

    /// A verdict needs both a clean exit and a good `result.json`, so no crash can pass for one.
    /// `scale` is given for the scoring stage.
    pub fn of(execution: Execution, scale: Option<&Scale>) -> Self {
        let error = |evidence: String, code| Self::new(Finding::new(Outcome::Error, evidence), Some(code));
        let report = match execution.ending {
            Ending::Limit(limit) => Self::limit(limit),
            Ending::Trap(trap) => error(format!("The verifier crashed ({trap})."), EXIT_TRAPPED),
            Ending::Failure(cause) => Self::failure(&cause),
            Ending::Exit(0) => match read_result(execution.result_json.as_deref(), scale) {
                Ok(finding) => Self::new(finding, Some(0)),
                Err(fault) => error(format!("The verifier exited 0, but /output/result.json {fault}."), 0),
            },
            Ending::Exit(code) => error(format!("The verifier exited with code {code}."), code),
        };
        Self {
            duration: Some(execution.duration),
            evidence_hash: tree_digest(&execution.evidence),
            evidence: execution.evidence,
            log: execution.log,
            ..report
        }
    }
}

fn read_result(text: Option<&[u8]>, scale: Option<&Scale>) -> Result<Finding, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct ResultFile {
        result: Outcome,
        #[serde(default)]
        score: Option<f64>,
        #[serde(default)]
        evidence_md: Option<String>,
    }

    let text = text.ok_or("is missing")?;
    // Serde would also take an array for a struct.
    if !text.trim_ascii_start().starts_with(b"{") {
        return Err("is not a JSON object".into());
    }
    let file: ResultFile = serde_json::from_slice(text).map_err(|error| format!("is malformed: {error}"))?;
    let score = match (file.result, scale, file.score) {
        (Outcome::Error, ..) => return Err("says `error`, which only the service may".into()),
        (Outcome::Verified, Some(scale), Some(score)) if scale.contains(score) => Some(score),
        (Outcome::Verified, Some(scale), _) => {
            return Err(format!("says `verified` with no score from {} to {}", scale.min, scale.max));
        }
        _ => None,
    };
    Ok(Finding { score, ..Finding::new(file.result, file.evidence_md.unwrap_or_default()) })
}

/// The `sha256sum` of what `sha256sum` prints for the files, in path order.
fn tree_digest(files: &Files) -> Option<Digest> {
    let listing: String =
        files.iter().map(|(path, bytes)| format!("{}  {path}\n", Digest::of(bytes))).collect();
    (!files.is_empty()).then(|| Digest::of(listing))
}
