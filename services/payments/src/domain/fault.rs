//! States of the ledger that no sequence of commands can reach, and so only damage explains.

use super::{Balances, Cause, Entry, Hold, Posting, Transfer};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Fault {
    #[error("the entries of one transaction sum to {0}, not to zero")]
    Unbalanced(i64),
    #[error("the hold's entries are not those that its terms and state call for")]
    HoldDiffersFromEntries,
    #[error("the hold's state is not what Stripe last reported of its PaymentIntent")]
    HoldDiffersFromStripe,
    #[error("the hold's refunds add up to more than it captured")]
    RefundsExceedCapture,
    #[error("the ledger has entries for this hold, but not the hold")]
    EntriesWithoutHold,
    #[error("the entries of one of its transfers are not those that its order and state call for")]
    TransferDiffersFromEntries,
    #[error("the ledger has entries for one of its transfers, but not the transfer")]
    EntriesWithoutTransfer,
    #[error("the account's balances exceed its entries by {} available and {} held", .0.available, .0.held)]
    BalanceDiffersFromEntries(Balances),
    #[error("entry {0} of the account's statement does not follow from the one before it")]
    BrokenStatement(i64),
    #[error("one of its rows cannot be read, or has columns that disagree with its body")]
    DamagedRow,
}

/// Checks all the `entries` of one source, in the order of their ids, against its hold if it has one.
///
/// Once every source passes and balances match entries, each `held` is the sum of its open holds and payouts.
pub fn check_source(hold: Option<&Hold>, entries: &[Entry]) -> Result<(), Fault> {
    for posting in entries.chunk_by(|one, next| one.id.step == next.id.step) {
        let sum = posting.iter().fold(Balances::default(), |sum, entry| sum + entry.change).total();
        if sum != 0 {
            return Err(Fault::Unbalanced(sum));
        }
    }
    match hold {
        Some(hold) if hold.refundable().is_none() => Err(Fault::RefundsExceedCapture),
        Some(Hold { card: Some(payment), state, .. }) if !payment.bears_out(*state) => {
            Err(Fault::HoldDiffersFromStripe)
        }
        Some(hold) if !has_its_entries(hold, entries) => Err(Fault::HoldDiffersFromEntries),
        None if entries.iter().any(|entry| entry.cause.requested.is_none()) => Err(Fault::EntriesWithoutHold),
        _ => Ok(()),
    }
}

fn has_its_entries(hold: &Hold, entries: &[Entry]) -> bool {
    let postings =
        Vec::from_iter(hold.opening().into_iter().chain(hold.ending()).chain(hold.refund_postings()));
    hold.state.has_ended() == hold.ended_at.is_some() && are_written(&postings, entries)
}

/// Checks the same `entries` against their transfer, if they are a transfer's.
pub fn check_transfer(transfer: Option<&Transfer>, entries: &[Entry]) -> Result<(), Fault> {
    let Some(transfer) = transfer else {
        let is_orphan = entries.iter().any(|entry| entry.cause.requested.is_some());
        return if is_orphan { Err(Fault::EntriesWithoutTransfer) } else { Ok(()) };
    };
    let mut postings = vec![transfer.order.posting(transfer.entry.cause.at)];
    postings.extend(transfer.ending_posting());
    if are_written(&postings, entries) { Ok(()) } else { Err(Fault::TransferDiffersFromEntries) }
}

/// An entry may be dated later than its posting, to keep its account's statement in order.
fn are_written(postings: &[Posting], entries: &[Entry]) -> bool {
    let mut entries = entries.iter();
    let has_each_leg = postings.iter().all(|posting| {
        posting.numbered_legs().all(|(id, leg)| {
            entries.next().is_some_and(|entry| {
                let cause = Cause { at: entry.cause.at.max(posting.cause.at), ..posting.cause_of(leg) };
                (entry.id, &entry.account, entry.change, &entry.cause)
                    == (id, &leg.account, leg.change, &cause)
            })
        })
    });
    has_each_leg && entries.next().is_none()
}
