//! Every rule about money. Nothing here does I/O or reads a clock.
//!
//! A store loads the rows that its [`Command`]s name into a [`Ledger`], applies the commands in order,
//! and saves what changed.

mod account;
mod books;
pub mod card;
mod command;
mod entry;
mod error;
mod fault;
mod hold;
mod ledger;
mod refund;
mod transfer;

pub use account::{Account, AccountKey, Balances};
pub use books::{Cutoff, Period, Summary};
pub use command::{Command, Outcome};
pub use entry::{Cause, Entry, EntryId, EntryKind, Leg, Posting, Requested, SourceId, Step};
pub use error::Error;
pub use fault::{Fault, check_source, check_transfer};
pub use hold::{Ending, Hold, HoldKey, HoldState, Refusal, Standing, Terms};
pub use ledger::Ledger;
pub use refund::{Refund, RefundOrder, RefundRefusal};
pub use transfer::{Direction, PayoutReport, PayoutResult, Transfer, TransferKey, TransferOrder};
