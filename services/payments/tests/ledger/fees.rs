//! Fees: a row for each request, with what alice, bob and the platform then have available.

use quittance_formats::{Split, Timestamp};
use quittance_payments::domain::{Command, EntryKind, Error, Outcome, RefundRefusal};

use crate::{commands::*, rows::Rows};

const NOW: Timestamp = Timestamp::from_seconds(0);

fn opened() -> Rows {
    let mut rows = Rows::default();
    rows.commit(&[create("alice", "USD"), create("bob", "USD"), deposit("d", "alice", 1000)], NOW);
    rows
}

/// Alice holds 200 for bob, at 10% plus 5.
fn held(number: u8) -> Command {
    with_fee(hold(number, "alice", "bob", 200), 1000, 5)
}

#[track_caller]
fn check(table: &[(Command, [i64; 3])]) -> Rows {
    let mut rows = opened();
    for (command, expected) in table {
        rows.apply(command.clone(), NOW);
        let available = |name| rows.accounts.get(&account_key(name)).map_or(0, |it| it.balances.available);
        assert_eq!(["alice", "bob", "fees:USD"].map(available), *expected, "{command:?}");
    }
    rows
}

#[test]
fn the_fee_is_taken_from_what_is_captured_in_the_same_posting() {
    let rows =
        check(&[(held(1), [800, 0, 0]), (capture(1, 109), [891, 94, 15]), (capture(1, 109), [891, 94, 15])]);
    let ending = rows.entries.iter().filter(|entry| entry.id.step == 1);
    let expected = [
        ("alice", EntryKind::Capture, -109),
        ("bob", EntryKind::Capture, 109),
        ("bob", EntryKind::Fee, -15),
        ("fees:USD", EntryKind::Fee, 15),
    ];
    assert_eq!(
        Vec::from_iter(ending.map(|it| (it.account.as_str(), it.cause.kind, it.change.total()))),
        expected
    );
}

#[test]
fn only_a_charge_has_a_fee_and_never_more_than_itself() {
    check(&[
        (held(1), [800, 0, 0]),
        (release(1), [1000, 0, 0]),
        (held(2), [800, 0, 0]),
        (capture(2, 0), [1000, 0, 0]),
        (held(3), [800, 0, 0]),
        (capture(3, 3), [997, 0, 3]),
        (with_fee(prepay(4, "alice", "bob", 100), 1000, 5), [897, 85, 18]),
    ]);
}

#[test]
fn refunds_return_the_fee_though_the_payee_has_only_its_share() {
    check(&[
        (held(1), [800, 0, 0]),
        (capture(1, 100), [900, 85, 15]),
        (refund(1, 1, "bob", Some(33)), [933, 56, 11]),
        (refund(1, 2, "bob", Some(33)), [966, 28, 6]),
        (refund(1, 3, "bob", None), [1000, 0, 0]),
    ]);
}

#[test]
fn a_refund_needs_the_platform_to_have_its_share() {
    let mut rows = check(&[
        (held(1), [800, 0, 0]),
        (capture(1, 100), [900, 85, 15]),
        (withdraw("w", "fees:USD", 15), [900, 85, 0]),
    ]);
    let refused = |refusal| Outcome::Refund(Err(refusal));
    assert_eq!(rows.apply(refund(1, 1, "bob", None), NOW), refused(RefundRefusal::FeeUncovered));
    rows.apply(deposit("d", "fees:USD", 99), NOW);
    assert_eq!(rows.apply(refund(1, 1, "bob", None), NOW), refused(RefundRefusal::FeeUncovered));
    assert_eq!(rows.apply(refund(1, 2, "fees:USD", None), NOW), refused(RefundRefusal::InsufficientFunds));
    let whole = Split { amount: amount(100), fee: amount(15) };
    assert_eq!(rows.apply(refund(1, 3, "bob", None), NOW), Outcome::Refund(Ok(whole)));
}

#[test]
fn the_rate_is_part_of_the_hold_and_the_fee_account_is_the_ledgers_to_open() {
    let mut rows = check(&[(held(1), [800, 0, 0])]);
    let changed = rows.apply(hold(1, "alice", "bob", 200), NOW);
    assert_eq!(changed, Outcome::Error(Error::ChangedHold { field: "fee" }));
    let taken = rows.apply(create("fees:EUR", "USD"), NOW);
    assert_eq!(taken, Outcome::Error(Error::FeeAccount("fees:EUR".parse().unwrap())));
}
