//! Compares what buyers were told and what sellers did with what the ledger says.

use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, stream};
use quittance_proto::admission::v1::OperationState::{self, *};

use super::trade::{Bazaar, Conduct, Deal, PAYERS, SELLERS, number_of};
use crate::harness::Purchase;

/// One in this many buyers asks again at the end, and must be told the same.
const REPLAYED: u64 = 20;

/// The change that each operation made to one account, where it made any.
type Book<'a> = HashMap<&'a str, i64>;

pub async fn reconcile(bazaar: &Bazaar, outcomes: Vec<(Deal, Option<Purchase>)>) {
    let ask_again = async |(deal, told): (Deal, Option<Purchase>)| match told {
        Some(told) if deal.number % REPLAYED != 0 => (deal, told),
        _ => {
            let replay = bazaar.insist(&deal, 1).await;
            assert!(told.as_ref().is_none_or(|told| *told == replay), "{told:?} became {replay:?}");
            (deal, replay)
        }
    };
    let purchases: Vec<_> = stream::iter(outcomes).map(ask_again).buffer_unordered(32).collect().await;

    let (dispatches, mut books) = (dispatches(bazaar), HashMap::<_, Book>::new());
    let mut endings = BTreeMap::<OperationState, u64>::new();
    for (deal, purchase) in &purchases {
        let was_dispatched =
            dispatches.get(&deal.number).inspect(|seller| assert_eq!(**seller, deal.seller)).is_some();
        let (charged, billed) = (purchase.ending().charged, billed(deal, purchase, was_dispatched));
        for (account, change) in [(deal.payer, -charged), (SELLERS[deal.seller], billed)] {
            books.entry(account).or_default().insert(purchase.id(), change);
        }
        *endings.entry(purchase.state()).or_default() += 1;
    }
    println!("endings: {endings:?}");
    assert!(endings[&Completed] > purchases.len() as u64 / 4, "too little trade to show anything");

    let mut turnover = 0;
    let payers = PAYERS.map(|payer| (payer, Bazaar::opening_balance(payer, bazaar.scarce_funds)));
    for (account, opening) in payers.into_iter().chain(SELLERS.map(|seller| (seller, 0))) {
        let total = compare(bazaar, account, opening, books.remove(account).unwrap_or_default()).await;
        assert!(account != PAYERS[1] || -total <= bazaar.scarce_funds, "the grant was overspent");
        turnover += total.max(0);
    }
    println!("{} calls, and {turnover} cents paid: buyers, sellers and the ledger agree", purchases.len());
}

/// Which seller took each call. Only an idempotent one may have taken it twice, and under one attempt id.
fn dispatches(bazaar: &Bazaar) -> HashMap<u64, usize> {
    let (mut attempts, mut repeats) = (HashMap::new(), 0);
    for (index, seller) in bazaar.sellers.iter().enumerate() {
        for call in seller.calls() {
            if let Some(earlier) = attempts.insert(number_of(&call), (index, call.attempt_id.clone())) {
                assert_eq!(
                    (SELLERS[index], earlier),
                    ("idempotent", (index, call.attempt_id)),
                    "called twice"
                );
                repeats += 1;
            }
        }
    }
    println!("the sellers took {} calls, and the idempotent one saw {repeats} repeats", attempts.len());
    attempts.into_iter().map(|(number, (seller, _))| (number, seller)).collect()
}

/// What the seller is owed, going by what it did and whether the buyer has its output.
fn billed(deal: &Deal, purchase: &Purchase, was_dispatched: bool) -> i64 {
    let (conduct, state) = (Conduct::for_call(deal.number), purchase.state());
    assert!(!was_dispatched || state != CompensatedBeforeDispatch, "{deal:?}");
    assert_eq!(purchase.output.is_some(), state == Completed, "{deal:?}");
    let earned = match (&purchase.output, conduct) {
        (None, _) => 0,
        (Some(output), Conduct::Delivers { cost }) if was_dispatched && *output == deal.goods() => {
            cost.map_or(deal.price, |cost| cost.min(deal.price))
        }
        (Some(_), Conduct::DeliversWrongly) if was_dispatched && !deal.has_digest() => deal.price,
        (Some(output), _) => panic!("{deal:?} got {output} from a seller that {conduct:?}"),
    };
    let is_prepaid = deal.is_prepaid && (state != CompensatedBeforeDispatch || purchase.ending().charged > 0);
    if is_prepaid { deal.price } else { earned }
}

/// Holds one account's own book against its statement, line by line, and returns the book's total.
async fn compare(bazaar: &Bazaar, account: &str, opening: i64, mut own: Book<'_>) -> i64 {
    let statement = bazaar.deployment.statement(account).await;
    let mut ledger = Book::new();
    for entry in statement.iter().filter(|entry| entry.request_id != "opening") {
        assert!(entry.available >= 0 && entry.held >= 0, "{entry:?}");
        *ledger.entry(&entry.operation_id).or_default() += entry.available_change;
    }
    own.retain(|_, change| *change != 0);
    for id in ledger.keys().chain(own.keys()) {
        assert_eq!(
            ledger.get(id).unwrap_or(&0),
            own.get(id).unwrap_or(&0),
            "{account}, {id}: the ledger, then its own book"
        );
    }
    let total = own.values().sum::<i64>();
    assert_eq!(bazaar.deployment.balance(account).await, (opening + total, 0), "{account}");
    total
}
