//! What a stage, or a whole run, established.

use serde::{Deserialize, Serialize};

/// The specification's limit on `evidence_md`, in code points.
pub const MAX_EVIDENCE_CHARS: usize = 20_000;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Verified,
    /// The only outcome that says anything against the work.
    Refuted,
    Inconclusive,
    Error,
}

impl Outcome {
    /// The specification's wording, for people.
    pub fn label(self) -> &'static str {
        match self {
            Self::Verified => "Verified",
            Self::Refuted => "Did not satisfy the verifier",
            Self::Inconclusive => "Could not determine",
            Self::Error => "Verification error",
        }
    }

    /// Whether the question was answered, one way or the other.
    pub fn is_decisive(self) -> bool {
        matches!(self, Self::Verified | Self::Refuted)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub outcome: Outcome,
    /// Present only when the outcome is `verified`.
    pub score: Option<f64>,
    pub evidence_md: String,
}

impl Finding {
    /// Evidence past the limit is cut, and says so.
    pub fn new(outcome: Outcome, evidence_md: impl Into<String>) -> Self {
        const NOTICE: &str = "\n\n[The evidence was cut at its limit of 20000 characters.]";
        let mut evidence_md = evidence_md.into();
        let mut starts = evidence_md.char_indices().map(|(start, _)| start);
        if let Some(cut) = starts.nth(MAX_EVIDENCE_CHARS - NOTICE.len())
            && starts.nth(NOTICE.len() - 1).is_some()
        {
            evidence_md.replace_range(cut.., NOTICE);
        }
        Self { outcome, score: None, evidence_md }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evidence_is_cut_only_past_its_limit_in_characters() {
        let evidence = |length| Finding::new(Outcome::Verified, "€".repeat(length)).evidence_md;
        assert_eq!(evidence(MAX_EVIDENCE_CHARS), "€".repeat(MAX_EVIDENCE_CHARS));
        let cut = evidence(MAX_EVIDENCE_CHARS + 1);
        assert_eq!(cut.chars().count(), MAX_EVIDENCE_CHARS);
        assert!(cut.ends_with("characters.]"));
    }
}
