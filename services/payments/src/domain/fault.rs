//! States of the ledger that no sequence of commands can reach, and so only damage explains.

use super::{Balances, Entry, Hold};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Fault {
    #[error("the entries of one transaction sum to {0}, not to zero")]
    Unbalanced(i64),
    #[error("the hold's entries are not those that its terms and state call for")]
    HoldDiffersFromEntries,
    #[error("the hold's refunds add up to more than it captured")]
    RefundsExceedCapture,
    #[error("the ledger has entries for this hold, but not the hold")]
    EntriesWithoutHold,
    #[error("the account's balances exceed its entries by {} available and {} held", .0.available, .0.held)]
    BalanceDiffersFromEntries(Balances),
    #[error("entry {0} of the account's statement does not follow from the one before it")]
    BrokenStatement(i64),
    #[error("the row's columns disagree with its body")]
    DamagedRow,
}

/// Checks all the `entries` of one source, in the order of their ids, against its hold if it has one.
///
/// Once every source passes and balances match entries, each `held` is the sum of its open holds.
pub fn check_source(hold: Option<&Hold>, entries: &[Entry]) -> Result<(), Fault> {
    for posting in entries.chunk_by(|one, next| one.id.step == next.id.step) {
        let sum = posting.iter().fold(Balances::default(), |sum, entry| sum + entry.change).total();
        if sum != 0 {
            return Err(Fault::Unbalanced(sum));
        }
    }
    match hold {
        Some(hold) if hold.refundable().is_none() => Err(Fault::RefundsExceedCapture),
        Some(hold) if !has_its_entries(hold, entries) => Err(Fault::HoldDiffersFromEntries),
        None if entries.iter().any(|entry| entry.cause.requested.is_none()) => Err(Fault::EntriesWithoutHold),
        _ => Ok(()),
    }
}

fn has_its_entries(hold: &Hold, entries: &[Entry]) -> bool {
    let postings =
        Vec::from_iter(hold.opening().into_iter().chain(hold.ending()).chain(hold.refund_postings()));
    let expected = postings.iter().flat_map(|posting| {
        posting.numbered_legs().map(|(id, leg)| (id, &leg.account, leg.change, posting.cause_of(leg)))
    });
    let stored = entries.iter().map(|entry| (entry.id, &entry.account, entry.change, entry.cause.clone()));
    hold.state.is_open() == hold.ended_at.is_none() && expected.eq(stored)
}
