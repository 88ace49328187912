//! Every RPC in the descriptors, called with every role, with none, and from another tenant.

mod rpc;
mod scene;

use std::collections::BTreeMap;

use rpc::Rpc;
use scene::Scene;
use tonic::Code;
use tonic_types::StatusExt;

use crate::harness::{Client, in_checkout};

const TABLE: &str = "tests/e2e/deploy/access/table.txt";

#[tokio::test]
async fn every_rpc_admits_only_its_roles_and_keeps_tenants_apart() {
    let rpcs = Rpc::all();
    let scene = Scene::set(rpcs.len()).await;

    let before = scene.records().await;
    let mut strangers_get = Vec::new();
    for (index, rpc) in rpcs.iter().enumerate() {
        strangers_get.push(as_a_stranger(&scene, rpc, &scene.stranger(index)).await);
    }
    assert_eq!(scene.records().await, before, "another tenant changed our records");

    // NotFound shows something only if the same request finds the record in our own tenant.
    let mut hidden: Vec<_> =
        rpcs.iter().zip(&strangers_get).filter(|(_, code)| **code == Code::NotFound).collect();
    hidden.sort_by_key(|(rpc, _)| !rpc.name.contains("/Get"));
    let mut advice = Vec::new();
    for (rpc, _) in hidden {
        let status = rpc.call(&scene.insider(), scene.request(rpc)).await.err();
        advice.extend(status.filter(|status| status.code() == Code::NotFound).map(|status| {
            format!(
                "{} finds nothing even in our tenant, so scene.rs needs its record: {}",
                rpc.name,
                status.message()
            )
        }));
    }

    let mut found = BTreeMap::new();
    for (rpc, code) in rpcs.iter().zip(strangers_get) {
        found.insert(rpc.name.as_str(), format!("{} {code:?}", admitted(&scene, rpc).await));
    }
    advice.extend(differences_from_table(found));
    assert!(advice.is_empty(), "\n{}\n", advice.join("\n"));
}

async fn as_a_stranger(scene: &Scene, rpc: &Rpc, stranger: &Client) -> Code {
    let request = scene.request(rpc);
    let (code, said) = match rpc.call(stranger, request.clone()).await {
        Ok(messages) => (Code::Ok, messages),
        Err(status) => (status.code(), [status.message().as_bytes(), status.details()].concat()),
    };
    let (asked, said) = (String::from_utf8_lossy(&request), String::from_utf8_lossy(&said));
    let leak = scene.secrets().find(|secret| said.contains(secret) && !asked.contains(secret));
    assert_eq!(leak, None, "{} told this to another tenant", rpc.name);
    code
}

/// The roles that get past the door, with an empty request.
async fn admitted(scene: &Scene, rpc: &Rpc) -> String {
    let refuses = async |client: &Client, code, reason: &str| {
        let status = rpc.call(client, Vec::new()).await.err();
        status.is_some_and(|it| {
            it.code() == code && it.get_details_error_info().is_some_and(|it| it.reason == reason)
        })
    };
    if !refuses(&scene.anonymous(), Code::Unauthenticated, "CREDENTIAL_REQUIRED").await {
        return "anyone".into();
    }
    assert!(
        refuses(&scene.with_token("qt_made-up"), Code::Unauthenticated, "UNKNOWN_CREDENTIAL").await,
        "{}",
        rpc.name
    );
    let mut roles = Vec::new();
    for (role, client) in scene.each_role() {
        if !refuses(&client, Code::PermissionDenied, "ROLE_REQUIRED").await {
            roles.push(role);
        }
    }
    roles.join(",")
}

fn differences_from_table(mut found: BTreeMap<&str, String>) -> Vec<String> {
    let mut advice = Vec::new();
    let table = std::fs::read_to_string(in_checkout(TABLE)).unwrap();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (name, expected) = line.split_once(' ').unwrap();
        match found.remove(name) {
            Some(found) if expected.split_whitespace().eq(found.split(' ')) => {}
            Some(found) => advice
                .push(format!("This RPC no longer does as its line in {TABLE} says, but:\n{name} {found}")),
            None => advice.push(format!("This RPC is gone, so remove its line from {TABLE}:\n{name}")),
        }
    }
    if !found.is_empty() {
        advice.push(format!(
            "These RPCs are new. If each line is the access that you meant, add it to {TABLE}:"
        ));
        advice.extend(found.iter().map(|(name, found)| format!("{name:44} {found}")));
    }
    advice
}
