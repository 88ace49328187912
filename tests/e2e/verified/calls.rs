//! A paid call whose output a module judges.

use quittance_proto::{
    admission::v1::{ListOperationsRequest, OperationState},
    common::v1::Rail,
    verification::v1::{ListRunsRequest, RunSource},
};
use tonic::Code;

use super::{FAILS, PASSES};
use crate::{
    harness::{Market, Money, Order, Plan, REPORT, Reply, Seller, Service, digest_of, refusal, until},
    verification::lab::{Folder, PUPPET, text},
};

#[tokio::test]
async fn only_a_verified_run_captures() {
    let market = Market::open().await;
    let revision = market.publish(&Folder::puppet("judge")).await;
    let order = |request_id| Order::new(request_id).verified_by(&revision);
    for (output, guard, result, runs) in [
        (FAILS, "verification", "refuted", 1),
        (r#"{"result":"inconclusive"}"#, "verification_inconclusive", "inconclusive", 1),
        (r#"["this aborts the verifier"]"#, "verification_error", "error", 3),
    ] {
        let purchase = market.deliver(output, order(result)).await;
        market.assert_unpaid(&purchase, guard, result).await;
        let submission_id = text(&market.deciding_run(&purchase).await["submission_id"]);
        assert_eq!(market.runs(ListRunsRequest { submission_id, ..Default::default() }).await.len(), runs);
    }
    let paid = market.deliver(PASSES, order("paid")).await;
    market.assert_paid(&paid).await;
    assert_eq!(paid.output.as_deref(), Some(PASSES));
    assert_eq!(paid.receipt()["metadata"]["quittance"]["verification"]["problem_revision_id"], revision);
    assert_eq!(market.buy(order("paid")).await, paid);
    assert_eq!((market.balance("alice").await, market.seller.call_count()), ((900, 0), 4));

    let of = |source: RunSource| ListRunsRequest { source: source.into(), ..Default::default() };
    assert_eq!(market.runs(of(RunSource::Delivery)).await.len(), 6);
    assert!(market.runs(of(RunSource::Submission)).await.is_empty());
    assert_eq!(
        market.sql(Service::Verification).await.column::<i64>("SELECT COUNT(*) FROM artifacts").await,
        [0]
    );
    market.cli("audit").await.succeeds();
}

#[tokio::test]
async fn a_score_must_be_a_number_and_good_enough() {
    let market = Market::open().await;
    let scored = |score: f64| format!(r#"{{"result":"verified","score":{score}}}"#);
    for (better, worse) in [("higher", 0.49), ("lower", 0.51)] {
        let folder = Folder::puppet(better)
            .scored_by("check")
            .edit("better = 'higher'", &format!("better = '{better}'"));
        let revision = market.publish(&folder).await;
        let order = |name| Order::new(format!("{better}-{name}")).scoring(&revision, 0.5);
        market.assert_paid(&market.deliver(&scored(0.5), order("enough")).await).await;
        market
            .assert_unpaid(&market.deliver(&scored(worse), order("short")).await, "min_score", "verified")
            .await;
    }
    for number in ["NaN", "1e999"] {
        let result = format!(r#"{{"result":"verified","score":{number}}}"#);
        let module = PUPPET
            .replace(r#"(i32.const 140) "{\"result\":\"verified\"}""#, &format!("(i32.const 300) {result:?}"))
            .replace(
                "(i32.const 140) (i32.const 21)",
                &format!("(i32.const 300) (i32.const {})", result.len()),
            );
        let revision =
            market.publish(&Folder::puppet("nan").scored_by("check").with("check.wat", module)).await;
        let purchase = market.deliver("true", Order::new(number).scoring(&revision, 0.5)).await;
        market.assert_unpaid(&purchase, "verification_error", "error").await;
        assert!(market.deciding_run(&purchase).await["score"].is_null());
    }
    market.cli("audit").await.succeeds();
}

#[tokio::test]
async fn beside_a_digest_both_must_hold_and_a_stream_meets_neither() {
    let market = Market::new(Plan::default(), Seller::grpc()).await;
    let revision = market.publish(&Folder::puppet("judge")).await;
    let order = |request_id: &str, expected| {
        Order::new(request_id).verified_by(&revision).constraint("output_digest_sha256", digest_of(expected))
    };
    let both = market.deliver(PASSES, order("both", PASSES)).await;
    market.assert_paid(&both).await;
    assert_eq!(both.receipt()["metadata"]["delivery_contract"]["result"], "matched");
    market
        .assert_unpaid(&market.deliver(PASSES, order("run", REPORT)).await, "delivery_contract", "refuted")
        .await;
    market
        .assert_unpaid(&market.deliver(FAILS, order("digest", FAILS)).await, "verification", "refuted")
        .await;

    market.seller.answer(Reply::chunks(["true"]));
    let streamed = market.buy(Order::new("stream").verified_by(&revision)).await;
    market.assert_ending(&streamed, OperationState::DeniedAfterDelivery, Money::Released).await;
    market.cli("audit").await.succeeds();
}

#[tokio::test]
async fn what_could_not_be_enforced_is_refused_before_dispatch() {
    let market = Market::planned(Plan::default().setting("longest_hold = '2days'")).await;
    let publish = async |folder: Folder| market.publish(&folder).await;
    let plain = publish(Folder::puppet("plain")).await;
    let scored = publish(Folder::puppet("scored").scored_by("check")).await;
    let two_files = publish(Folder::puppet("two").edit("}]", "}, { name = 'more' }]")).await;
    let far = "2999-01-01T00:00:00Z";
    let sealed = publish(Folder::puppet("sealed").sealed("check", Some(far), far)).await;
    let slow = publish(Folder::new("slow").panel("2days")).await;
    let unknown = format!("prv_{}", "1".repeat(32));

    let order = || Order::new("");
    let second = serde_json::json!({ "problem_revision_id": scored });
    for (order, reason) in [
        (order().verified_by(&plain).rail(Rail::PrepaidFinal), "unsupported-carrier"),
        (order().verified_by(&plain).with(|request| request.must_prepay = true), "unsupported-carrier"),
        (order().verified_by(&plain).constraint("require_verified_run", second), "only one problem revision"),
        (order().unconstrained().constraint("custom", r#"["require_verified_run","x"]"#), "as a `custom`"),
        (order().verified_by(&unknown), "does not exist"),
        (order().verified_by(&two_files), "more than one file"),
        (order().verified_by(&sealed), "still sealed"),
        (order().verified_by(&slow), "longest_hold"),
        (order().scoring(&plain, 0.5), "minimum score"),
        (order().scoring(&scored, 1.5), "minimum score"),
    ] {
        let request_id = quittance_formats::RunId::generate().to_string();
        let purchase = market.buy(order.with(|request| request.request_id = request_id)).await;
        market.assert_ending(&purchase, OperationState::CompensatedBeforeDispatch, Money::Untouched).await;
        assert!(purchase.ending().reason.contains(reason), "{reason}: {}", purchase.ending().reason);
    }
    refusal(market.invoke(Order::new("typo").verified_by("prv_1")).await, Code::InvalidArgument);
    assert_eq!(market.seller.call_count(), 0);
}

#[tokio::test]
async fn a_grant_carries_the_revision_and_its_holder_reads_only_its_own_runs() {
    let market = Market::open().await;
    let revision = market.publish(&Folder::puppet("judge").scored_by("check")).await;
    let line =
        format!("grant issue acme report --payer alice --price 100 --verify {revision} --min-score 0.5");
    let token = market.cli(&format!("{line} --max-invocations 2")).await.succeeds().stdout;
    let (holder, stranger) =
        (market.principal("holder", &["holder"]).await, market.principal("other", &["holder"]).await);

    market.seller.answer(Reply::json(PASSES));
    let paid = holder.buy(Order::new("good").under(&[token.trim()])).await;
    market.assert_paid(&paid).await;
    assert_eq!(holder.deciding_run(&paid).await["score"], 1.0);
    refusal(stranger.run(&paid.ending().run_id).await, Code::NotFound);
    refusal(market.acting_for("usr_someoneelse").run(&paid.ending().run_id).await, Code::NotFound);

    market.seller.answer(Reply::json(r#"{"result":"verified","score":0.25}"#));
    market
        .assert_unpaid(&holder.buy(Order::new("poor").under(&[token.trim()])).await, "min_score", "verified")
        .await;
}

#[tokio::test]
async fn a_revocation_moves_no_money_and_flags_the_operation() {
    let market = Market::open().await;
    let revision = market.publish(&Folder::puppet("judge")).await;
    let by_digest = market.buy(Order::new("digest")).await;
    let untouched = market.buy(Order::new("untouched")).await;
    let by_module = market.deliver(PASSES, Order::new("module").verified_by(&revision)).await;
    let run = market.deciding_run(&by_module).await;

    market.revoke(&market.deciding_run(&by_digest).await, "A mistake.").await.unwrap();
    assert_eq!(market.revoke_implementation(&run).await.unwrap(), 1);
    for purchase in [&by_digest, &by_module] {
        let flagged = market.operation_when(purchase.id(), |operation| operation.run_revoked).await;
        assert_eq!(flagged.ending, purchase.operation.ending);
    }
    assert!(!market.operation(untouched.id()).await.run_revoked);
    let listed = market
        .admission()
        .list_operations(ListOperationsRequest { run_revoked: true, ..Default::default() })
        .await;
    assert_eq!(listed.unwrap().get_ref().operations.len(), 2);
    refusal(market.rerun(&run, "again").await, Code::FailedPrecondition);
    for statement in [
        "UPDATE deliveries SET body = body",
        "UPDATE deliveries SET revocation = NULL",
        "DELETE FROM deliveries",
    ] {
        let error =
            market.sql(Service::Verification).await.try_execute(statement).await.expect_err(statement);
        assert!(error.to_string().contains("immutable"), "{statement}: {error}");
    }
    assert_eq!(market.balance("bob").await, (300, 0));
    assert!(market.cli("audit").await.succeeds().stdout.contains("RUN_REVOKED"));
}

/// The verifier spins until its deadline, so the kill lands in the middle of the stage.
#[tokio::test]
async fn a_call_outlives_the_death_of_verification_and_of_admission() {
    let market =
        Market::planned(Plan::default().apart().setting("lease = '1s'\n[verification]\nlease = '1s'")).await;
    let limits = "limits = { fuel = 1_000_000_000_000, deadline = '2s' }";
    let revision = market.publish(&Folder::new("slow").puppet_stage("check", limits)).await;
    market.seller.answer(Reply::json("0"));
    let id = market.begin(Order::new("r").verified_by(&revision)).await;
    let run = id.parse::<quittance_formats::OperationId>().unwrap().run(0).to_string();
    until("the stage has begun", async || market.run(&run).await.is_ok_and(|run| run["status"] != "queued"))
        .await;
    futures::future::join_all(
        [Service::Verification, Service::Admission].map(|it| market.node(it).restart()),
    )
    .await;

    let purchase = market.ended(&id).await;
    market.assert_unpaid(&purchase, "verification_inconclusive", "inconclusive").await;
    assert_eq!((market.runs(Default::default()).await.len(), market.seller.call_count()), (1, 1));
}
