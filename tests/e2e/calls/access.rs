//! Who may do what, and who may see what.

use futures::{
    FutureExt, TryFutureExt,
    future::{BoxFuture, join_all},
};
use quittance_proto::{
    admission::v1::{OperationState::*, *},
    payments::v1 as payments,
    signer::v1::SignRequest,
    verification::v1::{CheckRequest, ListRunsRequest},
};
use tonic::{Code, Status};

use crate::harness::{Client, Market, Order, Purchase, refusal, until};

type Attempt = (&'static str, BoxFuture<'static, Result<(), Status>>);

/// Named calls, each with an empty request unless one is given.
macro_rules! attempts {
    ($client:expr; $($service:ident.$method:ident($($request:expr)?)),+ $(,)?) => {
        Vec::<Attempt>::from([$({
            let (mut client, request) = ($client.$service(), attempts!(@request $($request)?));
            (stringify!($method), async move { client.$method(tonic::Request::new(request)).map_ok(drop).await }.boxed())
        }),+])
    };
    (@request) => { Default::default() };
    (@request $request:expr) => { $request };
}

/// The calls that only `role` may make.
fn reserved_for(role: &str, client: &Client) -> Vec<Attempt> {
    match role {
        "admission" => attempts!(client;
            payments.hold(), payments.settle(), verification.check(CheckRequest::default()),
            signer.sign(SignRequest::default()),
        ),
        "backend" => attempts!(client;
            admission.invoke(Order::new("inline").0), admission.issue_grant(),
            payments.create_account(), payments.deposit(), payments.withdraw(),
        ),
        "operator" => attempts!(client;
            admission.register_seller(), admission.pause(), admission.resume(), admission.retry_operation(),
            admission.resolve_operation(), admission.erase_payer(),
        ),
        "arbiter" => attempts!(client; admission.read_denied_output()),
        _ => Vec::new(),
    }
}

/// Every way to read one purchase by its id.
fn reads(client: &Client, purchase: &Purchase) -> Vec<Attempt> {
    let id = || purchase.id().to_owned();
    let run = quittance_proto::verification::v1::GetRunRequest {
        run_id: purchase.ending().run_id.clone(),
        wait: None,
    };
    attempts!(client;
        admission.get_operation(GetOperationRequest { operation_id: id() }),
        admission.wait_operation(WaitOperationRequest { operation_id: id(), wait: None }),
        admission.get_receipt(GetReceiptRequest { operation_id: id() }),
        admission.get_output(GetOutputRequest { operation_id: id() }),
        verification.get_run(run),
    )
}

async fn assert_all(attempts: Vec<Attempt>, code: Code, who: &str) {
    for (method, attempt) in attempts {
        assert_eq!(attempt.await.err().map_or(Code::Ok, |status| status.code()), code, "{who}: {method}");
    }
}

/// How many operations and runs `client` can list.
async fn listed(client: &Client) -> (usize, usize) {
    let operations = client.admission().list_operations(ListOperationsRequest::default()).await.unwrap();
    let runs = client.verification().list_runs(ListRunsRequest::default()).await.unwrap();
    (operations.get_ref().operations.len(), runs.get_ref().runs.len())
}

const ROLES: [&str; 5] = ["admission", "backend", "operator", "arbiter", "holder"];

#[tokio::test]
async fn nothing_but_the_keys_is_served_without_a_known_token() {
    let market = Market::open().await;
    let purchase = market.buy(Order::new("r1")).await;
    for client in [market.anonymous(), market.with_token("qt_unknown")] {
        let reserved = ROLES.iter().flat_map(|role| reserved_for(role, &client));
        for (_, attempt) in reserved.chain(reads(&client, &purchase)) {
            refusal(attempt.await, Code::Unauthenticated);
        }
        assert_eq!(client.keys().await.keys.len(), 1);
    }
}

#[tokio::test]
async fn a_role_cannot_do_another_roles_work() {
    let market = Market::open().await;
    for role in ROLES {
        let client =
            if role == "admission" { market.as_admission() } else { market.principal(role, &[role]).await };
        for other in ROLES.into_iter().filter(|other| *other != role) {
            assert_all(reserved_for(other, &client), Code::PermissionDenied, role).await;
        }
    }
}

#[tokio::test]
async fn a_holder_spends_its_grant_and_sees_only_its_own_calls() {
    let market = Market::open().await;
    let token = market.issue(Order::new("g1").grant(5)).await;
    let (holder, other) =
        (market.principal("one", &["holder"]).await, market.principal("two", &["holder"]).await);
    let order = || Order::new("r1").under(&[&token]);
    let purchase = holder.buy(order()).await;
    assert_eq!(purchase.state(), Completed);

    assert_all(reads(&holder, &purchase), Code::Ok, "its holder").await;
    assert_all(reads(&other, &purchase), Code::NotFound, "another holder").await;
    assert_eq!(
        (listed(&holder).await, listed(&other).await, listed(&market).await),
        ((1, 1), (0, 0), (1, 1))
    );
    refusal(other.invoke(order()).await, Code::AlreadyExists);
    let account = payments::GetAccountRequest { account_id: "alice".into() };
    refusal(holder.payments().get_account(account).await, Code::PermissionDenied);
}

#[tokio::test]
async fn a_backend_that_acts_for_a_user_sees_what_that_user_may() {
    let market = Market::open().await;
    let (user, other) = (market.acting_for("usr_0000000001"), market.acting_for("usr_0000000002"));
    let purchase = user.buy(Order::new("r1")).await;
    assert_eq!(purchase.receipt()["metadata"]["quittance"]["requested_by"], "usr_0000000001");

    assert_all(reads(&user, &purchase), Code::Ok, "the user").await;
    assert_all(reads(&market, &purchase), Code::Ok, "the backend").await;
    assert_all(reads(&other, &purchase), Code::NotFound, "another user").await;
    let impostor = market.principal("holder", &["holder"]).await.acting_for("usr_0000000001");
    assert_all(reads(&impostor, &purchase), Code::PermissionDenied, "a holder").await;
}

#[tokio::test]
async fn tenants_share_nothing() {
    let market = Market::open().await;
    let purchase = market.buy(Order::new("r1")).await;
    let rival = market.principal_of("rival", "rival", &["backend", "operator", "arbiter"]).await;
    let rival = rival.with_header("quittance-tenant", &market.tenant());

    let id = || purchase.id().to_owned();
    let by_name = attempts!(rival;
        admission.get_seller(GetSellerRequest { seller_id: "acme".into() }),
        admission.retry_operation(RetryOperationRequest { operation_id: id() }),
        admission.resolve_operation(ResolveOperationRequest { operation_id: id() }),
        admission.read_denied_output(ReadDeniedOutputRequest { operation_id: id(), reason: "dispute".into() }),
        payments.get_account(payments::GetAccountRequest { account_id: "alice".into() }),
        payments.get_hold(payments::GetHoldRequest { hold_id: id() }),
    );
    assert_all(by_name.into_iter().chain(reads(&rival, &purchase)).collect(), Code::NotFound, "a rival")
        .await;
    assert_eq!(listed(&rival).await, (0, 0));

    rival.open_account("alice", 100).await;
    rival.open_account("bob", 0).await;
    rival.register(market.seller.listing("acme")).await;
    assert_ne!(rival.buy(Order::new("r1")).await.id(), purchase.id());
    rival
        .admission()
        .erase_payer(ErasePayerRequest { payer: "alice".into(), ..Default::default() })
        .await
        .unwrap();
    rival.admission().pause(PauseRequest {}).await.unwrap();
    assert_eq!(market.buy(Order::new("r1")).await, purchase);
    assert_eq!(market.buy(Order::new("r2")).await.state(), Completed);
    assert_eq!((market.balance("alice").await, rival.balance("alice").await), ((800, 0), (0, 0)));
}

#[tokio::test]
async fn reads_that_share_a_query_each_get_their_own_tenants_operation() {
    let market = Market::open().await;
    let stranger = market.principal_of("rival", "rival", &["backend"]).await;
    let purchases = join_all((0..8).map(|number| market.buy(Order::new(format!("r{number}"))))).await;
    let read = async |client: &Client, purchase: &Purchase| {
        let request = GetReceiptRequest { operation_id: purchase.id().into() };
        client.admission().get_receipt(request).await.map(|it| it.into_inner().receipt)
    };
    join_all(purchases.iter().cycle().take(64).map(async |purchase| {
        let (own, others) = tokio::join!(read(&market, purchase), read(&stranger, purchase));
        assert_eq!(own.unwrap(), purchase.ending().receipt);
        refusal(others, Code::NotFound);
    }))
    .await;
}

#[tokio::test]
async fn a_principal_is_revoked_by_editing_the_file_and_a_broken_file_locks_nobody_out() {
    let market = Market::open().await;
    let file = market.data().join("principals.toml");
    let original = std::fs::read_to_string(&file).unwrap();
    let temporary = market.principal("temporary", &["operator"]).await;
    let is_known = async || temporary.admission().get_status(GetStatusRequest {}).await.is_ok();
    let save = |text: &str| quittance_runtime::files::write_private(&file, text).unwrap();

    save("[[principal");
    until("the file is reported", async || market.nodes()[0].log().contains("principals.toml")).await;
    assert!(is_known().await);
    save(&format!("\u{feff}{}", original.replace('\n', "\r\n")));
    until("the principal is revoked", async || !is_known().await).await;
    assert_eq!(market.buy(Order::new("r1")).await.state(), Completed);
}
