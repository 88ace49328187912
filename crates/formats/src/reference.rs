//! The backend's own name for a call, a deposit or a withdrawal, such as an order's number.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize};

/// One line of any text. It need not be unique, and is compared exactly as it was given.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub struct Reference(Box<str>);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ReferenceError {
    #[error("must be 1 to {} characters", Reference::MOST_CHARACTERS)]
    Length,
    #[error("must not hold a line break, a tab or another control character")]
    ControlCharacter,
}

impl Reference {
    pub const MOST_CHARACTERS: usize = 255;

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Reference {
    type Err = ReferenceError;

    fn from_str(text: &str) -> Result<Self, ReferenceError> {
        if text.is_empty() || text.chars().nth(Self::MOST_CHARACTERS).is_some() {
            return Err(ReferenceError::Length);
        }
        if text.contains(char::is_control) {
            return Err(ReferenceError::ControlCharacter);
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl From<&Reference> for String {
    fn from(reference: &Reference) -> Self {
        reference.as_str().to_owned()
    }
}

impl<'de> Deserialize<'de> for Reference {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::text::deserialize(deserializer)
    }
}
