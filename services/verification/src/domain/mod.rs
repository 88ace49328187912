//! The rules of verification. Nothing here does I/O, reads a clock or makes an id.

pub mod bounty;
pub mod builtin;
pub mod contract;
pub mod delivery;
pub mod document;
pub mod execution;
pub mod finding;
pub mod folder;
pub mod ids;
pub mod problem;
pub mod projection;
pub mod publication;
pub mod review;
pub mod run;
pub mod sale;
pub mod schema;
pub mod standard;
pub mod step;
pub mod submission;
pub mod verdict;

pub use builtin::compare_digests;
pub use finding::Outcome;
pub use projection::project;

/// Why a run does not take a review or an attestation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("this stage of the run is not assigned to you")]
    NotAssigned,
    #[error("the run is not waiting at this stage")]
    StageNotOpen,
    #[error("a different answer is already recorded, and answers cannot be changed")]
    AlreadyAnswered,
}

/// Text as people save it: a byte-order mark and CRLF change nothing.
pub fn text(bytes: &[u8]) -> Option<String> {
    Some(str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
