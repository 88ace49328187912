//! Quittance's formats: canonical JSON, digests, money, grants and receipts. Nothing here does I/O.

pub mod constraint;
pub mod finding;
pub mod grant;
pub mod json;
pub mod keys;
pub mod receipt;

mod card;
mod fee;
mod hex;
mod id;
mod money;
mod name;
mod reference;
mod state;
mod text;
mod time;

pub use card::CardRefusal;
pub use fee::{BasisPoints, BasisPointsError, FeeRate, Split};
pub use hex::{Digest, Hex, HexError};
pub use id::{BountyId, Id, IdError, IdKind, OperationId, RevisionId, RunId, SubmissionId};
pub use money::{Amount, AmountError, Rail};
pub use name::{AccountId, Currency, NameError, RequestId, SellerId, Tenant, ToolName, UserId};
pub use reference::{Reference, ReferenceError};
pub use state::State;
pub use time::{TimeError, Timestamp};

/// Reads a table of rules: the value in the first row whose condition holds.
pub fn first_that_applies<T>(rules: impl IntoIterator<Item = (bool, T)>) -> Option<T> {
    rules.into_iter().find_map(|(applies, value)| applies.then_some(value))
}
