//! What holds after any sequence of commands. Names are few, so that commands collide often.

use std::collections::BTreeMap;

use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use quittance_formats::{Amount, Timestamp};
use quittance_payments::domain::{
    Balances, Command, Direction, Entry, EntryKind, Error, Hold, Outcome, PayoutResult, SourceId,
    check_source, check_transfer,
};

use crate::{commands::*, rows::Rows};

/// Batches, each at a time of its own. The clock may go back.
type History = Vec<(Timestamp, Vec<Command>)>;

fn history() -> impl Strategy<Value = History> {
    let name = || prop_oneof![9 => select(&["alice", "bob", "carol"]), 1 => select(&["dave", "eve", "clearing:USD", "fees:USD"])];
    let units =
        || prop_oneof![20 => (0..6_i64).prop_map(|tens| tens * 10), 1 => Just(Amount::MAX.units() - 200)];
    let (number, request_id) = (|| 0..12_u8, || select(&["r1", "r2", "r3", "r4"]));
    let command = prop_oneof![
        1 => (name(), select(&["USD", "EUR"])).prop_map(|(name, currency)| create(name, currency)),
        3 => (request_id(), name(), units()).prop_map(|(id, name, units)| deposit(id, name, units)),
        1 => (request_id(), name(), units()).prop_map(|(id, name, units)| withdraw(id, name, units)),
        4 => (number(), name(), name(), units()).prop_map(|(it, from, to, units)| hold(it, from, to, units)),
        1 => (number(), name(), name(), units()).prop_map(|(it, from, to, units)| prepay(it, from, to, units)),
        4 => (number(), units()).prop_map(|(it, units)| capture(it, units)),
        4 => (number(), 0..3_u8, name(), prop::option::of(units())).prop_map(|(it, id, from, units)| refund(it, id, from, units)),
        2 => (request_id(), name(), units()).prop_map(|(id, name, units)| pay_out(id, name, units)),
        3 => (request_id(), name(), select(&[PayoutResult::Confirmed, PayoutResult::Failed])).prop_map(|(id, name, result)| end_payout(id, name, result)),
        2 => (number(), any::<bool>()).prop_map(|(it, is_asked)| if is_asked { release(it) } else { expire(it) }),
    ];
    let fee = select(&[(0, 0), (0, 0), (333, 0), (1500, 7), (0, 25), (10_000, 1)]);
    let command = (command, fee).prop_map(|(command, (points, fixed))| with_fee(command, points, fixed));
    let time = (0..16_i64).prop_map(Timestamp::from_seconds);
    prop::collection::vec((time, prop::collection::vec(command, 1..12)), 1..10)
}

fn opened() -> Rows {
    let mut rows = Rows::default();
    for name in ["alice", "bob", "carol"] {
        rows.commit(&[create(name, "USD"), deposit("opening", name, 60)], Timestamp::default());
    }
    rows
}

fn sum<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Balances {
    entries.into_iter().fold(Balances::default(), |sum, entry| sum + entry.change)
}

fn assert_sound(rows: &Rows) {
    assert_eq!(sum(&rows.entries).total(), 0);
    for account in rows.accounts.values() {
        let statement: Vec<_> = rows.entries.iter().filter(|entry| entry.account == account.id).collect();
        assert_eq!(sum(statement.iter().copied()), account.balances);
        assert!(account.balances.available >= 0 || account.id.is_clearing());
        assert!(account.balances.total().abs() <= Amount::MAX.units());

        let open = rows.holds.values().filter(|hold| hold.state.is_open()).flat_map(|hold| &hold.terms);
        let held = open.filter(|terms| terms.payer == account.id).map(|terms| terms.amount.units());
        let pending = rows.transfers.values().filter(|it| it.ending.is_none()).map(|it| &it.order);
        let payouts = pending.filter(|it| it.direction == Direction::Payout && it.account == account.id);
        assert_eq!(account.balances.held, held.chain(payouts.map(|it| it.amount.units())).sum::<i64>());
        assert!(statement.is_sorted_by_key(|entry| entry.cause.at));

        assert_eq!(account.latest_entry(None), statement.last().map(|entry| entry.id));
        for (index, entry) in statement.iter().enumerate() {
            let earlier = || statement[..index].iter().rev();
            assert_eq!(entry.previous, earlier().next().map(|it| it.id));
            assert_eq!(
                entry.previous_of_kind,
                earlier().find(|it| it.cause.kind == entry.cause.kind).map(|it| it.id)
            );
        }
    }

    let kept = |hold: &Hold| {
        let returned: i64 = hold.applied_refunds().map(|(_, refund)| refund.fee.units()).sum();
        let kept = hold.charge().fee.units() - returned;
        assert!(kept == 0 || hold.refundable() > Some(Amount::ZERO), "{hold:?}");
        kept
    };
    let is_earning = |hold: &&Hold| hold.terms.as_ref().is_some_and(|terms| terms.payee.is_for_fees());
    let funds_refund = |hold: &&Hold| hold.refunds.iter().any(|refund| refund.order.funder.is_for_fees());
    let total = rows.holds.values().map(kept).sum::<i64>();
    // The platform's own fees cancel out.
    if !rows.holds.values().any(|hold| is_earning(&hold) || funds_refund(&hold)) {
        let fees =
            rows.entries.iter().filter(|it| it.account.is_for_fees() && it.cause.kind == EntryKind::Fee);
        assert_eq!(sum(fees).total(), total);
    }

    let mut sources: BTreeMap<SourceId, _> =
        rows.holds.values().map(|hold| (hold.id.derive(), (Some(hold), Vec::new()))).collect();
    for entry in &rows.entries {
        sources.entry(entry.id.source).or_default().1.push(entry.clone());
    }
    for (id, (hold, entries)) in &sources {
        assert_eq!(check_transfer(rows.transfers.values().find(|it| it.order.id == *id), entries), Ok(()));
        assert_eq!(check_source(*hold, entries), Ok(()));
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_batch_equals_its_items_in_order(history in history()) {
        let (mut batched, mut one_by_one) = (opened(), opened());
        for (now, commands) in history {
            let outcomes = batched.commit(&commands, now);
            let expected: Vec<_> = commands.into_iter().map(|command| one_by_one.apply(command, now)).collect();
            prop_assert_eq!(outcomes, expected);
            prop_assert_eq!(&batched, &one_by_one);
        }
    }

    #[test]
    fn the_books_always_balance(history in history()) {
        let mut rows = opened();
        for (now, commands) in history {
            rows.commit(&commands, now);
            assert_sound(&rows);
        }
    }

    /// Other requests get in between one account's cutoff and the next, as they do under load.
    #[test]
    fn a_period_that_was_read_never_changes(history in history(), read_after in 0..5_usize, end in 0..16_i64) {
        let (mut rows, mut history) = (opened(), history.into_iter());
        for (now, commands) in history.by_ref().take(read_after) {
            rows.commit(&commands, now);
        }
        let at = Timestamp::from_seconds(end);
        prop_assert_eq!(rows.apply(Command::CutOff { tenant: tenant(), at }, at), Outcome::CutOff(at));
        for pass in 0..2 {
            for key in Vec::from_iter(rows.accounts.keys().cloned()) {
                rows.apply(Command::CutOffAccount { key, at }, at);
                if pass == 0 && let Some((now, commands)) = (end % 2 == 0).then(|| history.next()).flatten() {
                    rows.commit(&commands, now);
                }
            }
        }
        let read = rows.entries.len();
        let (now, commands) = (Timestamp::default(), [create("zoe", "JPY"), deposit("late", "alice", 1)]);
        rows.commit(&commands, now);
        for (now, commands) in history {
            rows.commit(&commands, now);
        }
        prop_assert!(rows.entries[read..].iter().all(|entry| entry.cause.at >= at));
        prop_assert!(rows.accounts[&account_key("clearing:JPY")].earliest_date() >= at);
        assert_sound(&rows);
    }

    #[test]
    fn a_repeat_gets_the_same_answer_and_changes_nothing(history in history()) {
        let mut rows = opened();
        for (now, command) in history.iter().flat_map(|(now, commands)| commands.iter().map(|it| (*now, it))) {
            let first = rows.apply(command.clone(), now);
            let before = rows.clone();
            prop_assert_eq!(rows.apply(command.clone(), now), first);
            prop_assert_eq!(&rows, &before);
        }
    }

    #[test]
    fn every_hold_can_end_and_then_only_gains_refunds(history in history()) {
        let mut rows = opened();
        for (now, command) in history.iter().flat_map(|(now, commands)| commands.iter().map(|it| (*now, it))) {
            let before = rows.holds.clone();
            if let (Command::Settle { .. }, Outcome::Error(error)) = (command, rows.apply(command.clone(), now)) {
                let is_the_callers_fault = matches!(error, Error::UnknownHold(_) | Error::CaptureTooLarge { .. });
                prop_assert!(is_the_callers_fault, "{}", error);
            }
            for (key, ended) in before.iter().filter(|(_, hold)| !hold.state.is_open()) {
                let hold = &rows.holds[key];
                prop_assert!(hold.refunds.starts_with(&ended.refunds));
                prop_assert_eq!(&Hold { refunds: ended.refunds.clone(), ..hold.clone() }, ended);
            }
        }
    }
}
