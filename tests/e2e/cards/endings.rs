//! How calls and refunds on a card end while Stripe is well.

use quittance_proto::{
    admission::v1::{self as admission, OperationState::*},
    common::v1::{FeeRate, Rail},
    payments::v1::{Card, CreateAccountRequest, EntryKind, HoldState, SetCardRequest},
};
use tonic::Code;

use super::{Shop, tour};
use crate::harness::{Money, Order, REPORT, Reply, fake_stripe::*, refusal};

#[tokio::test]
async fn the_tour_that_test_mode_takes() {
    let shop = Shop::open().await;
    let intents = tour::tour(&shop, "cus_1", [GOOD, DECLINED, CHALLENGED]).await;

    let theirs = shop.stripe.office().stripe.intents.clone();
    assert_eq!(Vec::from_iter(theirs.iter().map(|it| it.id.clone())), intents);
    assert_eq!(
        Vec::from_iter(theirs.iter().map(|it| it.status)),
        ["succeeded", "canceled", "canceled", "canceled"]
    );
    shop.assert_books_agree().await;
}

#[tokio::test]
async fn a_capture_takes_the_reported_cost_and_no_less_than_the_minimum() {
    let shop = Shop::open().await;
    for (cost, charged, status) in [(650, 650, "succeeded"), (0, 0, "canceled"), (7, 50, "succeeded")] {
        shop.seller.answer(Reply::json(REPORT).cost(cost));
        let purchase = shop.buy(Order::new(cost).price(900)).await;
        let receipt = shop.verified_receipt(&purchase).await;
        assert_eq!(
            (purchase.output.as_deref(), receipt.metadata.financial.cost_charged.units()),
            (Some(REPORT), charged)
        );
        assert_eq!(shop.at_stripe(purchase.id()), [(status, charged)]);
    }
    let captures = shop.stripe.requests("capture");
    assert_eq!(
        Vec::from_iter(captures.iter().map(|(call, _)| call.field("amount_to_capture"))),
        ["650", "50"]
    );

    let statement = shop.statement("alice").await;
    let first_call = statement[1..5].iter().map(|it| (it.kind(), it.available_change, it.held_change));
    let expected = [
        (EntryKind::Card, 900, 0),
        (EntryKind::Hold, -900, 900),
        (EntryKind::Capture, 250, -900),
        (EntryKind::Card, -250, 0),
    ];
    assert_eq!(Vec::from_iter(first_call), expected);
    shop.assert_books_agree().await;
}

#[tokio::test]
async fn a_card_that_cannot_pay_ends_the_call_before_dispatch() {
    let shop = Shop::open().await;
    let cases = [
        (DECLINED, 100, "was declined"),
        (CHALLENGED, 100, "authenticate"),
        (LEFT_WAITING, 100, "authenticate"),
        (BRIEF, 100, "would expire before the call's deadline"),
        ("pm_of_nobody", 100, "set the card again"),
        (GOOD, 49, "below the least"),
        (GOOD, 100_000_000, "above the most"),
    ];
    for (index, (card, price, reason)) in cases.into_iter().enumerate() {
        shop.set_card("alice", card).await;
        let purchase = shop.buy(Order::new(index).price(price)).await;
        shop.assert_ending(&purchase, CompensatedBeforeDispatch, Money::Untouched).await;
        let ending = purchase.ending();
        assert!(ending.guard == "card" && ending.reason.contains(reason), "{card}: {ending:?}");
    }
    assert_eq!((shop.seller.call_count(), shop.stripe.requests("create").len()), (0, 5));
    assert!(shop.stripe.office().stripe.intents.iter().all(|intent| intent.status == "canceled"));
    shop.assert_books_agree().await;
}

#[tokio::test]
async fn an_authorization_that_lapses_while_the_seller_works_pays_nothing_and_delivers_nothing() {
    let shop = Shop::open().await;
    shop.seller.stall();
    let id = shop.begin(Order::new("r1")).await;
    shop.seller.called(1).await;
    shop.cli("audit").await.succeeds();
    shop.stripe.office().skew = AUTHORIZATION_SECONDS + 60;
    shop.seller.proceed();

    let purchase = shop.ended(&id).await;
    let ending = purchase.ending();
    assert_eq!(
        (purchase.state(), ending.guard.as_str(), ending.charged),
        (DeniedAfterDelivery, "hold_expiry", 0)
    );
    assert_eq!((purchase.output, shop.hold(&id).await.unwrap().state()), (None, HoldState::Expired));
    shop.assert_books_agree().await;
}

#[tokio::test]
async fn amounts_are_in_stripes_units_or_refused() {
    let shop = Shop::open().await;
    for (name, currency) in
        [("yuki", "JPY"), ("ken", "JPY"), ("okello", "UGX"), ("sif", "ISK"), ("max", "CREDITS")]
    {
        let account = CreateAccountRequest { account_id: name.into(), currency: currency.into() };
        shop.payments().create_account(account).await.unwrap();
    }
    for name in ["okello", "sif", "max"] {
        let card = Some(Card { customer: "cus_1".into(), payment_method: GOOD.into() });
        let answer = shop.payments().set_card(SetCardRequest { account_id: name.into(), card }).await;
        assert_eq!(refusal(answer, Code::FailedPrecondition).reason, "CURRENCY_NOT_FOR_CARDS");
    }
    shop.set_card("yuki", GOOD).await;
    shop.register(admission::Seller { payee: "ken".into(), ..shop.seller.listing("tokyo") }).await;
    let order = |price| Order::new(price).seller("tokyo").payer("yuki").price(price);
    assert_eq!(shop.buy(order(700_i64)).await.ending().charged, 700);
    let (create, _) = shop.stripe.requests("create").remove(0);
    assert_eq!((create.field("amount"), create.field("currency")), ("700", "jpy"));

    // Stripe judges its minimum in the currency that the marketplace settles in.
    assert!(shop.buy(order(60)).await.ending().reason.contains("below the least"));
}

#[tokio::test]
async fn a_fee_is_taken_from_a_card_and_returned_only_with_a_refund_that_stripe_makes() {
    let shop = Shop::open().await;
    let fee = Some(FeeRate { basis_points: 1000, fixed: 0 });
    shop.register(admission::Seller { fee, ..shop.seller.listing("acme") }).await;
    let earnings = async || (shop.balance("bob").await.0, shop.balance("fees:USD").await.0);

    let paid = shop.buy(Order::new("paid").price(500)).await;
    assert_eq!((shop.at_stripe(paid.id()), earnings().await), (vec![("succeeded", 500)], (450, 50)));
    let refunds =
        tokio::join!(shop.refund("a", paid.id(), Some(300)), shop.refund("b", paid.id(), Some(300)));
    let mut states = [refunds.0.state(), refunds.1.state()];
    states.sort();
    assert_eq!(
        (states, earnings().await),
        ([EconomicMutationApplied, EconomicMutationNotApplied], (180, 20))
    );
    assert_eq!(shop.refund("rest", paid.id(), None).await.refund.unwrap().refunded, 200);

    for (card, calls) in [(DISPUTED, 1), (CLOSED, 2)] {
        shop.set_card("alice", card).await;
        let paid = shop.buy(Order::new(card).price(500)).await;
        let refund = shop.refund(&format!("of-{card}"), paid.id(), None).await;
        assert!(refund.ending.unwrap().reason.contains("Stripe would not refund"));
        assert_eq!(earnings().await, (450 * calls, 50 * calls));
    }
    shop.assert_books_agree().await;
}

#[tokio::test]
async fn a_card_pays_only_for_reversible_holds_and_only_while_it_is_set() {
    let shop = Shop::open().await;
    let prepaid = shop.buy(Order::new("prepaid").unconstrained().rail(Rail::PrepaidFinal)).await;
    shop.assert_ending(&prepaid, Completed, Money::Prepaid(100)).await;
    assert!(shop.cli("account remove-card alice --json").await.succeeds().json().get("customer").is_none());
    shop.assert_ending(&shop.buy(Order::new("ledger")).await, Completed, Money::Captured(100)).await;
    assert!(shop.stripe.office().log.is_empty());

    let mistake = shop.cli("account set-card alice --customer cus_1 --payment-method 4242424242424242").await;
    assert!(
        mistake.stderr.contains("card.payment_method") && !mistake.stderr.contains("4242"),
        "{mistake:?}"
    );
    shop.cli("account set-card alice --customer cus_1 --payment-method pm_good").await.succeeds();
    let purchase = shop.buy(Order::new("card").price(5000)).await;
    let hold = shop.cli(&format!("hold show {} --json", purchase.id())).await.succeeds().json();
    assert_eq!((&hold["payment_intent"], &hold["captured"]), (&"pi_0".into(), &5000.into()));
    assert_eq!(shop.balance("alice").await, (800, 0));
}
