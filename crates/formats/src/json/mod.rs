//! Canonical JSON: RFC 8785, except that an integer literal that fits 64 bits keeps its exact digits.

mod decimal;
mod draft;
mod number;
mod parser;
mod pointer;
mod scan;
mod stream;
mod string;

use std::{borrow::Cow, fmt};

use bytes::Bytes;
pub use pointer::{Pointer, PointerError};
use serde::Serialize;
pub use stream::streamed_digest;

use crate::Digest;

/// How deep arrays and objects may nest, unless an operator says otherwise.
pub const DEFAULT_DEPTH: usize = 128;

/// The most that an operator may allow, since the parser recurses.
pub const MOST_DEPTH: usize = 1024;

/// One JSON value in canonical form. Cloning is cheap, and `Debug` shows only the size.
#[derive(Clone, PartialEq, Eq)]
pub struct Canonical(Bytes);

impl Canonical {
    /// Reads JSON text, which may start with a byte-order mark.
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self, JsonError> {
        Self::parse_within(text, DEFAULT_DEPTH)
    }

    pub fn parse_within(text: impl AsRef<[u8]>, max_depth: usize) -> Result<Self, JsonError> {
        parser::canonicalize(text.as_ref(), max_depth.min(MOST_DEPTH)).map(|bytes| Self(bytes.into()))
    }

    /// The canonical form of one of our own documents.
    ///
    /// # Panics
    /// If `document` is not JSON by its very type, such as a map whose keys are not strings.
    pub fn of(document: &impl Serialize) -> Self {
        let mut text = Vec::with_capacity(2048);
        serde_json::to_writer(&mut text, document).expect("the type serializes as JSON");
        Self::parse_within(text, MOST_DEPTH).expect("the type serializes with unique keys")
    }

    /// The array that holds `items`.
    pub fn array(items: &[Self]) -> Self {
        let items = items.iter().map(Self::as_bytes).collect::<Vec<_>>().join(&b',');
        Self([b"[", items.as_slice(), b"]"].concat().into())
    }

    /// Wraps bytes that came from [`Canonical::as_bytes`], without reading them again.
    pub fn from_stored(bytes: impl Into<Bytes>) -> Self {
        Self(bytes.into())
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&self.0)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_text(&self) -> Cow<'_, str> {
        // `from_utf8` checks valid text several times faster than the lossy call does.
        simdutf8::basic::from_utf8(&self.0).map_or_else(|_| String::from_utf8_lossy(&self.0), Cow::Borrowed)
    }

    pub fn into_bytes(self) -> Bytes {
        self.0
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}

impl fmt::Display for Canonical {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.as_text())
    }
}

impl fmt::Debug for Canonical {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Canonical({} bytes)", self.size())
    }
}

/// Why text has no canonical form. It names the place and never quotes the text, which may be unpaid output.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{fault} at line {line}, column {column}")]
pub struct JsonError {
    pub fault: Fault,
    pub line: usize,
    pub column: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("invalid UTF-8")]
    InvalidUtf8,
    #[error("unexpected end of text")]
    UnexpectedEnd,
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("duplicate key")]
    DuplicateKey,
    #[error("unescaped control character in a string")]
    ControlCharacter,
    #[error("invalid escape")]
    InvalidEscape,
    #[error("lone surrogate")]
    LoneSurrogate,
    #[error("number too large for a double")]
    Overflow,
    #[error("integer that neither 64 bits nor a double can hold exactly")]
    InexactInteger,
    #[error("nesting deeper than the limit of {0}")]
    TooDeep(usize),
    #[error("more than 4 GiB of canonical text")]
    TooLarge,
}

/// A fault, and the offset of the byte where it lies.
type Misread = (Fault, usize);

fn expected(what: &'static str, text: &[u8], at: usize) -> Misread {
    (if at < text.len() { Fault::Expected(what) } else { Fault::UnexpectedEnd }, at)
}

impl JsonError {
    fn locate(text: &[u8], (fault, at): Misread) -> Self {
        let lines = text[..at.min(text.len())].split(|byte| *byte == b'\n');
        let is_first_byte = |byte: &&u8| **byte & 0xC0 != 0x80;
        let column = lines.clone().next_back().map_or(0, |line| line.iter().filter(is_first_byte).count());
        Self { fault, line: lines.count(), column: column + 1 }
    }
}
