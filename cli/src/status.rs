//! `status`: what is reachable, which versions run, and what is stuck.

use anyhow::ensure;
use quittance_proto::admission::v1::GetStatusRequest;
use quittance_runtime::client::Replica;

use crate::{
    client::Client,
    output::{Field, Output, Record, note},
    server::Service,
};

pub async fn show(client: &Client, out: Output) -> anyhow::Result<()> {
    let roll = client.roll_call().await;
    let (mut record, mut down) = (Record::default(), Vec::new());
    for (service, replicas) in &roll {
        let is_serving = replicas.iter().any(Replica::is_serving);
        record = record.with(service.name(), if is_serving { "serving" } else { "unavailable" });
        down.extend((!is_serving).then_some(service.name()));
    }
    let replicas =
        roll.iter().flat_map(|(service, replicas)| replicas.iter().map(|it| describe(*service, it)));
    record = record.with("replicas", replicas.collect::<Field>());

    // What was learned without a credential is shown even if ours is refused.
    let is_admission_up = !down.contains(&Service::Admission.name());
    let work =
        if is_admission_up { Some(client.admission().get_status(GetStatusRequest {}).await) } else { None };
    if let Some(Ok(work)) = &work {
        let work = work.get_ref();
        record = record
            .with("paused", work.paused)
            .with("open_operations", work.open_operations)
            .with("stuck_operations", work.stuck_operations);
        if work.stuck_operations > 0 {
            note("`quittance operation list --stuck` says what the stuck operations need.");
        }
    }
    out.record(&record)?;
    work.transpose()?;
    ensure!(
        down.is_empty(),
        "not serving: {}; start what is missing with `quittance up` or `quittance serve`, or read its log",
        down.join(", ")
    );
    Ok(())
}

fn describe(service: Service, replica: &Replica) -> Record {
    let record = Record::default().with("service", service.name()).with("address", replica.address.as_str());
    match &replica.standing {
        Ok(standing) => record
            .with("state", if standing.is_serving { "serving" } else { "not_serving" })
            .with_text("version", &standing.version),
        Err(cause) => record.with("state", "unreachable").with("cause", cause.as_str()),
    }
}
