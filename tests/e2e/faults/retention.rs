//! Arguments and outputs are deleted, and everything else stays.

use std::fs;

use quittance_proto::admission::v1::{ErasePayerRequest, OperationState::*, ReadDeniedOutputRequest};
use tonic::Code;

use crate::{
    harness::{Client, Market, Order, Plan, Purchase, Reply, Service, refusal, until},
    verification::lab::Folder,
};

/// A call whose arguments and output are both `text`, padded to fill several pages of a database.
fn order(id: &str, text: &str) -> Order {
    Order::new(id).arguments(format!("{:?}", [text; 1000].join(" ")))
}

async fn echoing_market(plan: Plan) -> Market {
    let market = Market::planned(plan).await;
    market.seller.script(|call| Reply::json(&call.arguments));
    market
}

async fn read_denied(client: &Client, purchase: &Purchase, reason: &str) -> tonic::Result<String> {
    let request = ReadDeniedOutputRequest { operation_id: purchase.id().into(), reason: reason.into() };
    Ok(client.admission().read_denied_output(request).await?.into_inner().output)
}

/// Whether `text` is anywhere in SQLite's files, or in PostgreSQL's rows.
async fn is_stored(market: &Market, text: &str) -> bool {
    let contents: Vec<Vec<u8>> = match market.database_url() {
        Some(_) => market.sql(Service::Admission).await.column("SELECT content FROM payloads").await,
        None => {
            fs::read_dir(market.data()).unwrap().flat_map(|file| fs::read(file.unwrap().path())).collect()
        }
    };
    contents.iter().any(|bytes| String::from_utf8_lossy(bytes).contains(text))
}

#[tokio::test]
async fn after_retention_a_replay_gives_the_receipt_and_word_of_the_deletion() {
    let market = echoing_market(Plan::default().setting("retention = \"2s\"")).await;
    let order = || order("r1", "private").unconstrained();
    let first = market.buy(order()).await;
    assert!(first.output.is_some());

    until("the output is deleted", async || market.output(first.id()).await.is_err()).await;
    assert_eq!(market.buy(order()).await, Purchase { output: None, output_deleted: true, ..first });
    refusal(market.invoke(order().arguments("1")).await, Code::AlreadyExists);
    assert_eq!(market.seller.call_count(), 1);
    until("its bytes are gone", async || !is_stored(&market, "private private").await).await;
}

#[tokio::test]
async fn erasure_deletes_one_payers_arguments_and_outputs_at_once() {
    let market = echoing_market(Plan::default()).await;
    let arbiter = market.principal("arbiter", &["arbiter"]).await;
    market.open_account("carol", 100).await;
    let allowed = market.buy(order("allowed", "alices-allowed").unconstrained()).await;
    let denied = market.buy(order("denied", "alices-denied")).await;
    let small = market.buy(Order::new("small").arguments("\"alices-small\"")).await;
    let refused = market.buy(order("refused", "alices-refused").price(5000)).await;
    let carols = market.buy(order("r1", "carols").payer("carol").unconstrained()).await;
    market.seller.stall();
    let open = market.begin(order("open", "alices-open").unconstrained()).await;
    assert!(is_stored(&market, "alices-allowed").await && is_stored(&market, "alices-small").await);
    let erase = async |page_size, page_token| {
        let request = ErasePayerRequest { payer: "alice".into(), page_size, page_token };
        market.admission().erase_payer(request).await.unwrap().into_inner()
    };

    let first = erase(2, String::new()).await;
    assert_eq!((first.erased_operations, first.open_operations), (2, 0));
    assert!(market.output(allowed.id()).await.is_err() && is_stored(&market, "alices-small").await);
    let rest = erase(0, first.next_page_token).await;
    assert!(rest.erased_operations >= 1 && rest.open_operations == 1, "{rest:?}");
    assert_eq!(rest.next_page_token, "");
    market.seller.proceed();
    assert!(market.ended(&open).await.output.is_some());
    let last = erase(0, String::new()).await;
    assert_eq!((last.erased_operations, last.open_operations), (1, 0));

    assert!(!is_stored(&market, "alices-").await);
    assert!(
        market.output(allowed.id()).await.is_err()
            && read_denied(&arbiter, &denied, "dispute").await.is_err()
    );
    assert_eq!(market.output(carols.id()).await.ok(), carols.output);
    for purchase in [&allowed, &denied, &small, &refused] {
        market.verified_receipt(purchase).await;
    }
    market.run(&denied.ending().run_id).await.unwrap();
    market.cli("audit").await.succeeds();
}

/// A market in which a verifier has examined an output that holds `alices-secret`.
async fn after_a_verified_call(plan: Plan) -> Market {
    let market = echoing_market(plan.on_sqlite()).await;
    let revision = market.publish(&Folder::puppet("judge")).await;
    // The verifier aborts on an array, and so prints none of it.
    let purchase =
        market.buy(Order::new("r1").arguments(r#"["alices-secret"]"#).verified_by(&revision)).await;
    assert_eq!(purchase.ending().guard, "verification_error");
    market
}

#[tokio::test]
async fn on_sqlite_retention_reaches_the_copy_that_a_verifier_examined() {
    let market = after_a_verified_call(Plan::default().setting("retention = \"1s\"")).await;
    until("its bytes are gone", async || !is_stored(&market, "alices-secret").await).await;
}

#[tokio::test]
async fn on_sqlite_an_erasure_succeeds_only_once_the_verifiers_copy_is_gone() {
    let market = after_a_verified_call(Plan::default().apart()).await;
    let erase = async || {
        market
            .admission()
            .erase_payer(ErasePayerRequest { payer: "alice".into(), ..Default::default() })
            .await
    };

    market.node(Service::Verification).kill();
    refusal(erase().await, Code::Unavailable);
    assert!(is_stored(&market, "alices-secret").await);
    market.node(Service::Verification).restart().await;
    until("it succeeds", async || erase().await.is_ok()).await;
    assert!(!is_stored(&market, "alices-secret").await);
}

#[tokio::test]
async fn on_sqlite_an_erasure_that_its_caller_gave_up_on_is_finished_by_the_next() {
    let market = echoing_market(Plan::default().on_sqlite()).await;
    let purchase = market.buy(order("r1", "private").unconstrained()).await;
    let request = || ErasePayerRequest { payer: "alice".into(), ..Default::default() };
    let (mut reader, mut admission) = (market.sql(Service::Admission).await, market.admission());

    // A read that is under way keeps the log from being emptied.
    reader.execute("BEGIN; SELECT COUNT(*) FROM payloads").await;
    tokio::select! {
        answer = admission.erase_payer(request()) => panic!("{answer:?}"),
        () = until("its rows are gone", async || market.output(purchase.id()).await.is_err()) => {}
    }
    assert!(is_stored(&market, "private private").await);
    reader.execute("ROLLBACK").await;

    admission.erase_payer(request()).await.unwrap();
    assert!(!is_stored(&market, "private private").await);
}

#[tokio::test]
async fn an_arbiter_alone_reads_a_denied_output_and_the_read_is_recorded() {
    let market = echoing_market(Plan::default()).await;
    let arbiter = market.principal("arbiter", &["arbiter"]).await;
    let denied = market.buy(Order::new("denied").arguments("\"disputed\"")).await;
    let allowed = market.buy(Order::new("allowed").unconstrained()).await;
    assert_eq!(denied.state(), DeniedAfterDelivery);

    refusal(read_denied(&market, &denied, "curious").await, Code::PermissionDenied);
    refusal(read_denied(&arbiter, &denied, "").await, Code::InvalidArgument);
    refusal(read_denied(&arbiter, &allowed, "case 7").await, Code::FailedPrecondition);
    assert!(arbiter.output(denied.id()).await.is_err());
    assert_eq!(read_denied(&arbiter, &denied, "case 7").await.unwrap(), "\"disputed\"");

    let operation = market.operation(denied.id()).await;
    let [read] = operation.dispute_reads.try_into().unwrap();
    let user = quittance_formats::UserId::of_principal("arbiter");
    assert_eq!((read.user.as_str(), read.reason.as_str()), (user.as_str(), "case 7"));
    assert_eq!(operation.ending, denied.operation.ending);
}
