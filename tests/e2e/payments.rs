//! Payments by itself, through gRPC.

use std::time::Duration;

use futures::future::join_all;
use quittance_formats::{Amount, OperationId};
use quittance_proto::{
    common::v1::Rail,
    convert::duration,
    payments::v1::{
        self as pb, EntryKind, HoldItem, HoldState, SettleItem, hold_result, settle_item, settle_result,
    },
};
use tonic::{Code, Status};

use crate::harness::{Client, Deployment, Plan, Service, refusal, until};

const USER: &str = "usr_0123456789";

/// A deployment where alice has `funds` and bob has nothing, and admission's own client of it.
async fn open(plan: Plan, funds: i64) -> (Deployment, Client) {
    let deployment = plan.start().await;
    deployment.open_account("alice", funds).await;
    deployment.open_account("bob", 0).await;
    let admission = deployment.as_admission();
    (deployment, admission)
}

fn hold(amount: i64) -> HoldItem {
    HoldItem {
        tenant: "default".into(),
        hold_id: OperationId::generate().to_string(),
        payer: "alice".into(),
        payee: "bob".into(),
        amount,
        currency: "USD".into(),
        rail: Rail::ReversibleHold.into(),
        lifetime: Some(duration(Duration::from_mins(10))),
        ..Default::default()
    }
}

fn brief(amount: i64, millis: u64) -> HoldItem {
    HoldItem { lifetime: Some(duration(Duration::from_millis(millis))), ..hold(amount) }
}

fn capture(hold: &HoldItem, amount: i64) -> SettleItem {
    SettleItem { ending: Some(settle_item::Ending::Capture(amount)), ..release(hold) }
}

fn release(hold: &HoldItem) -> SettleItem {
    let ending = Some(settle_item::Ending::Release(pb::Release {}));
    SettleItem { tenant: hold.tenant.clone(), hold_id: hold.hold_id.clone(), ending, ..Default::default() }
}

/// Each answer as a word: the hold's state, or the error's reason.
async fn place(client: &Client, items: &[HoldItem]) -> Vec<String> {
    let answer = client.payments().hold(pb::HoldRequest { items: items.into() }).await.unwrap();
    let word = |result: pb::HoldResult| match result.result.unwrap() {
        hold_result::Result::Standing(standing) => format!("{:?}", standing.state()),
        hold_result::Result::Pending(_) => panic!("no account here has a card"),
        hold_result::Result::Error(error) => error.reason,
    };
    answer.into_inner().results.into_iter().map(word).collect()
}

async fn settle(client: &Client, items: &[SettleItem]) -> Vec<String> {
    let answer = client.payments().settle(pb::SettleRequest { items: items.into() }).await.unwrap();
    let word = |result: pb::SettleResult| match result.result.unwrap() {
        settle_result::Result::Settled(standing) => format!("{:?}", standing.state()),
        settle_result::Result::Conflict(standing) => format!("conflict: {:?}", standing.state()),
        settle_result::Result::Pending(_) => panic!("no account here has a card"),
        settle_result::Result::Error(error) => error.reason,
    };
    answer.into_inner().results.into_iter().map(word).collect()
}

async fn deposit(client: &Client, request_id: &str, account: &str, amount: i64) -> Result<pb::Entry, Status> {
    let request = pb::DepositRequest {
        request_id: request_id.into(),
        account_id: account.into(),
        amount,
        ..Default::default()
    };
    Ok(client.payments().deposit(request).await?.into_inner().entry.unwrap())
}

async fn withdraw(
    client: &Client,
    request_id: &str,
    account: &str,
    amount: i64,
) -> Result<pb::Entry, Status> {
    let request = pb::WithdrawRequest {
        request_id: request_id.into(),
        account_id: account.into(),
        amount,
        ..Default::default()
    };
    Ok(client.payments().withdraw(request).await?.into_inner().entry.unwrap())
}

async fn kinds(client: &Client, account: &str) -> Vec<EntryKind> {
    client.statement(account).await.iter().map(pb::Entry::kind).collect()
}

async fn assert_ledger_is_sound(client: &Client) {
    let mut parts = client.payments().audit_ledger(pb::AuditLedgerRequest {}).await.unwrap().into_inner();
    while let Some(part) = parts.message().await.unwrap() {
        assert_eq!(part.faults, []);
    }
}

#[tokio::test]
async fn a_refused_hold_cannot_be_captured_and_a_second_release_moves_nothing() {
    let (market, admission) = open(Plan::default(), 50).await;
    let (refused, good) = (hold(100), hold(50));
    assert_eq!(place(&admission, &[refused.clone(), good.clone()]).await, ["Refused", "Open"]);
    assert_eq!(settle(&admission, &[capture(&refused, 100)]).await, ["conflict: Refused"]);
    for _ in 0..2 {
        assert_eq!(settle(&admission, &[release(&good)]).await, ["Released"]);
    }
    assert_eq!(market.balance("alice").await, (50, 0));
    assert_eq!(kinds(&market, "alice").await, [EntryKind::Deposit, EntryKind::Hold, EntryKind::Release]);

    deposit(&market, "more", "alice", 1000).await.unwrap();
    market.node(Service::Payments).restart().await;
    assert_eq!(place(&admission, &[refused]).await, ["Refused"]);
}

#[tokio::test]
async fn open_holds_count_against_the_balance() {
    let (market, admission) = open(Plan::default(), 300).await;
    let holds = [100; 4].map(hold);
    let mut answers = join_all(holds.chunks(1).map(|one| place(&admission, one))).await.concat();
    answers.sort();
    assert_eq!(answers, ["Open", "Open", "Open", "Refused"]);
    assert_eq!(
        refusal(withdraw(&market, "w", "alice", 1).await, Code::FailedPrecondition).reason,
        "INSUFFICIENT_FUNDS"
    );

    settle(&admission, &holds.each_ref().map(|hold| capture(hold, 100))).await;
    assert_eq!([market.balance("alice").await, market.balance("bob").await], [(0, 0), (300, 0)]);
}

#[tokio::test]
async fn a_hold_expires_by_itself_and_its_neighbours_are_still_paid() {
    let (market, admission) = open(Plan::default(), 1000).await;
    let holds = [hold(100), brief(200, 1), hold(300)];
    place(&admission, &holds).await;
    until("the hold expires", async || market.balance("alice").await == (600, 400)).await;

    let answers = settle(&admission, &holds.each_ref().map(|hold| capture(hold, 100))).await;
    assert_eq!(answers, ["Captured", "conflict: Expired", "Captured"]);
    assert_eq!([market.balance("alice").await, market.balance("bob").await], [(800, 0), (200, 0)]);
}

#[tokio::test]
async fn damaged_holds_keep_no_other_from_expiring() {
    let (market, admission) = open(Plan::default(), 1000).await;
    place(&admission, &(0..300).map(|_| hold(1)).collect::<Vec<_>>()).await;
    market.sql(Service::Payments).await.execute_with("UPDATE holds SET due_at = 0, body = $1", b"rot").await;
    place(&admission, &[brief(200, 1)]).await;
    until("the sound hold expires", async || market.balance("alice").await == (700, 300)).await;
}

#[tokio::test]
async fn a_bad_item_fails_alone() {
    let (market, admission) = open(Plan::default(), 1000).await;
    let (good, late, damaged) = (hold(100), hold(100), hold(1));
    let malformed = [
        HoldItem { hold_id: "op_1".into(), ..hold(1) },
        HoldItem { tenant: String::new(), ..hold(1) },
        HoldItem { rail: 0, ..hold(1) },
        HoldItem { rail: 9, ..hold(1) },
        HoldItem { lifetime: None, ..hold(1) },
        hold(0),
        hold(-1),
        hold(i64::MAX),
    ];
    let changed = HoldItem { amount: 99, ..good.clone() };
    let answers =
        place(&admission, &[&malformed[..], &[good.clone(), changed, damaged.clone()]].concat()).await;
    assert_eq!(answers, [&["INVALID_FIELD"; 8][..], &["Open", "HOLD_CHANGED", "Open"]].concat());

    let damage = format!("UPDATE holds SET body = $1 WHERE hold_id = '{}'", damaged.hold_id);
    market.sql(Service::Payments).await.execute_with(&damage, b"rot").await;
    let items =
        [capture(&good, 101), capture(&late, 1), release(&damaged), release(&late), capture(&good, 70)];
    let answers = settle(&admission, &items).await;
    assert_eq!(answers, ["CAPTURE_TOO_LARGE", "HOLD_NOT_FOUND", "BAD_RECORD", "Released", "Captured"]);
    assert_eq!(place(&admission, &[late]).await, ["Released"]);
    assert_eq!(market.balance("alice").await, (929, 1));
}

#[tokio::test]
async fn deposits_and_withdrawals_happen_once_and_name_who_made_them() {
    let (market, _) = open(Plan::default(), 0).await;
    let user = market.acting_for(USER);
    let copies = join_all((0..50).map(|_| deposit(&user, "d1", "alice", 500))).await;
    let first = copies[0].as_ref().unwrap();
    assert!(copies.iter().all(|copy| copy.as_ref().unwrap() == first));
    assert_eq!((first.request_id.as_str(), first.requested_by.as_str(), first.available), ("d1", USER, 500));

    assert_eq!(withdraw(&market, "w1", "alice", 200).await.unwrap().available, 300);
    assert_eq!(&deposit(&market, "d1", "alice", 500).await.unwrap(), first);
    assert_eq!(
        refusal(deposit(&market, "d1", "alice", 5).await, Code::AlreadyExists).metadata["field"],
        "amount"
    );
    refusal(deposit(&market, "", "alice", 5).await, Code::InvalidArgument);
    refusal(deposit(&market, "d2", "alice", -5).await, Code::InvalidArgument);
    refusal(deposit(&market, "d2", "clearing:USD", 5).await, Code::InvalidArgument);
    refusal(deposit(&market, "d2", "nobody", 5).await, Code::NotFound);
    refusal(deposit(&market, "d2", "bob", Amount::MAX.units()).await, Code::FailedPrecondition);
    assert_eq!([market.balance("alice").await, market.balance("clearing:USD").await], [(300, 0), (-300, 0)]);
}

#[tokio::test]
async fn a_statement_pages_from_new_to_old_with_or_without_a_filter() {
    let (market, admission) = open(Plan::default(), 1000).await;
    // Settled in reverse, so that the order of ids is not the order of the statement.
    let holds = [10; 5].map(hold);
    place(&admission, &holds).await;
    for (index, hold) in holds.iter().enumerate().rev() {
        settle(&admission, &[if index % 2 == 0 { capture(hold, 7) } else { release(hold) }]).await;
    }

    let pages = async |kind: EntryKind| {
        let mut request = pb::ListEntriesRequest {
            account_id: "alice".into(),
            page_size: 2,
            kind: kind.into(),
            ..Default::default()
        };
        let mut pages = Vec::<Vec<_>>::new();
        while pages.is_empty() || !request.page_token.is_empty() {
            let page = market.payments().list_entries(request.clone()).await.unwrap().into_inner();
            pages.push(page.entries.iter().map(|entry| entry.sequence).collect());
            request.page_token = page.next_page_token;
        }
        format!("{pages:?}")
    };
    assert_eq!(pages(EntryKind::Unspecified).await, "[[11, 10], [9, 8], [7, 6], [5, 4], [3, 2], [1]]");
    assert_eq!(pages(EntryKind::Capture).await, "[[11, 9], [7]]");
    assert_eq!(pages(EntryKind::Release).await, "[[10, 8]]");
    assert_eq!(pages(EntryKind::Expiry).await, "[[]]");

    let last = market.statement("alice").await.pop().unwrap();
    assert_eq!((last.available_change, last.held_change, last.available, last.held), (3, -10, 979, 0));
    assert_eq!(last.operation_id, holds[0].hold_id);
}

#[tokio::test]
async fn accounts_and_holds_are_listed_in_pages() {
    let (market, admission) = open(Plan::default(), 30).await;
    let euros = pb::CreateAccountRequest { account_id: "ana".into(), currency: "EUR".into() };
    market.payments().create_account(euros).await.unwrap();
    let request = pb::ListAccountsRequest { page_size: 2, currency: "USD".into(), ..Default::default() };
    let first = market.payments().list_accounts(request.clone()).await.unwrap().into_inner();
    let request = pb::ListAccountsRequest { page_token: first.next_page_token, ..request };
    let second = market.payments().list_accounts(request.clone()).await.unwrap().into_inner();
    let names: Vec<_> = first.accounts.iter().chain(&second.accounts).map(|it| &it.account_id).collect();
    assert_eq!(names, ["alice", "bob", "clearing:USD"]);
    let unfiltered = pb::ListAccountsRequest { currency: String::new(), ..request };
    refusal(market.payments().list_accounts(unfiltered).await, Code::InvalidArgument);

    let holds = [10; 4].map(hold);
    place(&admission, &holds).await;
    let request = pb::ListHoldsRequest { page_size: 2, state: HoldState::Open.into(), ..Default::default() };
    let first = market.payments().list_holds(request.clone()).await.unwrap().into_inner();
    let request = pb::ListHoldsRequest { page_token: first.next_page_token, ..request };
    let second = market.payments().list_holds(request).await.unwrap().into_inner();
    let ids: Vec<_> = first.holds.iter().chain(&second.holds).map(|it| &it.hold_id).collect();
    assert_eq!(ids, [2, 1, 0].map(|index| &holds[index].hold_id));
    assert_eq!(second.next_page_token, "");
}

#[tokio::test]
async fn each_role_does_its_own_part_in_its_own_tenant() {
    let (market, admission) = open(Plan::default(), 1000).await;
    let placed = hold(100);
    place(&admission, std::slice::from_ref(&placed)).await;
    let operator = market.principal("operator", &["operator"]).await;
    let backend = market.principal("backend", &["backend"]).await;
    let holder = market.principal("holder", &["holder"]).await;
    let stranger = market.principal_of("other", "stranger", &["backend", "operator"]).await;
    let alice = || pb::GetAccountRequest { account_id: "alice".into() };

    for reader in [&operator, &backend, &admission] {
        assert_eq!(reader.balance("alice").await, (900, 100));
    }
    for client in [&operator, &holder, &admission] {
        refusal(deposit(client, "d", "alice", 1).await, Code::PermissionDenied);
        refusal(withdraw(client, "w", "alice", 1).await, Code::PermissionDenied);
        refusal(
            client.payments().create_account(pb::CreateAccountRequest::default()).await,
            Code::PermissionDenied,
        );
    }
    refusal(holder.payments().get_account(alice()).await, Code::PermissionDenied);
    refusal(market.payments().hold(pb::HoldRequest::default()).await, Code::PermissionDenied);
    refusal(market.payments().settle(pb::SettleRequest::default()).await, Code::PermissionDenied);
    refusal(backend.payments().audit_ledger(pb::AuditLedgerRequest {}).await, Code::PermissionDenied);

    refusal(stranger.payments().get_account(alice()).await, Code::NotFound);
    assert_eq!(stranger.hold(&placed.hold_id).await, None);
    stranger.open_account("alice", 5).await;
    assert_eq!(kinds(&stranger, "alice").await, [EntryKind::Deposit]);
    assert_ledger_is_sound(&stranger).await;
}

#[tokio::test]
async fn the_database_itself_refuses_an_overdraft() {
    let (market, _) = open(Plan::default(), 10).await;
    let mut sql = market.sql(Service::Payments).await;
    for change in ["available = -1", "held = -1", "available = 9007199254740992"] {
        let statement = format!("UPDATE accounts SET {change} WHERE account_id = 'alice'");
        assert!(sql.try_execute(&statement).await.is_err(), "{change}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_that_race_give_each_request_one_effect() {
    let (market, admission) = open(Plan::default().replicas(2), 0).await;
    let replica = |index| [0, 1, 2, 3].map(|_| market.replica(Service::Payments, index).address());
    let [one, other] = [0, 1].map(|index| admission.at(replica(index)));
    let backends = [market.via(0), market.via(1)];
    for round in 0..20 {
        let (money_in, money_out) = (format!("in{round}"), format!("out{round}"));
        let deposits = join_all(backends.iter().map(|it| deposit(it, &money_in, "alice", 10))).await;
        let withdrawals = join_all(backends.iter().map(|it| withdraw(it, &money_out, "alice", 10))).await;
        for copies in [deposits, withdrawals] {
            assert_eq!(copies[0].as_ref().unwrap(), copies[1].as_ref().unwrap());
        }
    }

    // Lifetimes are spread, so that captures and releases meet both replicas' sweeps.
    deposit(&market, "funds", "alice", 1500).await.unwrap();
    let holds: Vec<_> = (1..=200).map(|index| brief(10, index * 3)).collect();
    let race = async |hold: &HoldItem| {
        let (item, capture, release) = (std::slice::from_ref(hold), [capture(hold, 10)], [release(hold)]);
        tokio::join!(place(&one, item), place(&other, item));
        tokio::time::sleep(Duration::from_millis(300)).await;
        let (captured, released) = tokio::join!(settle(&one, &capture), settle(&other, &release));
        let ending = format!("{:?}", market.hold(&hold.hold_id).await.unwrap().state());
        assert!(
            captured[0].ends_with(&ending) && released[0].ends_with(&ending),
            "{captured:?} {released:?}"
        );
        if ending == "Captured" { 10 } else { 0 }
    };
    let paid: i64 = join_all(holds.iter().map(race)).await.into_iter().sum();
    assert_eq!([market.balance("alice").await, market.balance("bob").await], [(1500 - paid, 0), (paid, 0)]);
    assert_ledger_is_sound(&market).await;
}

#[tokio::test]
async fn an_audit_counts_each_row_once_across_its_pages() {
    let (market, admission) = open(Plan::default(), 10_000).await;
    let holds: Vec<_> = (0..2500).map(|_| hold(2)).collect();
    place(&admission, &holds).await;
    settle(&admission, &holds[400..].iter().map(|hold| capture(hold, 1)).collect::<Vec<_>>()).await;

    let mut parts = market.payments().audit_ledger(pb::AuditLedgerRequest {}).await.unwrap().into_inner();
    let mut counts = [0; 3];
    while let Some(part) = parts.message().await.unwrap() {
        assert_eq!(part.faults, []);
        counts = [counts[0] + part.accounts, counts[1] + part.holds, counts[2] + part.entries];
    }
    assert_eq!(counts, [3, 2500, 2 + 2500 + 2 * 2100]);
}
