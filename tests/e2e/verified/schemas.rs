//! `--schema`: paying for output of a certain shape.

use std::fs;

use quittance_proto::verification::v1::{ListRunsRequest, PublishSchemaRequest};
use serde_json::json;
use tonic::{Code, Status};

use crate::{
    harness::{Client, Market, Order, Plan, REPORT, Reply, Service, refusal},
    verification::lab::{Folder, text},
};

const SCHEMA: &str = r#"{"type":"object","required":["pages"],"properties":{"pages":{"type":"integer"}}}"#;

impl Client {
    async fn publish_schema(&self, schema: impl ToString) -> Result<String, Status> {
        let request = PublishSchemaRequest { schema: schema.to_string() };
        Ok(self.verification().publish_schema(request).await?.into_inner().problem_revision_id)
    }
}

#[tokio::test]
async fn one_flag_pays_only_for_output_that_satisfies_a_schema() {
    let market = Market::open().await;
    let call = async |schema: &str, request_id: &str| {
        fs::write(market.folder().join("schema.json"), schema).unwrap();
        let terms = "--payer alice --price 100 --schema schema.json";
        market.cli(&format!("call acme report {terms} --request-id {request_id} --json")).await
    };
    let paid = call(SCHEMA, "r1").await.succeeds();
    assert_eq!(paid.json()["output"].to_string(), REPORT);
    market.assert_paid(&market.ended(&text(&paid.json()["operation_id"])).await).await;
    let as_windows_saves_it = format!("\u{feff}{}\r\n", SCHEMA.replace(',', ",\r\n\t"));
    assert_eq!(call(&as_windows_saves_it, "r1").await.succeeds().stdout, paid.stdout);

    market.seller.answer(Reply::json(r#"{"pages":"SECRET"}"#));
    let denied = market.ended(&text(&call(SCHEMA, "r2").await.exits(3).json()["operation_id"])).await;
    market.assert_unpaid(&denied, "verification", "refuted").await;
    let run = market.deciding_run(&denied).await;
    assert!(text(&run["evidence_md"]).contains("fails the schema") && !run.to_string().contains("SECRET"));

    let problem_revision_id = text(&run["problem_revision_id"]);
    assert_eq!(market.runs(ListRunsRequest { problem_revision_id, ..Default::default() }).await.len(), 2);
    refusal(market.revoke_implementation(&run).await, Code::InvalidArgument);
    for (schema, cause) in [
        ("{", "as JSON"),
        (r#"{"type":"thing"}"#, "cannot be used"),
        (r#"{"$ref":"other.json"}"#, "cannot be used"),
    ] {
        assert!(call(schema, "r3").await.exits(1).stderr.contains(cause), "{schema}");
    }
    assert_eq!((market.balance("alice").await, market.seller.call_count()), ((900, 0), 2));
    market.cli("audit").await.succeeds();
}

#[tokio::test]
async fn a_quick_check_passes_busy_workers_and_a_long_one_takes_its_turn() {
    let market = Market::planned(Plan::default().setting("[verification]\nworkers = 1")).await;
    let nested = json!({ "type": "array", "items": { "$ref": "#" } });
    let revision = market.publish_schema(nested).await.unwrap();
    let order = |request_id| Order::new(request_id).verified_by(&revision);
    let long = |last: &str| format!("[{}{last}]", "[],".repeat(20_000));
    market.assert_paid(&market.deliver(&long("[]"), order("long")).await).await;
    market.assert_unpaid(&market.deliver(&long("1"), order("wrong")).await, "verification", "refuted").await;
    assert_eq!(market.sql(Service::Verification).await.column::<i64>("SELECT COUNT(*) FROM runs").await, [2]);

    let endless = Folder::new("endless")
        .puppet_stage("check", "limits = { fuel = 1_000_000_000_000, deadline = '10min' }");
    let spinning = market.hand_in(&market.publish(&endless).await, "l").await;
    market.run_when(&spinning, |run| run["status"] == "running").await;
    market.assert_paid(&market.deliver("[[]]", order("short")).await).await;
    assert_eq!(market.again(&spinning).await["status"], "running");
}

#[tokio::test]
async fn a_refusal_does_not_say_which_part_of_the_schema_failed() {
    let market = Market::open().await;
    let probe = r#"{"properties":{"pages":{"allOf":[{"not":{"const":2}},{"not":{"const":3}}]}}}"#;
    // A small schema is applied at once, and a large one in the queue.
    for padding in [0, 64 << 10] {
        let title = format!(r#"{{"title":"{}","#, "x".repeat(padding));
        std::fs::write(market.folder().join("probe.json"), probe.replacen('{', &title, 1)).unwrap();
        let call = market.cli("call acme report --payer alice --price 100 --schema probe.json --json").await;
        let run = market.run(call.exits(3).json()["run_id"].as_str().unwrap()).await.unwrap();
        assert_eq!(run["result"], "refuted");
        assert!(!run.to_string().contains("allOf"), "{run}");
    }
}
