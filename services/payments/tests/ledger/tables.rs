//! Each row is a time in milliseconds, a command, its outcome, and the balances after it: what alice
//! has available and held, and what bob has. Alice starts with 1000.

use quittance_formats::{Amount, Timestamp};
use quittance_payments::domain::{Command, HoldState, Outcome, PayoutResult::*, Standing};

use crate::{commands::*, rows::Rows};

const MAX: i64 = (1 << 53) - 1;

#[track_caller]
fn check(table: &[(i64, Command, &str, [i64; 3])]) {
    let mut rows = Rows::default();
    let opening =
        [create("alice", "USD"), create("bob", "USD"), create("eve", "EUR"), deposit("d0", "alice", 1000)];
    rows.commit(&opening, Timestamp::default());
    for (number, (millis, command, outcome, balances)) in (1..).zip(table) {
        let actual = describe(rows.apply(command.clone(), Timestamp::from_millis(*millis)));
        let [alice, bob] = ["alice", "bob"].map(|name| rows.accounts[&account_key(name)].balances);
        assert_eq!(
            (actual.as_str(), [alice.available, alice.held, bob.available]),
            (*outcome, *balances),
            "row {number}"
        );
    }
}

fn describe(outcome: Outcome) -> String {
    let standing = |Standing { state, remaining, .. }| match state {
        HoldState::Authorizing => "authorizing".into(),
        HoldState::Open => format!("open for {remaining:?}"),
        HoldState::Captured(amount) => format!("captured {amount}"),
        HoldState::Released => "released".into(),
        HoldState::Expired => "expired".into(),
        HoldState::Refused(refusal) => format!("refused: {refusal:?}"),
    };
    match outcome {
        Outcome::Account(account) => format!("{} {}", account.balances.available, account.currency),
        Outcome::Transfer(it) => match it.result() {
            Some(result) => result.to_string(),
            None => format!("entry {} leaves {}", it.entry.sequence, it.entry.balances.available),
        },
        Outcome::CutOff(at) => at.to_string(),
        Outcome::Standing(it) => standing(it),
        Outcome::Conflict(it) => format!("conflict: {}", standing(it)),
        Outcome::Refund(result) => format!("{result:?}"),
        Outcome::Pending(_) | Outcome::Job(_) => format!("{outcome:?}"),
        Outcome::Error(error) => format!("{error:?}").replace('"', ""),
    }
}

#[test]
fn a_hold_is_captured_once() {
    check(&[
        (0, hold(1, "alice", "bob", 100), "open for 10s", [900, 100, 0]),
        (4000, hold(1, "alice", "bob", 100), "open for 6s", [900, 100, 0]),
        (4000, capture(1, 101), "CaptureTooLarge { held: Amount(100) }", [900, 100, 0]),
        (4000, capture(1, 60), "captured 60", [940, 0, 60]),
        (4000, capture(1, 60), "captured 60", [940, 0, 60]),
        (4000, capture(1, 70), "conflict: captured 60", [940, 0, 60]),
        (4000, release(1), "conflict: captured 60", [940, 0, 60]),
        (20_000, expire(1), "captured 60", [940, 0, 60]),
        (20_000, hold(1, "alice", "bob", 100), "captured 60", [940, 0, 60]),
    ]);
}

#[test]
fn a_hold_is_released_once() {
    check(&[
        (0, hold(1, "alice", "bob", 100), "open for 10s", [900, 100, 0]),
        (0, release(1), "released", [1000, 0, 0]),
        (0, release(1), "released", [1000, 0, 0]),
        (0, capture(1, 100), "conflict: released", [1000, 0, 0]),
        (0, hold(2, "alice", "bob", 100), "open for 10s", [900, 100, 0]),
        (0, capture(2, 0), "captured 0", [1000, 0, 0]),
        (0, release(2), "conflict: captured 0", [1000, 0, 0]),
    ]);
}

#[test]
fn a_tombstone_turns_a_late_hold_away() {
    check(&[
        (0, capture(1, 100), "UnknownHold(op_01010101010101010101010101010101)", [1000, 0, 0]),
        (0, release(1), "released", [1000, 0, 0]),
        (0, hold(1, "alice", "bob", 100), "released", [1000, 0, 0]),
        (0, prepay(1, "alice", "bob", 100), "released", [1000, 0, 0]),
        (0, capture(1, 100), "conflict: released", [1000, 0, 0]),
    ]);
}

#[test]
fn expiry_wins_from_its_very_millisecond() {
    check(&[
        (0, hold(1, "alice", "bob", 100), "open for 10s", [900, 100, 0]),
        (0, hold(2, "alice", "bob", 100), "open for 10s", [800, 200, 0]),
        (0, hold(3, "alice", "bob", 100), "open for 10s", [700, 300, 0]),
        (0, hold(4, "alice", "bob", 100), "open for 10s", [600, 400, 0]),
        (9999, expire(1), "open for 1ms", [600, 400, 0]),
        (9999, capture(1, 100), "captured 100", [600, 300, 100]),
        (10_000, capture(2, 100), "conflict: expired", [700, 200, 100]),
        (10_000, release(3), "conflict: expired", [800, 100, 100]),
        (10_000, expire(4), "expired", [900, 0, 100]),
        // A clock that goes back revives nothing.
        (0, capture(4, 100), "conflict: expired", [900, 0, 100]),
    ]);
}

#[test]
fn a_refusal_is_final() {
    check(&[
        (0, hold(1, "alice", "bob", 1001), "refused: InsufficientFunds", [1000, 0, 0]),
        (0, deposit("d1", "alice", 1), "entry 2 leaves 1001", [1001, 0, 0]),
        (0, hold(1, "alice", "bob", 1001), "refused: InsufficientFunds", [1001, 0, 0]),
        (0, capture(1, 1001), "conflict: refused: InsufficientFunds", [1001, 0, 0]),
        (0, release(1), "conflict: refused: InsufficientFunds", [1001, 0, 0]),
        (0, hold(2, "nobody", "bob", 1), "refused: UnknownPayer", [1001, 0, 0]),
        (0, hold(3, "alice", "nobody", 1), "refused: UnknownPayee", [1001, 0, 0]),
        (0, hold(4, "alice", "eve", 1), "refused: CurrencyMismatch", [1001, 0, 0]),
        (0, hold(5, "alice", "bob", 0), "ZeroAmount", [1001, 0, 0]),
    ]);
}

#[test]
fn held_money_cannot_be_spent_again() {
    check(&[
        (0, hold(1, "alice", "bob", 600), "open for 10s", [400, 600, 0]),
        (0, hold(2, "alice", "bob", 401), "refused: InsufficientFunds", [400, 600, 0]),
        (0, prepay(3, "alice", "bob", 401), "refused: InsufficientFunds", [400, 600, 0]),
        (
            0,
            withdraw("w", "alice", 401),
            "InsufficientFunds { account: AccountId(alice), available: 400 }",
            [400, 600, 0],
        ),
        (0, withdraw("w", "alice", 400), "entry 3 leaves 0", [0, 600, 0]),
        (0, capture(1, 600), "captured 600", [0, 0, 600]),
    ]);
}

#[test]
fn a_repeated_hold_is_compared_on_all_but_its_lifetime() {
    let changed = |change: fn(&mut Command)| {
        let mut command = hold(1, "alice", "bob", 100);
        change(&mut command);
        command
    };
    let longer = changed(|it| {
        if let Command::Hold { lifetime, .. } = it {
            *lifetime *= 2
        }
    });
    let in_euros = changed(|it| {
        if let Command::Hold { terms, .. } = it {
            terms.currency = "EUR".parse().unwrap()
        }
    });
    check(&[
        (0, hold(1, "alice", "bob", 100), "open for 10s", [900, 100, 0]),
        (0, longer, "open for 10s", [900, 100, 0]),
        (0, hold(1, "bob", "bob", 100), "ChangedHold { field: payer }", [900, 100, 0]),
        (0, hold(1, "alice", "alice", 100), "ChangedHold { field: payee }", [900, 100, 0]),
        (0, hold(1, "alice", "bob", 99), "ChangedHold { field: amount }", [900, 100, 0]),
        (0, in_euros, "ChangedHold { field: currency }", [900, 100, 0]),
        (0, prepay(1, "alice", "bob", 100), "ChangedHold { field: rail }", [900, 100, 0]),
    ]);
}

#[test]
fn a_prepayment_is_charged_at_once_and_for_good() {
    check(&[
        (0, prepay(1, "alice", "bob", 100), "captured 100", [900, 0, 100]),
        (0, prepay(1, "alice", "bob", 100), "captured 100", [900, 0, 100]),
        (0, release(1), "conflict: captured 100", [900, 0, 100]),
        (0, capture(1, 60), "conflict: captured 100", [900, 0, 100]),
        (20_000, capture(1, 100), "captured 100", [900, 0, 100]),
    ]);
}

#[test]
fn a_payer_may_pay_itself_what_it_has() {
    check(&[
        (0, hold(1, "alice", "alice", 1000), "open for 10s", [0, 1000, 0]),
        (0, capture(1, 700), "captured 700", [1000, 0, 0]),
        (0, prepay(2, "alice", "alice", 1000), "captured 1000", [1000, 0, 0]),
        (0, prepay(3, "alice", "alice", 1001), "refused: InsufficientFunds", [1000, 0, 0]),
    ]);
}

#[test]
fn accounts_and_transfers_are_idempotent() {
    check(&[
        (0, create("alice", "USD"), "1000 USD", [1000, 0, 0]),
        (
            0,
            create("alice", "EUR"),
            "OtherCurrency { account: AccountId(alice), currency: Currency(USD) }",
            [1000, 0, 0],
        ),
        (0, withdraw("w", "alice", 300), "entry 2 leaves 700", [700, 0, 0]),
        (0, deposit("d0", "alice", 1000), "entry 1 leaves 1000", [700, 0, 0]),
        (0, deposit("d0", "alice", 999), "ChangedTransfer { field: amount }", [700, 0, 0]),
        (0, withdraw("d0", "alice", 1000), "ChangedTransfer { field: direction }", [700, 0, 0]),
        (0, deposit("d0", "bob", 5), "entry 1 leaves 5", [700, 0, 5]),
        (0, deposit("d1", "bob", 0), "ZeroAmount", [700, 0, 5]),
        (0, deposit("d1", "nobody", 1), "UnknownAccount(AccountId(nobody))", [700, 0, 5]),
    ]);
}

#[test]
fn a_payout_is_held_until_it_ends_once() {
    check(&[
        (0, pay_out("p1", "alice", 600), "entry 2 leaves 400", [400, 600, 0]),
        (0, pay_out("p1", "alice", 600), "entry 2 leaves 400", [400, 600, 0]),
        (0, withdraw("p1", "alice", 600), "ChangedTransfer { field: direction }", [400, 600, 0]),
        (0, hold(1, "alice", "bob", 401), "refused: InsufficientFunds", [400, 600, 0]),
        (0, end_payout("p1", "alice", Failed), "failed", [1000, 0, 0]),
        (0, end_payout("p1", "alice", Failed), "failed", [1000, 0, 0]),
        (0, end_payout("p1", "alice", Confirmed), "PayoutEnded(Failed)", [1000, 0, 0]),
        (0, pay_out("p1", "alice", 600), "failed", [1000, 0, 0]),
        (0, pay_out("p2", "alice", 600), "entry 4 leaves 400", [400, 600, 0]),
        (1 << 40, end_payout("p2", "alice", Confirmed), "confirmed", [400, 0, 0]),
        (0, end_payout("p2", "alice", Failed), "PayoutEnded(Confirmed)", [400, 0, 0]),
        (0, end_payout("d0", "alice", Failed), "NotAPayout", [400, 0, 0]),
    ]);
}

#[test]
fn clearing_accounts_are_out_of_reach() {
    let reserved = "ClearingAccount(AccountId(clearing:USD))";
    check(&[
        (0, create("clearing:USD", "USD"), reserved, [1000, 0, 0]),
        (0, deposit("d", "clearing:USD", 1), reserved, [1000, 0, 0]),
        (0, withdraw("w", "clearing:USD", 1), reserved, [1000, 0, 0]),
        (0, hold(1, "clearing:USD", "bob", 1), "refused: UnknownPayer", [1000, 0, 0]),
        (0, prepay(2, "alice", "clearing:USD", 1), "refused: UnknownPayee", [1000, 0, 0]),
    ]);
}

#[test]
fn a_full_currency_refuses_deposits_but_never_a_capture() {
    assert_eq!(amount(MAX), Amount::MAX);
    check(&[
        (0, deposit("d", "bob", MAX - 999), "CurrencyFull(Currency(USD))", [1000, 0, 0]),
        (0, deposit("d", "bob", MAX - 1000), "entry 1 leaves 9007199254739991", [1000, 0, MAX - 1000]),
        (0, hold(1, "alice", "bob", 1000), "open for 10s", [0, 1000, MAX - 1000]),
        (0, deposit("e", "alice", 1), "CurrencyFull(Currency(USD))", [0, 1000, MAX - 1000]),
        (0, capture(1, 1000), "captured 1000", [0, 0, MAX]),
    ]);
}
