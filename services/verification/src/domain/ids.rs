//! The ids of the objects around a run, and the names that a contract gives to its parts.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use quittance_formats::id_type;
pub use quittance_formats::{RevisionId, SubmissionId};
use serde::{Deserialize, Serialize};

id_type!(pub ContractId, Contracts, "vct_");
id_type!(pub ImplementationId, Implementations, "vfi_");
id_type!(pub AttemptId, Attempts, "att_");
id_type!(pub ArtifactId, Artifacts, "art_");
id_type!(pub ProtocolId, Protocols, "rpt_");
id_type!(pub ProcessId, Processes, "rpr_");

/// A stage's key or a role's name. It is safe in a path, a URL and Markdown.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Key(Cow<'static, str>);

#[derive(Debug, thiserror::Error)]
#[error("must be 1 to 40 lowercase letters, digits or `_`")]
pub struct KeyError;

impl Key {
    pub(super) const fn fixed(key: &'static str) -> Self {
        Self(Cow::Borrowed(key))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Key {
    type Error = KeyError;

    fn try_from(key: String) -> Result<Self, KeyError> {
        let plain = key.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        if plain && (1..=40).contains(&key.len()) { Ok(Self(key.into())) } else { Err(KeyError) }
    }
}

impl FromStr for Key {
    type Err = KeyError;

    fn from_str(key: &str) -> Result<Self, KeyError> {
        key.to_owned().try_into()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}
