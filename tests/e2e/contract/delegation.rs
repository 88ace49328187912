//! Holder keys, chains, shared budgets and revocation.

use futures::future::join_all;
use quittance_formats::{
    Digest,
    constraint::Constraint,
    grant::{Grant, Intent},
};
use quittance_proto::admission::v1::{
    IssueGrantRequest, OperationState::*, RevokeGrantRequest, revoke_grant_request,
};
use tonic::Code;

use super::{Held, assert_refused, key};
use crate::harness::{Link, Market, Money, Order, Plan, Reply, Service, refusal};

#[tokio::test]
async fn a_bound_grant_needs_its_holders_signature_on_that_very_request() {
    let market = Market::open().await;
    let held = market.issue_held(Order::new("g").grant(5)).await;
    let reason = async |order| refusal(market.invoke(order).await, Code::PermissionDenied).reason;

    assert_eq!(reason(Order::new("r1").under(&[&held.token])).await, "HOLDER_PROOF_REQUIRED");
    let unsigned = [
        Held { holder: 2, ..held.clone() }.order("r1"),
        held.order("r1").with(|request| request.request_id = "r2".into()),
        held.order("r1").arguments(r#"{"more":true}"#),
        held.order("r1").with(|request| request.max_price = Some(100)),
        held.sign(Order::new("r1"), true),
    ];
    for order in unsigned {
        assert_eq!(reason(order).await, "INVALID_HOLDER_PROOF");
    }
    assert_eq!(market.seller.call_count(), 0);

    let purchase = market.buy(held.order("r1")).await;
    assert_eq!((purchase.state(), &market.buy(held.order("r1")).await), (Completed, &purchase));
    assert_eq!(reason(Order::new("r1").under(&[&held.token])).await, "HOLDER_PROOF_REQUIRED");
}

#[tokio::test]
async fn a_call_counts_against_every_ancestor_and_returns_what_it_did_not_spend() {
    let market = Market::open().await;
    let root = market.issue_held(Order::new("g").grant(5)).await;
    let child = root.delegate(2, |it| it.max_total = 300.into());
    let leaf = child.delegate(3, |_| ()).delegate(4, |_| ()).delegate(5, |it| it.max_invocations = 2);

    market.seller.answer(Reply::json(crate::harness::REPORT).cost(30));
    let purchase = market.buy(leaf.order("r1")).await;
    let metadata = market.assert_ending(&purchase, Completed, Money::Captured(30)).await.metadata;
    assert_eq!((metadata.financial.delegation_depth, metadata.financial.budget_remaining.units()), (4, 270));
    assert_eq!(metadata.quittance.delegated_from[..2], [root.grant().id(), child.grant().id()]);

    market.seller.answer(Reply::json("[]"));
    assert_eq!(market.buy(leaf.order("r2")).await.state(), DeniedAfterDelivery);
    assert_refused(&market.buy(leaf.order("r3")).await.operation, "budget", "no invocation left");
    let left = join_all([&root, &child, &leaf].map(|held| market.left(&held.token))).await;
    assert_eq!(left, [(3, 470), (3, 270), (0, 270)]);
}

#[tokio::test]
async fn a_chain_that_widens_its_root_is_refused_and_stores_nothing() {
    let market = Market::open().await;
    let root = market.issue_held(Order::new("g").grant(5)).await;
    let changes: [fn(&mut Grant); _] = [
        |it| it.constraints.clear(),
        |it| it.constraints[0] = Constraint::OutputDigestSha256(Digest::of("[]")),
        |it| it.price = 1.into(),
        |it| it.max_invocations = 6,
    ];
    for change in changes {
        let refused =
            refusal(market.invoke(root.delegate(2, change).order("r1")).await, Code::PermissionDenied);
        assert_eq!(refused.reason, "INVALID_DELEGATION");
    }
    assert_eq!(market.buy(root.delegate(2, |_| ()).order("r1")).await.state(), Completed);
}

#[tokio::test]
async fn a_child_is_held_to_its_own_tools_arguments_and_expiry() {
    let market = Market::open().await;
    let request = Order::new("g").constraint("max_args_size", 30).grant(5);
    let root = market
        .issue_held(IssueGrantRequest { tools: vec!["report".into(), "search".into()], ..request })
        .await;
    let region =
        Constraint::from_parts("argument_one_of", r#"{"pointer":"/region","values":["eu",7]}"#).unwrap();
    let child = root.delegate(2, |it| {
        it.tools.truncate(1);
        it.constraints.push(region);
    });

    let other_tool = market.invoke(child.sign(Order::new("tool").tool("search"), false)).await;
    assert_eq!(refusal(other_tool, Code::PermissionDenied).reason, "NO_MATCHING_GRANT");
    for (id, arguments) in
        ["{}", r#"{"region":"us"}"#, r#"{"region":"eu","padding":"too much"}"#].iter().enumerate()
    {
        let purchase = market.buy(child.sign(Order::new(id).arguments(arguments), false)).await;
        assert_refused(&purchase.operation, "constraint", "arguments");
    }
    let expired = root.delegate(2, |it| it.expires_at = 1);
    assert_refused(&market.buy(expired.order("late")).await.operation, "grant", "expired");
    assert_eq!(market.seller.call_count(), 0);

    let allowed = [
        child.sign(Order::new("a").arguments(r#"{ "region": 7.0 }"#), false),
        root.sign(Order::new("b").tool("search"), false),
    ];
    for order in allowed {
        assert_eq!(market.buy(order).await.state(), Completed);
    }
}

/// Each child would allow all that its parent does, and each tries twice.
async fn fifty_children_stop_at_the_cap(market: Market) {
    market.open_account("carol", 100_000).await;
    let caps = [
        (IssueGrantRequest { max_total: Some(1750), ..Order::new("total").payer("carol").grant(100) }, 17),
        (IssueGrantRequest { max_total: Some(50_000), ..Order::new("calls").payer("carol").grant(23) }, 23),
    ];
    for (request, cap) in caps {
        let (name, root) = (request.request_id.clone(), market.issue_held(request).await);
        let calls = (0..100_u8).map(|number| {
            let (child, replica) =
                (root.delegate(2 + number / 2, |_| ()), usize::from(number) % market.replica_count());
            let (client, order) = (market.via(replica), child.order(format!("{name}{number}")));
            async move { client.buy(order).await }
        });
        let (allowed, refused): (Vec<_>, Vec<_>) =
            join_all(calls).await.into_iter().partition(|it| it.state() == Completed);
        assert_eq!(allowed.len(), cap);
        refused.iter().for_each(|purchase| assert_refused(&purchase.operation, "budget", ""));
    }
    assert_eq!((market.seller.call_count(), market.balance("bob").await), (40, (4000, 0)));
    market.cli("audit").await.succeeds();
}

#[tokio::test]
async fn fifty_children_stop_exactly_at_their_parents_cap() {
    fifty_children_stop_at_the_cap(Market::open().await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn caps_and_revocations_hold_across_replicas() {
    let market = Market::planned(Plan::default().replicas(2)).await;
    revocation_stops_descendants(&market).await;
    fifty_children_stop_at_the_cap(Market::planned(Plan::default().replicas(2)).await).await;
}

async fn revocation_stops_descendants(market: &Market) {
    let root = market.issue_held(Order::new("g").grant(9)).await;
    let (child, sibling) = (root.delegate(2, |_| ()), root.delegate(3, |_| ()));
    let (leaf, elsewhere) = (child.delegate(4, |_| ()), market.via(market.replica_count() - 1));
    let before = elsewhere.buy(leaf.order("before")).await;

    market.revoke_grant(&child.token).await;
    assert_refused(&elsewhere.buy(leaf.order("leaf")).await.operation, "grant", "revoked");
    assert_refused(&elsewhere.buy(child.order("child")).await.operation, "grant", "revoked");
    assert_eq!((before.state(), &elsewhere.buy(leaf.order("before")).await), (Completed, &before));
    assert_eq!(elsewhere.buy(sibling.order("sibling")).await.state(), Completed);
    assert_eq!((market.left(&leaf.token).await, market.left(&root.token).await), ((0, 0), (7, 700)));
}

#[tokio::test]
async fn revoking_a_grant_stops_its_descendants_and_no_others() {
    revocation_stops_descendants(&Market::open().await).await;
}

#[tokio::test]
async fn a_call_that_is_revoked_while_it_waits_for_its_hold_is_never_dispatched() {
    let market = Market::planned(Plan::default().apart()).await;
    let root = market.issue_held(Order::new("g").grant(1)).await;
    market.proxy(Service::Payments).set(Link::Stalled);
    let id = market.begin(root.delegate(2, |_| ()).order("r1")).await;
    market.revoke_grant(&root.token).await;
    market.proxy(Service::Payments).set(Link::Up);

    let purchase = market.ended(&id).await;
    assert_refused(&purchase.operation, "grant", "revoked");
    market.assert_ending(&purchase, CompensatedBeforeDispatch, Money::Released).await;
    assert_eq!((market.seller.call_count(), market.usage(&root.token).await.usage[0].invocations), (0, 0));
}

#[tokio::test]
async fn a_holder_revokes_only_what_it_or_its_delegates_hold() {
    let market = Market::open().await;
    let mut holder = market.principal("agent", &["holder"]).await.admission();
    let root = market.issue_held(Order::new("g").grant(5)).await;
    let child = root.delegate(2, |_| ());
    let request = |held: &Held, signer| RevokeGrantRequest {
        grant: Some(revoke_grant_request::Grant::Token(held.token.clone())),
        holder_proof: Intent::Revoke { grant_id: held.grant().id() }.sign(&key(signer)).to_string(),
    };

    refusal(holder.revoke_grant(request(&root, 2)).await, Code::PermissionDenied);
    let by_id = Some(revoke_grant_request::Grant::GrantId(root.grant().id().to_string()));
    refusal(
        holder.revoke_grant(RevokeGrantRequest { grant: by_id, ..request(&root, 1) }).await,
        Code::PermissionDenied,
    );
    let first = holder.revoke_grant(request(&child, 1)).await.unwrap().into_inner();
    assert_eq!(holder.revoke_grant(request(&child, 2)).await.unwrap().into_inner(), first);
    assert_eq!((market.left(&child.token).await, market.left(&root.token).await), ((0, 0), (5, 500)));
}
