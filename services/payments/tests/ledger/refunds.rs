//! Refunds: a row for each request, with its answer.

use quittance_formats::{Split, Timestamp};
use quittance_payments::domain::{Error, Outcome, RefundRefusal::*};

use crate::{commands::*, rows::Rows};

const NOW: Timestamp = Timestamp::from_seconds(0);

/// Alice has paid bob `units` under hold 1. Her hold 2 is open, and her hold 3 was released.
fn after_a_capture(units: i64) -> Rows {
    let mut rows = Rows::default();
    rows.commit(&["alice", "bob", "house"].map(|name| create(name, "USD")), NOW);
    rows.commit(&[create("abroad", "EUR"), deposit("d", "alice", 1000), deposit("d", "house", 1000)], NOW);
    rows.commit(&[1, 2, 3].map(|number| hold(number, "alice", "bob", 300)), NOW);
    rows.commit(&[capture(1, units), release(3)], NOW);
    rows
}

fn refunded(units: i64) -> Outcome {
    Outcome::Refund(Ok(Split { amount: amount(units), fee: amount(0) }))
}

#[test]
fn refunds_are_idempotent_and_never_pass_the_capture() {
    let (mut rows, refused) = (after_a_capture(100), |refusal| Outcome::Refund(Err(refusal)));
    let table = [
        (refund(1, 1, "bob", Some(30)), refunded(30)),
        (refund(1, 1, "bob", Some(30)), refunded(30)),
        (refund(1, 1, "bob", Some(31)), Outcome::Error(Error::ChangedRefund)),
        (refund(1, 2, "house", Some(71)), refused(ExceedsCapture)),
        (refund(1, 3, "abroad", None), refused(UnknownFunder)),
        (refund(1, 4, "clearing:USD", None), refused(UnknownFunder)),
        (refund(1, 5, "bob", Some(0)), Outcome::Error(Error::ZeroAmount)),
        (refund(2, 1, "bob", None), Outcome::Error(Error::RefundOfOpenHold)),
        (refund(3, 1, "bob", None), refused(ExceedsCapture)),
        (refund(1, 6, "house", None), refunded(70)),
        (refund(1, 6, "house", None), refunded(70)),
        (refund(1, 7, "bob", None), refused(ExceedsCapture)),
    ];
    for (command, expected) in table {
        assert_eq!(rows.apply(command.clone(), NOW), expected, "{command:?}");
    }
    let available = |name| rows.accounts[&account_key(name)].balances.available;
    assert_eq!(["alice", "bob", "house"].map(available), [700, 70, 930]);
}

#[test]
fn a_refusal_for_funds_stands_when_the_money_comes() {
    let mut rows = after_a_capture(100);
    rows.apply(withdraw("w", "bob", 100), NOW);
    assert_eq!(rows.apply(refund(1, 1, "bob", None), NOW), Outcome::Refund(Err(InsufficientFunds)));
    rows.apply(deposit("d", "bob", 100), NOW);
    assert_eq!(rows.apply(refund(1, 1, "bob", None), NOW), Outcome::Refund(Err(InsufficientFunds)));
    assert_eq!(rows.apply(refund(1, 2, "bob", None), NOW), refunded(100));
}

#[test]
fn a_hold_takes_250_refunds_each_with_entries_of_its_own() {
    let mut rows = after_a_capture(300);
    for id in 0..250 {
        assert_eq!(rows.apply(refund(1, id, "bob", Some(1)), NOW), refunded(1));
    }
    assert_eq!(rows.apply(refund(1, 250, "bob", Some(1)), NOW), Outcome::Refund(Err(TooMany)));
    let ids = std::collections::BTreeSet::from_iter(rows.entries.iter().map(|entry| entry.id));
    assert_eq!(ids.len(), rows.entries.len());
}
