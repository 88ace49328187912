//! Buying solutions to SAT instances, through the command line.

use std::{
    fs,
    io::{Seek, Write},
    process::Command,
};

use serde_json::{Value, json};

use crate::{
    harness::{Market, Ran, Reply, in_checkout, run, shared_file},
    verification::lab::text,
};

impl Market {
    async fn buy_solution(&self, name: &str, instance: &str) -> Ran {
        fs::write(self.folder().join("instance.cnf"), instance).unwrap();
        fs::write(self.folder().join("arguments.json"), json!({ "instance": instance }).to_string()).unwrap();
        let mut publish = self.command();
        publish
            .args(["problem", "publish", "--json", "--input=instance=instance.cnf"])
            .arg(in_checkout("examples/sat"));
        let revision = text(&run(publish).await.succeeds().json()["problem_revision_id"]);
        let terms = format!("--payer alice --price 100 --verify {revision}");
        self.cli(&format!("call acme solve {terms} --request-id {name} --args-file arguments.json --json"))
            .await
    }
}

fn assignment(text: &str) -> Reply {
    Reply::json(json!({ "assignment": text }).to_string())
}

#[tokio::test]
async fn a_variable_that_is_both_true_and_false_earns_nothing() {
    let market = Market::open().await;
    market.seller.answer(assignment("s SATISFIABLE\nv 1 -1 0\n"));
    let refuted = market.buy_solution("impossible", "p cnf 1 2\n1 0\n-1 0\n").await.exits(3).json();
    assert_eq!((&refuted["guard"], &refuted["charged"]), (&json!("verification"), &json!(0)));

    market.seller.answer(assignment("s SATISFIABLE\nv 1 -2 0\n"));
    let paid = market.buy_solution("possible", "p cnf 2 1\n1 2 0\n%\n0\n").await.succeeds().json();
    assert_eq!(paid["output"]["assignment"], "s SATISFIABLE\nv 1 -2 0\n");
    assert_eq!(market.balance("bob").await, (100, 0));
}

#[tokio::test]
#[ignore = "needs ../shared and picosat"]
async fn a_real_solver_is_paid_for_each_satisfiable_instance() {
    let market = Market::open().await;
    market.seller.script(|call| {
        let instance = text(&serde_json::from_str::<Value>(&call.arguments).unwrap()["instance"]);
        // PicoSAT does not read SATLIB's trailer.
        let mut input = tempfile::tempfile().unwrap();
        input
            .write_all(instance.split("\n%").next().unwrap().as_bytes())
            .and_then(|()| input.rewind())
            .unwrap();
        assignment(str::from_utf8(&Command::new("picosat").stdin(input).output().unwrap().stdout).unwrap())
    });
    let instance = |name| shared_file(&format!("satlib/{name}.cnf"));
    for name in ["uf20-01", "uf20-02", "uf20-03", "uf20-04", "uf20-05", "uf20-06", "uf250-01"] {
        assert_eq!(market.buy_solution(name, &instance(name)).await.succeeds().json()["charged"], 100);
    }
    let unsatisfiable = market.buy_solution("uuf50-01", &instance("uuf50-01")).await.exits(3);
    assert_eq!(unsatisfiable.json()["guard"], "verification_inconclusive");

    market.seller.answer(assignment(&shared_file("satlib/uf20-01.picosat.out")));
    assert_eq!(
        market.buy_solution("wrong", &instance("uf20-02")).await.exits(3).json()["guard"],
        "verification"
    );
    assert_eq!((market.balance("alice").await, market.balance("bob").await), ((300, 0), (700, 0)));
    market.cli("audit").await.succeeds();
}
