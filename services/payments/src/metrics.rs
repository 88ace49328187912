//! What payments reports about itself.

use std::sync::LazyLock;

use quittance_formats::Currency;
use quittance_runtime::{
    db::Transaction,
    telemetry::{
        Tracer,
        metrics::{BoundCounter, Series, are_read, counter},
    },
};

use crate::domain::{Entry, EntryKind, Ledger};

pub const TRACER: Tracer = Tracer("payments");

/// A marketplace can make up any number of currency codes.
const MAX_CURRENCIES: usize = 32;

/// Held, captured and released. Whatever is held is later one of the other two.
type Movement<T> = [T; 3];

static MONEY: LazyLock<Series<Movement<BoundCounter<u64>>, 1>> = LazyLock::new(|| {
    let counters = [
        counter("quittance.money.held", "Money set aside for calls, in the currency's smallest unit"),
        counter("quittance.money.captured", "Held money that was paid out"),
        counter("quittance.money.released", "Held money that went back to its payer"),
    ];
    Series::new(["currency"], MAX_CURRENCIES, move |labels| counters.each_ref().map(|each| each.bind(labels)))
});

static STRIPE_REQUESTS: LazyLock<Series<BoundCounter<u64>, 2>> = LazyLock::new(|| {
    let requests = counter("quittance.stripe.requests", "Requests to Stripe, by what came of them");
    Series::new(["request", "outcome"], 64, move |labels| requests.bind(labels))
});

pub fn count_stripe_request(request: &str, outcome: &str) {
    STRIPE_REQUESTS.of([request, outcome]).add(1);
}

/// Counts what a batch moved, once it is durable. A repeated command writes no entry, so it counts nothing.
pub fn count_money(transaction: &mut Transaction, ledger: &Ledger) {
    if !are_read() {
        return;
    }
    let in_currency = |entry: &Entry| {
        let moved = movement(entry)?;
        let payer = ledger.accounts.get(&(entry.tenant.clone(), entry.account.clone()))?;
        Some((payer.currency.clone(), moved))
    };
    let movements: Vec<(Currency, _)> = ledger.entries.iter().filter_map(in_currency).collect();
    transaction.after_commit(move || {
        for (currency, moved) in movements {
            for (counter, amount) in MONEY.of([currency.as_str()]).iter().zip(moved) {
                counter.add(amount.unsigned_abs());
            }
        }
    });
}

/// Reads a hold's posting from the payer's entry, and passes over every other entry.
fn movement(entry: &Entry) -> Option<Movement<i64>> {
    let (available, held) = (entry.change.available, entry.change.held);
    match held {
        _ if entry.cause.requested.is_some() => None,
        1.. => Some([held, 0, 0]),
        ..0 => Some([0, -held - available, available]),
        0 => (entry.cause.kind == EntryKind::Prepayment && available < 0)
            .then_some([-available, -available, 0]),
    }
}
