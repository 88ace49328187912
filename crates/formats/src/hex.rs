//! Fixed-size byte strings that are written as lowercase hex: digests, keys and signatures.

use std::{
    fmt,
    io::{self, BufRead},
    str::FromStr,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest as _, Sha256};

/// `N` bytes: hex in JSON and TOML, raw in binary formats.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hex<const N: usize>(pub [u8; N]);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("must be exactly {digits} lowercase hex digits")]
pub struct HexError {
    digits: usize,
}

impl<const N: usize> FromStr for Hex<N> {
    type Err = HexError;

    fn from_str(text: &str) -> Result<Self, HexError> {
        let lowercase = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        let bytes = const_hex::decode_to_array(text).ok().filter(|_| lowercase);
        bytes.map(Self).ok_or(HexError { digits: 2 * N })
    }
}

impl<const N: usize> fmt::Display for Hex<N> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(const_hex::Buffer::<N>::new().format(&self.0))
    }
}

impl<const N: usize> fmt::Debug for Hex<N> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<const N: usize> Serialize for Hex<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_str(const_hex::Buffer::<N>::new().format(&self.0))
        } else {
            serde_bytes::serialize(&self.0, serializer)
        }
    }
}

impl<'de, const N: usize> Deserialize<'de> for Hex<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            crate::text::deserialize(deserializer)
        } else {
            serde_bytes::deserialize(deserializer).map(Self)
        }
    }
}

/// A SHA-256 digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Digest(Hex<32>);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Hex(Sha256::digest(bytes).into()))
    }

    /// The digest of all that `reader` yields, which is never in memory at once.
    pub fn of_reader(reader: impl io::Read) -> io::Result<Self> {
        let (mut reader, mut hasher) = (io::BufReader::with_capacity(1 << 16, reader), Sha256::new());
        while let block @ [_, ..] = reader.fill_buf()? {
            let length = block.len();
            hasher.update(block);
            reader.consume(length);
        }
        Ok(Self(Hex(hasher.finalize().into())))
    }

    /// What a receipt records when there is no output, or one with no canonical form.
    pub fn of_null() -> Self {
        Self::of(b"null")
    }

    /// The digest of a stream: that of its chunks' digests, in hex, one after another.
    pub fn of_stream(chunks: impl IntoIterator<Item = Self>) -> Self {
        Self::of_pieces(chunks.into_iter().map(|chunk| chunk.to_string()))
    }

    pub(crate) fn of_pieces(pieces: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        let mut hasher = Sha256::new();
        for piece in pieces {
            hasher.update(piece);
        }
        Self(Hex(hasher.finalize().into()))
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0.0
    }
}

impl FromStr for Digest {
    type Err = HexError;

    fn from_str(text: &str) -> Result<Self, HexError> {
        text.parse().map(Self)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
