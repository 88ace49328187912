//! The stream of changed operations.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
};

use futures::future::join_all;
use quittance_proto::admission::v1::{
    Operation, OperationState::*, ReadDeniedOutputRequest, WatchOperationsRequest, WatchOperationsResponse,
};
use tonic::{Code, Status, Streaming};

use crate::{
    audit::mismatch,
    harness::{Client, Market, Order, PATIENCE, Plan, Process, Reply, Service, refusal, until},
};

#[derive(Debug)]
struct Watch {
    stream: Streaming<WatchOperationsResponse>,
    cursor: String,
}

impl Watch {
    async fn open(client: &Client, cursor: &str, from_start: bool) -> Result<Self, Status> {
        let request = WatchOperationsRequest { cursor: cursor.into(), from_start };
        let mut stream = client.admission().watch_operations(request).await?.into_inner();
        let first = stream.message().await?.unwrap();
        assert_eq!(first.operation, None);
        Ok(Self { stream, cursor: first.cursor })
    }

    async fn now(client: &Client) -> Self {
        Self::open(client, "", false).await.unwrap()
    }

    async fn next(&mut self) -> Result<Operation, Status> {
        let next = async {
            loop {
                let event = self.stream.message().await?.expect("only an error ends the stream");
                self.cursor = event.cursor;
                if let Some(operation) = event.operation {
                    return Ok(operation);
                }
            }
        };
        tokio::time::timeout(PATIENCE, next).await.expect("an event comes")
    }

    async fn next_ending(&mut self) -> Operation {
        loop {
            let operation = self.next().await.unwrap();
            if operation.ending.is_some() {
                return operation;
            }
        }
    }
}

#[tokio::test]
async fn a_stream_shows_each_change_with_its_history_and_resumes_after_a_crash() {
    let market = Market::open().await;
    let early = market.buy(Order::new("early")).await;
    let mut watch = Watch::now(&market).await;

    market.seller.stall();
    let id = market.begin(Order::new("live")).await;
    while watch.next().await.unwrap().state() != DispatchCommitted {}
    market.seller.proceed();
    assert_eq!(watch.next_ending().await, market.ended(&id).await.operation);

    let missed = market.buy(Order::new("missed")).await;
    market.node(Service::Admission).restart().await;
    let mut resumed = Watch::open(&market, &watch.cursor, false).await.unwrap();
    assert_eq!(resumed.next().await.unwrap(), missed.operation);

    let mut replay = Watch::open(&market, "", true).await.unwrap();
    assert_eq!(replay.next().await.unwrap(), early.operation);
    for request_id in ["live", "missed"] {
        assert_eq!(replay.next().await.unwrap().request_id, request_id);
    }
}

/// Buyers call through every replica while a watcher keeps hanging up and moving to the next one.
async fn nothing_is_skipped(market: Market) {
    const CALLS: usize = 300;
    let replicas: Vec<_> = (0..market.replica_count()).map(|index| market.via(index)).collect();
    let (mut watch, _bystander) = (Watch::now(&market).await, Watch::now(replicas.last().unwrap()).await);
    let made = Cell::new(0);
    let buyer = async |index: usize| {
        let mut bought = Vec::new();
        while made.get() < CALLS {
            let order = Order::new(made.replace(made.get() + 1)).price(1);
            bought.push(replicas[index % replicas.len()].buy(order).await.operation);
        }
        bought
    };
    let watcher = async {
        let mut endings = BTreeMap::new();
        for count in 0..CALLS {
            let ending = watch.next_ending().await;
            assert_eq!(endings.insert(ending.operation_id.clone(), ending), None, "an ending came twice");
            if count % 7 == 0 {
                watch = Watch::open(&replicas[count % replicas.len()], &watch.cursor, false).await.unwrap();
            }
        }
        endings
    };
    let (bought, seen) = tokio::join!(join_all((0..16).map(buyer)), watcher);
    assert_eq!(seen, bought.concat().into_iter().map(|it| (it.operation_id.clone(), it)).collect());
}

#[tokio::test]
async fn concurrent_commits_skip_nothing() {
    nothing_is_skipped(Market::open().await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn commits_on_two_replicas_skip_nothing() {
    nothing_is_skipped(Market::planned(Plan::default().replicas(2)).await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_that_is_overtaken_is_not_skipped_and_holds_up_nobody() {
    let market = Market::planned(Plan::default().replicas(2)).await;
    let (other, mut sql) = (market.via(1), market.sql(Service::Admission).await);
    let mut watch = Watch::now(&other).await;

    // Stalls one call's last transaction at its very end, after it has noted its change.
    sql.execute(
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
           'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER stall AFTER UPDATE ON operations DEFERRABLE INITIALLY DEFERRED
           FOR EACH ROW WHEN (NEW.request_id = 'slow' AND NEW.ended_at IS NOT NULL) EXECUTE FUNCTION stall();
         SELECT pg_advisory_lock(7)",
    )
    .await;
    market.begin(Order::new("slow")).await;
    let stalled = "SELECT COUNT(*) FROM pg_locks JOIN pg_database ON pg_database.oid = database \
                   WHERE datname = current_database() AND locktype = 'advisory' AND NOT granted";
    until("its commit stalls", async || sql.column::<i64>(stalled).await == [1]).await;
    other.buy(Order::new("quick")).await;
    assert_eq!(watch.next_ending().await.request_id, "quick");

    sql.execute("SELECT pg_advisory_unlock(7)").await;
    assert_eq!(watch.next_ending().await.request_id, "slow");
}

#[tokio::test]
async fn a_stream_shows_no_unpaid_output_and_only_what_its_caller_may_read() {
    const SECRET: &str = "an-unpaid-secret";
    let market = Market::open().await;
    market.register(market.seller.listing("rival")).await;
    market.seller.answer(Reply::json(format!("{SECRET:?}")));
    let (user, seller) = (market.acting_for("usr_0123456789"), market.as_seller("rival").await);
    let (stranger, judge) =
        (market.principal_of("b", "b", &["backend"]).await, market.principal("j", &["arbiter"]).await);
    let [mut all, mut users, mut sellers, strangers] = [
        Watch::now(&market).await,
        Watch::now(&user).await,
        Watch::now(&seller).await,
        Watch::now(&stranger).await,
    ];

    let denied = market.buy(mismatch("denied")).await;
    market.buy(Order::new("poor").seller("rival").price(5000)).await;
    user.buy(mismatch("users")).await;
    market.buy(mismatch("sellers").seller("rival").with(|call| call.reference = "7".into())).await;
    assert_eq!(users.next().await.unwrap().request_id, "users");
    let shown = sellers.next().await.unwrap();
    assert_eq!((shown.request_id.as_str(), shown.reference.as_str()), ("sellers", ""));
    for _ in 0..4 {
        assert!(!format!("{:?}", all.next_ending().await).contains(SECRET));
    }

    let read = ReadDeniedOutputRequest { operation_id: denied.id().into(), reason: "case 7".into() };
    judge.admission().read_denied_output(read).await.unwrap();
    assert_eq!(all.next().await.unwrap().dispute_reads.len(), 1);
    assert_eq!(Watch::now(&stranger).await.cursor, strangers.cursor);
    let foreign = refusal(Watch::open(&stranger, &all.cursor, false).await, Code::FailedPrecondition);
    assert_eq!(foreign.reason, "UNKNOWN_CURSOR");

    // The stream of a principal that is removed ends before it shows anything more.
    market.cli("principal remove rival --data data").await.succeeds();
    until("it is refused", async || Watch::open(&seller, "", false).await.is_err()).await;
    market.buy(mismatch("unseen").seller("rival")).await;
    let ended = loop {
        match sellers.next().await {
            Ok(operation) => assert_eq!(operation.request_id, "sellers"),
            ended => break ended,
        }
    };
    assert_eq!(refusal(ended, Code::Unavailable).reason, "PRINCIPAL_CHANGED");
}

#[tokio::test]
async fn a_cursor_that_a_restore_has_undone_is_refused_and_streams_are_bounded() {
    let market = Market::open().await;
    market.buy(Order::new("lost")).await;
    let cursor = Watch::now(&market).await.cursor;
    market.sql(Service::Admission).await.execute("DELETE FROM feed_pages; DELETE FROM feeds").await;
    refusal(Watch::open(&market, &cursor, false).await, Code::FailedPrecondition);
    for index in 0..4 {
        market.buy(Order::new(index)).await;
    }
    Watch::now(&market).await;
    refusal(Watch::open(&market, &cursor, false).await, Code::FailedPrecondition);
    for (cursor, from_start) in [("7", false), ("-1-000000000000", false), (&cursor, true)] {
        refusal(Watch::open(&market, cursor, from_start).await, Code::InvalidArgument);
    }

    let user = market.acting_for("usr_0123456789");
    let _seated = join_all((0..32).map(|_| Watch::now(&user))).await;
    assert_eq!(refusal(Watch::open(&user, "", false).await, Code::Unavailable).reason, "TOO_MANY_WATCHERS");
    let others: Vec<_> = (1..=8).map(|index| market.acting_for(&format!("usr_987654321{index}"))).collect();
    let _also_seated = join_all((0..224).map(|index| Watch::now(&others[index % 8]))).await;
    refusal(Watch::open(&others[0], "", false).await, Code::Unavailable);
    Watch::now(&market).await;
}

#[tokio::test]
async fn a_shutdown_ends_the_streams_and_the_command_goes_on_after_it() {
    let market = Market::open().await;
    let (mut watch, log) = (Watch::now(&market).await, market.folder().join("watch.log"));
    let _command = Process::spawn(market.command().args(["watch", "--json"]), &log);
    let printed = || std::fs::read_to_string(&log).unwrap();
    let endings = || {
        let events = printed()
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect::<Vec<serde_json::Value>>();
        events.into_iter().filter(|event| event["state"] == "completed").collect::<Vec<_>>()
    };
    until("it is watching", async || printed().contains("Watching")).await;

    let node = market.node(Service::Admission);
    assert!(node.stop().await.success());
    assert_eq!(refusal(watch.next().await, Code::Unavailable).reason, "SHUTTING_DOWN");
    for request_id in ["r1", "r2"] {
        node.restart().await;
        market.buy(Order::new(request_id)).await;
        until("it prints the ending", async || {
            printed().contains(&format!("{request_id}\",\"state\":\"completed"))
        })
        .await;
    }
    let endings = endings();
    assert_eq!(
        BTreeSet::from_iter(endings.iter().map(|it| it["request_id"].to_string())).len(),
        endings.len()
    );
    assert_eq!(endings[0]["history"][0]["state"], "prepared");

    let cursor = endings[0]["cursor"].as_str().unwrap();
    let line = market.cli(&format!("watch --cursor {cursor} --limit 1")).await.succeeds().stdout;
    assert!(line.ends_with("alice  acme  report  completed  100\n"), "{line}");
    assert!(line.contains(endings[1]["operation_id"].as_str().unwrap()));
}
