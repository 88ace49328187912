//! One prize, held until an entry wins it or the deadline passes.

use std::{fs, time::Duration};

use futures::future::join_all;
use quittance_proto::{
    admission::v1::{OpenBountyRequest, Operation, OperationState},
    convert,
    payments::v1::{EntryKind, SettleItem, SettleRequest, settle_item::Ending},
    verification::v1::{ListRunsRequest, ReviewDecision::*, SubmitRequest},
};
use serde_json::Value;
use tonic::{Code, Status};

use super::secrecy::TELLING;
use crate::{
    harness::{Client, Link, Market, Order, Plan, Service, eventually, refusal, until},
    verification::lab::*,
};

const PRIZE: i64 = 500;
const HOUR: Duration = Duration::from_hours(1);
/// For a deadline that a test waits out, after a few quick entries.
const MOMENT: Duration = Duration::from_secs(5);

struct Bounty {
    id: String,
    operation_id: String,
    revision: String,
}

impl Bounty {
    fn entry(&self, payee: &str, answer: &str) -> SubmitRequest {
        SubmitRequest {
            bounty_id: self.id.clone(),
            payee: payee.into(),
            ..submission(&self.revision, answer)
        }
    }
}

fn offer(revision: &str, open_for: Duration) -> OpenBountyRequest {
    OpenBountyRequest {
        request_id: format!("{revision}-{open_for:?}"),
        problem_revision_id: revision.into(),
        payer: "alice".into(),
        prize: PRIZE,
        open_for: Some(convert::duration(open_for)),
        ..Default::default()
    }
}

impl Client {
    async fn try_open(&self, request: OpenBountyRequest) -> Result<Operation, Status> {
        Ok(self.admission().open_bounty(request).await?.into_inner().operation.unwrap())
    }

    async fn open_bounty(&self, folder: &Folder, open_for: Duration) -> Bounty {
        let revision = self.publish(folder).await;
        let Operation { operation_id, bounty, .. } = self.try_open(offer(&revision, open_for)).await.unwrap();
        Bounty { id: bounty.unwrap().bounty_id, operation_id, revision }
    }

    /// Waits for the ending, which must pay `payee` for `run`, once.
    async fn assert_won(&self, bounty: &Bounty, payee: &str, run: &Value) {
        let ended = self.ended(&bounty.operation_id).await;
        let particulars = self.verified_receipt(&ended).await.metadata.quittance;
        assert_eq!((ended.state(), ended.ending().charged), (OperationState::Completed, PRIZE));
        assert_eq!((particulars.payee.as_str(), ended.operation.payee.as_str()), (payee, payee));
        assert_eq!(particulars.run_id.unwrap().to_string(), run["id"]);
        let credits =
            self.statement(payee).await.into_iter().filter(|entry| entry.operation_id == bounty.operation_id);
        assert_eq!(
            Vec::from_iter(credits.map(|entry| (entry.kind(), entry.available_change))),
            [(EntryKind::Capture, PRIZE)]
        );
    }
}

#[tokio::test]
async fn the_commands_open_enter_and_pay_a_bounty() {
    let market = Market::open().await;
    let revision = market.publish(&Folder::puppet("prize")).await;
    let open =
        format!("bounty open {revision} --payer alice --prize {PRIZE} --deadline 2h --request-id b1 --json");
    let opened = market.cli(&open).await.succeeds().json();
    let (id, operation_id) = (text(&opened["bounty_id"]), text(&opened["operation_id"]));
    assert_eq!(market.cli(&open).await.succeeds().json(), opened);
    assert!(market.cli(&open.replace("2h", "3h")).await.exits(1).stderr.contains("open_for"));
    assert_eq!(market.balance("alice").await, (500, PRIZE));

    let enter = async |answer, payee| {
        fs::write(market.folder().join("answer"), answer).unwrap();
        market
            .cli(&format!(
                "submit {revision} --artifact answer=answer --bounty {id} --payee {payee} --wait --json"
            ))
            .await
    };
    assert!(enter(VERIFIED, "bbo").await.exits(1).stderr.contains("no account `bbo`"));
    assert_eq!(enter(REFUTED, "bob").await.succeeds().json()["result"], "refuted");
    let run = enter(VERIFIED, "bob").await.succeeds().json();
    let shown = market.cli(&format!("bounty show {id} --wait --json")).await.succeeds().json();
    assert_eq!((&shown["run_id"], &shown["submission_id"]), (&run["id"], &run["submission_id"]));
    assert!(enter(VERIFIED, "bob").await.exits(1).stderr.contains("BOUNTY_CLOSED"));
    assert_eq!(market.cli("bounty list --json").await.succeeds().json()["bounties"][0]["bounty_id"], id);

    market.assert_won(&Bounty { id, operation_id, revision }, "bob", &run).await;
    assert_eq!((market.balance("alice").await, market.balance("bob").await), ((500, 0), (PRIZE, 0)));
    market.cli("audit").await.succeeds();
}

#[tokio::test]
async fn the_earliest_made_entry_wins_whichever_run_finishes_first() {
    let market = Market::open().await;
    market.open_account("carol", 0).await;
    let [sponsor, carol, dave] = [BOB, CAROL, DAVE].map(|user| market.acting_for(user));
    let bounty = sponsor.open_bounty(&Folder::new("essay").panel("1h"), HOUR).await;
    let solver = market.acting_for(ALICE);
    let mut runs = Vec::new();
    for payee in ["bob", "bob", "nobody", "carol", "bob"] {
        runs.push(
            solver
                .try_submit(SubmitRequest { wait: None, ..bounty.entry(payee, "An essay.") })
                .await
                .unwrap(),
        );
    }
    let [withdrawn, revoked, unpayable, earliest, latest] = &runs[..] else { unreachable!() };
    for run in [latest, earliest, unpayable, revoked] {
        carol.awaited(run).await;
        refusal(sponsor.respond(run, Reject).await, Code::PermissionDenied);
        for reviewer in [&carol, &dave] {
            reviewer.respond(run, Accept).await.unwrap();
        }
        refusal(sponsor.artifact(run).await, Code::PermissionDenied);
    }
    market.revoke(revoked, "It was copied.").await.unwrap();
    assert!(market.operation(&bounty.operation_id).await.ending.is_none());

    solver.withdraw(withdrawn).await.unwrap();
    market.assert_won(&bounty, "carol", earliest).await;
    assert_eq!(sponsor.artifact(earliest).await.unwrap(), b"An essay.");
    assert_eq!(refusal(solver.withdraw(earliest).await, Code::FailedPrecondition).reason, "SUBMISSION_SOLD");
    for loser in [unpayable, latest] {
        refusal(sponsor.artifact(loser).await, Code::PermissionDenied);
        solver.withdraw(loser).await.unwrap();
    }
    market.cli("audit").await.succeeds();
}

#[tokio::test]
async fn the_best_score_at_the_deadline_is_paid_after_score_release() {
    let market = Market::open().await;
    market.open_account("carol", 0).await;
    let release = quittance_runtime::now() + MOMENT + Duration::from_secs(3);
    let folder = Folder::puppet("best").scored_by("check").sealed(
        "check",
        Some(&release.to_string()),
        &release.to_string(),
    );
    let bounty = market.open_bounty(&folder, MOMENT).await;
    let solver = market.acting_for(ALICE);
    let mut runs = Vec::new();
    for (payee, score) in [("bob", 0.5), ("carol", 0.75), ("bob", 0.75), ("bob", 0.25)] {
        let entry = bounty.entry(payee, &format!(r#"={{"result":"verified","score":{score}}}"#));
        runs.push(solver.try_submit(SubmitRequest { wait: None, ..entry }).await.unwrap());
    }
    market.assert_won(&bounty, "carol", &runs[1]).await;
    assert!(convert::read_timestamp(market.statement("carol").await[0].create_time.unwrap()) >= release);
    refusal(solver.try_submit(bounty.entry("bob", VERIFIED)).await, Code::FailedPrecondition);
}

#[tokio::test]
async fn with_no_winner_the_prize_is_released_and_the_sponsor_has_seen_nothing() {
    let market = Market::open().await;
    let bounty = market.open_bounty(&Folder::puppet("nosy").scored_by("check"), MOMENT).await;
    let solver = market.acting_for(ALICE);
    let entries = TELLING.map(|(answer, _)| solver.try_submit(bounty.entry("nobody", answer)));
    for (run, (_, secret)) in join_all(entries).await.into_iter().zip(TELLING) {
        let run = run.unwrap();
        assert!(String::from_utf8(solver.log(&run, "check").await.unwrap()).unwrap().contains(secret));
        market.assert_blind_to(&run, secret).await;
    }
    let ended = market.ended(&bounty.operation_id).await;
    assert_eq!((ended.ending().guard.as_str(), ended.ending().charged), ("bounty", 0));
    assert_eq!(market.balance("alice").await, (1000, 0));
    market.cli("audit").await.succeeds();
}

#[tokio::test]
async fn what_cannot_work_is_refused_and_an_open_bounty_cannot_be_cancelled() {
    let market = Market::open().await;
    let revision = market.publish(&Folder::puppet("prize")).await;
    let far = "2999-01-01T00:00:00Z";
    let sealed = market.publish(&Folder::puppet("sealed").sealed("check", Some(far), far)).await;
    for (request, guard) in [
        (OpenBountyRequest { prize: 1001, ..offer(&revision, HOUR) }, "funds"),
        (offer(&revision, 10_000 * HOUR), "verification"),
        (offer(&sealed, HOUR), "verification"),
        (offer(&format!("prv_{}", "1".repeat(32)), HOUR), "verification"),
    ] {
        let refused = market.try_open(request).await.unwrap();
        assert_eq!(
            (refused.state(), refused.ending.unwrap().guard),
            (OperationState::CompensatedBeforeDispatch, guard.into())
        );
    }
    refusal(
        market.try_open(OpenBountyRequest { prize: 0, ..offer(&revision, MOMENT) }).await,
        Code::InvalidArgument,
    );
    refusal(market.try_open(offer(&revision, Duration::ZERO)).await, Code::InvalidArgument);
    refusal(
        market.principal("solver", &["participant"]).await.try_open(offer(&revision, MOMENT)).await,
        Code::PermissionDenied,
    );

    let bounty = market.open_bounty(&Folder::puppet("other"), HOUR).await;
    let entry = || bounty.entry("bob", REFUTED);
    refusal(
        market.try_submit(SubmitRequest { problem_revision_id: revision, ..entry() }).await,
        Code::InvalidArgument,
    );
    refusal(
        market.try_submit(SubmitRequest { payee: String::new(), ..entry() }).await,
        Code::InvalidArgument,
    );
    refusal(
        market.try_submit(SubmitRequest { bounty_id: format!("bty_{}", "1".repeat(32)), ..entry() }).await,
        Code::NotFound,
    );
    market.cli(&format!("operation cancel {}", bounty.operation_id)).await.exits(1);
    assert_eq!(market.balance("alice").await, (500, PRIZE));
}

#[tokio::test]
async fn the_hold_of_a_call_cannot_be_awarded_to_someone_else() {
    let market = Market::open().await;
    market.open_account("carol", 0).await;
    market.seller.stall();
    let hold_id = market.begin(Order::new("r")).await;
    market.seller.called(1).await;
    let item = SettleItem {
        tenant: market.tenant(),
        hold_id,
        ending: Some(Ending::Award("carol".into())),
        ..Default::default()
    };
    let answer = market.as_admission().payments().settle(SettleRequest { items: vec![item] }).await.unwrap();
    assert!(format!("{answer:?}").contains("NOT_A_PRIZE"), "{answer:?}");
    assert_eq!(market.balance("alice").await, (900, 100));
}

#[tokio::test]
async fn a_run_that_is_revoked_while_payments_is_away_does_not_win() {
    let market = Market::planned(Plan::default().apart()).await;
    market.open_account("carol", 0).await;
    let bounty = market.open_bounty(&Folder::puppet("prize"), HOUR).await;
    market.proxy(Service::Payments).set(Link::Cut);
    let revoked = market.try_submit(bounty.entry("bob", VERIFIED)).await.unwrap();
    let second = market.try_submit(bounty.entry("carol", VERIFIED)).await.unwrap();
    let setback =
        market.operation_when(&bounty.operation_id, |operation| operation.setback.is_some()).await.setback;

    market.revoke(&revoked, "It was copied.").await.unwrap();
    market.operation_when(&bounty.operation_id, |operation| operation.setback != setback).await;
    market.node(Service::Admission).kill();
    market.proxy(Service::Payments).set(Link::Up);
    market.node(Service::Admission).restart().await;
    market.assert_won(&bounty, "carol", &second).await;
    market.cli("audit").await.succeeds();
}

#[tokio::test]
async fn a_prize_that_was_paid_unheard_stays_paid_though_its_run_is_then_revoked() {
    let market = Market::planned(Plan::default().apart()).await;
    market.open_account("carol", 0).await;
    let bounty = market.open_bounty(&Folder::puppet("prize"), HOUR).await;
    market.proxy(Service::Payments).set(Link::DroppingReplies);
    let paid = market.try_submit(bounty.entry("bob", VERIFIED)).await.unwrap();
    market.try_submit(bounty.entry("carol", VERIFIED)).await.unwrap();
    until("bob is paid", async || market.balance("bob").await == (PRIZE, 0)).await;

    market.revoke(&paid, "It was copied.").await.unwrap();
    market.proxy(Service::Payments).set(Link::Up);
    market.assert_won(&bounty, "bob", &paid).await;
    market.operation_when(&bounty.operation_id, |operation| operation.run_revoked).await;
    assert_eq!(market.balance("carol").await, (0, 0));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn of_fifty_solvers_over_two_replicas_the_earliest_correct_one_is_paid_once() {
    let market =
        Market::planned(Plan::default().replicas(2).setting("lease = '1s'\n[verification]\nlease = '1s'"))
            .await;
    let payee = |solver| format!("solver-{solver}");
    for solver in 0..50 {
        market.open_account(&payee(solver), 0).await;
    }
    let bounty = market.open_bounty(&Folder::puppet("race"), HOUR).await;
    let race = join_all((0..50).map(async |solver: usize| {
        let entry = bounty.entry(&payee(solver), if solver % 3 == 2 { VERIFIED } else { REFUTED });
        let mut replica = solver;
        let answer = eventually("the entry is answered", async || {
            replica += 1;
            let answer = market.via(replica % 2).try_submit(entry.clone()).await;
            Some(answer).filter(|answer| {
                answer.as_ref().err().is_none_or(|status| status.code() == Code::FailedPrecondition)
            })
        });
        answer.await.ok().map(|run| (text(&run["created_at"]), solver, run))
    }));
    let kill = async {
        until("an entry is stored", async || {
            !market
                .via(1)
                .verification()
                .list_runs(ListRunsRequest::default())
                .await
                .unwrap()
                .get_ref()
                .runs
                .is_empty()
        })
        .await;
        let victims = [Service::Verification, Service::Admission].map(|service| market.replica(service, 0));
        join_all(victims.map(|victim| victim.restart())).await;
    };
    let (entries, ()) = tokio::join!(race, kill);

    let correct = entries.into_iter().flatten().filter(|(_, solver, _)| solver % 3 == 2);
    let (_, winner, run) = correct.min_by_key(|(made_at, ..)| made_at.clone()).unwrap();
    market.via(1).assert_won(&bounty, &payee(winner), &run).await;
    for solver in 0..50 {
        assert_eq!(market.balance(&payee(solver)).await, (if solver == winner { PRIZE } else { 0 }, 0));
    }
    assert_eq!(market.balance("alice").await, (500, 0));
    market.cli("audit").await.succeeds();
}

#[tokio::test]
async fn a_sponsor_cannot_question_an_entry_by_rerunning_it() {
    let market = Market::open().await;
    let bounty = market.open_bounty(&Folder::puppet("prize"), HOUR).await;
    let run = market.acting_for(ALICE).try_submit(bounty.entry("bob", REFUTED)).await.unwrap();
    assert!(
        refusal(market.rerun(&run, "again").await, Code::PermissionDenied).message.contains("not buying")
    );
}

#[tokio::test]
async fn a_payee_that_had_no_account_can_win_with_a_later_entry() {
    let market = Market::open().await;
    let bounty = market.open_bounty(&Folder::puppet("prize"), HOUR).await;
    let solver = market.acting_for(ALICE);
    solver.try_submit(bounty.entry("dave", VERIFIED)).await.unwrap();
    let mut sql = market.sql(Service::Admission).await;
    // The award, and then its withdrawal, each name the payee in the stored record.
    until("the first entry is passed over", async || {
        let bodies: Vec<Vec<u8>> = sql.column("SELECT body FROM operations").await;
        let has = |text: &[u8]| bodies[0].windows(text.len()).any(|window| window == text);
        has(b"dave") && has(b"Contested")
    })
    .await;

    market.open_account("dave", 0).await;
    let run = solver.try_submit(bounty.entry("dave", VERIFIED)).await.unwrap();
    market.assert_won(&bounty, "dave", &run).await;
}
