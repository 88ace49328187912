//! Ids that Quittance makes: a prefix and 32 lowercase hex digits, such as `op_0198…`.

use std::{cmp::Ordering, fmt, hash::Hash, marker::PhantomData, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::Uuid;

use crate::{Digest, Hex, Timestamp};

/// What an [`Id`] names. Declare one with [`id_type!`](crate::id_type).
pub trait IdKind: Copy + Ord + Hash {
    const PREFIX: &'static str;
}

/// Ids of one kind sort as their text does.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Id<K: IdKind>(Hex<16>, PhantomData<K>);

/// Declares a type of id: `id_type!(pub RunId, Runs, "vrn_");`.
#[macro_export]
macro_rules! id_type {
    ($(#[$doc:meta])* $visibility:vis $name:ident, $kind:ident, $prefix:literal) => {
        #[doc(hidden)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility enum $kind {}

        impl $crate::IdKind for $kind {
            const PREFIX: &'static str = $prefix;
        }

        $(#[$doc])*
        $visibility type $name = $crate::Id<$kind>;
    };
}

id_type!(pub OperationId, Operations, "op_");
id_type!(pub RunId, Runs, "vrn_");
id_type!(pub RevisionId, Revisions, "prv_");
id_type!(pub SubmissionId, Submissions, "sub_");
id_type!(
    /// A bounty has the digits of the operation that holds its prize.
    pub BountyId, Bounties, "bty_"
);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("must be `{prefix}` followed by 32 lowercase hex digits")]
pub struct IdError {
    prefix: &'static str,
}

impl<K: IdKind> Id<K> {
    /// A fresh id, which sorts after those that this process made before it.
    pub fn generate() -> Self {
        Self::from_bytes(Uuid::now_v7().into_bytes())
    }

    /// The bound that every id generated before `time` sorts below.
    pub fn first_at(time: Timestamp) -> Self {
        Self::from_bytes(u128::try_from(time.millis()).unwrap_or(0).saturating_mul(1 << 80).to_be_bytes())
    }

    /// When the id was generated, by that machine's clock.
    pub fn generated_at(self) -> Timestamp {
        Timestamp::from_millis(i64::try_from(u128::from_be_bytes(self.0.0) >> 80).unwrap_or(0))
    }

    pub const fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(Hex(bytes), PhantomData)
    }

    /// The id that always goes with `text`.
    pub fn named(text: impl AsRef<[u8]>) -> Self {
        let digest = Digest::of(text);
        Self::from_bytes(std::array::from_fn(|index| digest.as_bytes()[index]))
    }

    /// The id of another kind with the same digits, such as the run of an operation.
    pub fn derive<Other: IdKind>(self) -> Id<Other> {
        Id(self.0, PhantomData)
    }

    pub fn as_bytes(&self) -> &[u8; 16] {
        &self.0.0
    }
}

impl OperationId {
    /// The run that checks its output. The first has the same digits, and retries sort beside it.
    pub fn run(self, retries: u8) -> RunId {
        let mut digits = *self.as_bytes();
        digits[15] ^= retries;
        RunId::from_bytes(digits)
    }
}

impl<K: IdKind> Ord for Id<K> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl<K: IdKind> PartialOrd for Id<K> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<K: IdKind> FromStr for Id<K> {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let digits = text.strip_prefix(K::PREFIX).and_then(|digits| digits.parse().ok());
        digits.map(|digits| Self(digits, PhantomData)).ok_or(IdError { prefix: K::PREFIX })
    }
}

impl<K: IdKind> fmt::Display for Id<K> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", K::PREFIX, self.0)
    }
}

impl<K: IdKind> fmt::Debug for Id<K> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<K: IdKind> Serialize for Id<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de, K: IdKind> Deserialize<'de> for Id<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            crate::text::deserialize(deserializer)
        } else {
            Hex::deserialize(deserializer).map(|digits| Self(digits, PhantomData))
        }
    }
}
