//! Paid reveals, and their recovery.

use futures::future::join_all;
use quittance_formats::{
    Digest, Rail,
    constraint::{Constraint, UNSUPPORTED_CARRIER_URN},
    finding,
    grant::Grant,
    keys::Sign,
    receipt::Comparison,
};
use quittance_proto::{
    admission::v1::{
        GetPurchaseRequest, IssueGrantRequest, ListListingsRequest, Listing, OperationState::*,
        PublishListingRequest, Seller, Terms, Transform, transform::Edit,
    },
    common,
};
use serde_json::{Value, json};
use tonic::{Code, Status};

use super::{assert_refused, key, refund_of};
use crate::harness::{
    Link, Market, Money, Order, Plan, Purchase, REPORT, Reply, Service, digest_of, refusal,
};

const SELLER_KEY: u8 = 9;

/// A market where acme has listed [`REPORT`] for 100.
pub struct Fair {
    pub market: Market,
    listing: Listing,
}

impl Fair {
    pub async fn open(plan: Plan) -> Self {
        let market = Market::planned(plan).await;
        market.register(keyed(&market, "acme", SELLER_KEY)).await;
        let listing = publish(&market, signed(REPORT, SELLER_KEY)).await.unwrap();
        Self { market, listing }
    }

    fn order(&self, request_id: impl ToString, terms: Terms) -> Order {
        let arguments = json!({"finding_id": self.listing.finding_id});
        Order::new(request_id).arguments(arguments).with(|request| request.terms = Some(terms))
    }

    pub fn reveal(&self, request_id: impl ToString) -> Order {
        self.order(request_id, self.listing.purchase_terms.clone().unwrap()).payer("alice")
    }

    pub async fn recovery(&self, reveal: &Purchase, max_recoveries: i32) -> Result<Order, Status> {
        let request = GetPurchaseRequest { operation_id: reveal.id().into(), max_recoveries };
        let purchase = self.market.admission().get_purchase(request).await?.into_inner();
        Ok(self.order("recovery", purchase.recovery_terms.unwrap()))
    }
}

fn keyed(market: &Market, name: &str, listing_key: u8) -> Seller {
    Seller { listing_key: key(listing_key).public_key().to_string(), ..market.seller.listing(name) }
}

fn signed(finding: &str, signer: u8) -> Listing {
    let listing = finding::Listing {
        seller: "acme".parse().unwrap(),
        tool: "report".parse().unwrap(),
        description: "A report".into(),
        digest: digest_of(finding),
        price: 100.into(),
        currency: "USD".parse().unwrap(),
        rail: Rail::ReversibleHold,
    };
    Listing {
        seller: "acme".into(),
        tool: "report".into(),
        digest: listing.digest.to_string(),
        price: 100,
        currency: "USD".into(),
        signature: listing.sign(&key(signer)).to_string(),
        description: listing.description,
        ..Listing::default()
    }
}

async fn publish(market: &Market, listing: Listing) -> Result<Listing, Status> {
    let request = PublishListingRequest { listing: Some(listing) };
    Ok(market.admission().publish_listing(request).await?.into_inner().listing.unwrap())
}

fn renamed(order: &Order, request_id: impl ToString) -> Order {
    order.clone().with(|request| request.request_id = request_id.to_string())
}

/// The order with one member of its marker changed.
fn marked(order: Order, member: &str, value: Value) -> Order {
    order.with_terms(|terms| {
        let mut marker: Value = serde_json::from_str(&terms.constraints[1].value).unwrap();
        marker[member] = value;
        terms.constraints[1].value = marker.to_string();
    })
}

#[tokio::test]
async fn only_its_seller_can_list_a_finding() {
    let Fair { market, listing } = Fair::open(Plan::default()).await;
    for forged in [signed("[]", 1), Listing { price: 1, ..signed("[]", SELLER_KEY) }] {
        assert_eq!(
            refusal(publish(&market, forged).await, Code::PermissionDenied).reason,
            "UNTRUSTED_LISTING"
        );
    }
    let prepaid = Listing { rail: common::v1::Rail::PrepaidFinal.into(), ..signed("[]", SELLER_KEY) };
    for unenforceable in [prepaid, signed("null", SELLER_KEY)] {
        assert_eq!(
            refusal(publish(&market, unenforceable).await, Code::InvalidArgument).reason,
            "UNSUPPORTED_CARRIER"
        );
    }
    assert_eq!(publish(&market, signed(REPORT, SELLER_KEY)).await.unwrap(), listing);
    let listed = market.admission().list_listings(ListListingsRequest::default()).await.unwrap().into_inner();
    assert_eq!(listed.listings, [listing]);

    market.register(market.seller.listing("acme")).await;
    refusal(publish(&market, signed("[]", SELLER_KEY)).await, Code::FailedPrecondition);
}

#[tokio::test]
async fn a_reveal_delivers_the_committed_finding_or_costs_nothing() {
    let fair = Fair::open(Plan::default()).await;
    let market = &fair.market;
    market.seller.answer(Reply::json("[]"));
    let denied = market.buy(fair.reveal("r1")).await;
    // A mismatch is no sanction: the same listing sells at once.
    market.seller.answer(Reply::json(REPORT));
    let paid = market.buy(fair.reveal("r2")).await;

    let endings = [
        (&denied, DeniedAfterDelivery, Money::Released, Comparison::Mismatched),
        (&paid, Completed, Money::Captured(100), Comparison::Matched),
    ];
    for (reveal, state, money, comparison) in endings {
        let metadata = market.assert_ending(reveal, state, money).await.metadata;
        let block = metadata.finding_delivery.unwrap();
        assert_eq!(
            (metadata.delivery_contract.unwrap().result, block.digest_check),
            (comparison, comparison)
        );
        assert_eq!(
            [block.finding_id, block.listing_id].map(|id| id.to_string()),
            [&*fair.listing.finding_id, &fair.listing.listing_id]
        );
        assert_eq!(block.reservation_id.to_string(), reveal.id());
    }
    assert_eq!(paid.receipt()["metadata"]["finding_delivery"]["schema"], "chio.finding.delivery.v1");
    assert_eq!(refusal(fair.recovery(&denied, 1).await, Code::NotFound).reason, "PURCHASE_NOT_FOUND");

    let key = denied.receipt()["metadata"]["finding_delivery"]["purchase_intent_id"].take();
    let claim = marked(fair.recovery(&paid, 1).await.unwrap(), "purchase_key", key);
    assert_refused(&market.buy(claim).await.operation, "finding", "not paid for");
}

#[tokio::test]
async fn a_marker_for_anything_else_is_refused_before_dispatch() {
    let fair = Fair::open(Plan::default()).await;
    let market = &fair.market;
    market.register(keyed(market, "rival", SELLER_KEY)).await;
    let other = publish(market, signed("[]", SELLER_KEY)).await.unwrap();
    let escrow = json!({"mode": "cross_org_escrow", "settlement_profile_sha256": Digest::of("profile")});

    let cases = [
        (marked(fair.reveal(1), "finding_id", json!(other.finding_id)), "finding", "another finding"),
        (marked(fair.reveal(2), "listing_id", json!(other.listing_id)), "finding", "another finding"),
        (marked(fair.reveal(3), "listing_id", json!(Digest::of("none"))), "finding", "does not exist"),
        (
            fair.reveal(4).with_terms(|terms| terms.constraints[0].value = other.digest),
            "finding",
            "another finding",
        ),
        (fair.reveal(5).arguments(json!({"finding_id": other.finding_id})), "finding", "must name"),
        (fair.reveal(6).seller("rival"), "finding", "another seller"),
        (fair.reveal(7).tool("search"), "finding", "another seller or tool"),
        (fair.reveal(8).price(1), "finding", "another price"),
        (marked(fair.reveal(9), "settlement", escrow), "delivery_contract", UNSUPPORTED_CARRIER_URN),
        (fair.reveal(10).rail(common::v1::Rail::PrepaidFinal), "delivery_contract", UNSUPPORTED_CARRIER_URN),
        (
            fair.reveal(11).with_terms(|terms| drop(terms.constraints.remove(0))),
            "delivery_contract",
            "digest beside it",
        ),
    ];
    for (order, guard, cause) in cases {
        assert_refused(&market.buy(order).await.operation, guard, cause);
    }
    let transforms = vec![Transform { edit: Some(Edit::Remove("/time".into())) }];
    market.register(Seller { transforms, ..keyed(market, "acme", SELLER_KEY) }).await;
    assert_refused(&market.buy(fair.reveal(12)).await.operation, "finding", "transforms");
    market.register(keyed(market, "acme", 1)).await;
    assert_refused(&market.buy(fair.reveal(13)).await.operation, "finding", "no longer has");
    assert_eq!((market.seller.call_count(), market.statement("alice").await.len()), (0, 1));
}

#[tokio::test]
async fn one_purchase_is_one_paid_reveal_however_it_is_delegated() {
    let fair = Fair::open(Plan::default()).await;
    let market = &fair.market;
    refusal(market.admission().issue_grant(fair.reveal("g").grant(2)).await, Code::InvalidArgument);
    let root = market.issue_held(fair.reveal("g").grant(1)).await;

    let reveals =
        (2..10).map(|holder| market.buy(root.delegate(holder, |_| ()).sign(fair.reveal(holder), false)));
    let paid = join_all(reveals).await.into_iter().filter(|reveal| reveal.state() == Completed).count();
    assert_eq!((paid, market.seller.call_count(), market.balance("bob").await), (1, 1, (100, 0)));
}

#[tokio::test]
async fn recoveries_are_free_bounded_checked_and_need_no_payments_service() {
    let fair = Fair::open(Plan::default().apart()).await;
    let market = &fair.market;
    let reveal = market.buy(fair.reveal("r1")).await;
    let recovery = fair.recovery(&reveal, 3).await.unwrap();
    refusal(fair.recovery(&reveal, 9).await, Code::InvalidArgument);
    market.proxy(Service::Payments).set(Link::Cut);

    market.seller.answer(Reply::json("[]"));
    market
        .assert_ending(&market.buy(renamed(&recovery, "wrong")).await, DeniedAfterDelivery, Money::Untouched)
        .await;
    market.seller.answer(Reply::json(REPORT));
    let recoveries = join_all((0..6).map(|number| market.buy(renamed(&recovery, number)))).await;
    let (delivered, refused): (Vec<_>, Vec<_>) =
        recoveries.into_iter().partition(|it| it.state() == Completed);
    assert_eq!(delivered.len(), 2);
    refused.iter().for_each(|it| assert_refused(&it.operation, "finding", "no recovery left"));

    let metadata = market.assert_ending(&delivered[0], Completed, Money::Untouched).await.metadata;
    assert_eq!(
        metadata.finding_recovery.unwrap().original_delivery_receipt_id.to_string(),
        reveal.receipt()["id"]
    );
    assert_eq!((metadata.finding_delivery, delivered[0].output.as_deref()), (None, Some(REPORT)));
    refusal(fair.recovery(&delivered[0], 1).await, Code::NotFound);
}

#[tokio::test]
async fn only_the_buyer_recovers_and_only_until_a_refund() {
    let fair = Fair::open(Plan::default()).await;
    let market = &fair.market;
    let bought = market.issue_held(fair.reveal("g").grant(1)).await;
    let reveal = market.buy(bought.sign(fair.reveal("r1"), false)).await;
    let recovery = fair.recovery(&reveal, 8).await.unwrap();
    let recover = async |id: &str, terms: Order| {
        let held = market.issue_held(renamed(&terms, id).grant(1)).await;
        market.buy(held.sign(renamed(&terms, id), false)).await.operation
    };

    assert_refused(&recover("payer", recovery.clone().payer("bob")).await, "finding", "another buyer");
    assert_refused(&recover("priced", recovery.clone().price(1)).await, "finding", "must be free");
    let holder_key = key(2).public_key().to_string();
    let token = market.issue(IssueGrantRequest { holder_key, ..recovery.clone().grant(1) }).await;
    let stranger = super::Held { token, holder: 2 }.sign(renamed(&recovery, "holder"), false);
    assert_refused(&market.buy(stranger).await.operation, "finding", "another buyer");
    let held = market.issue_held(renamed(&recovery, "delegated").grant(1)).await;
    let changes: [fn(&mut Grant); _] = [
        |it| drop(it.constraints.remove(1)),
        |it| {
            let Constraint::RequireFindingRecovery(marker) = &mut it.constraints[1] else { panic!() };
            marker.max_recoveries = 1.try_into().unwrap();
        },
    ];
    for change in changes {
        let order = held.delegate(2, change).sign(renamed(&recovery, "changed"), false);
        assert_eq!(refusal(market.invoke(order).await, Code::PermissionDenied).reason, "INVALID_DELEGATION");
    }
    let purchase = fair.reveal("").0.terms.unwrap().constraints.remove(1);
    let both = renamed(&recovery, "both").with_terms(|terms| terms.constraints.push(purchase));
    assert_refused(&market.buy(both).await.operation, "delivery_contract", "only one purchase or recovery");

    let unfunded = quittance_proto::admission::v1::RefundRequest {
        funding_account: "nobody".into(),
        ..refund_of(&reveal, "f1", None)
    };
    assert_eq!(market.refund(unfunded).await.unwrap().state(), EconomicMutationNotApplied);
    assert_eq!(recover("before", recovery.clone()).await.state(), Completed);
    market.refund(refund_of(&reveal, "f2", Some(1))).await.unwrap();
    assert_refused(&recover("after", recovery.clone()).await, "finding", "refunded");
    market.cli("audit").await.succeeds();
}
