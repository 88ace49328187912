//! The digest checks of paid calls. The first verdict on an operation is the only one.

use std::collections::HashMap;

use quittance_formats::{RunId, Tenant};
use quittance_runtime::db::{Body, DbError, Table, Transaction};
use quittance_runtime::writer::Store;

use crate::domain::Outcome;
use crate::domain::delivery::Delivery;

const DELIVERIES: Table = Table {
    name: "deliveries",
    key: &["tenant", "id"],
    fixed: &["requested_by", "verified", "body"],
    mutable: &[],
};

pub struct Checks;

pub struct Checked {
    pub tenant: Tenant,
    pub run_id: RunId,
    pub delivery: Delivery,
}

impl Store for Checks {
    type Command = Checked;
    /// The delivery that was there first, if this one is a repeat.
    type Outcome = Option<Delivery>;

    const NAME: &'static str = "verification.checks";

    async fn apply(
        &self,
        transaction: &mut Transaction,
        checks: &[Checked],
    ) -> Result<Vec<Self::Outcome>, DbError> {
        let keys = checks.iter().map(|check| (&check.tenant, check.run_id)).collect();
        let stored: Vec<(Tenant, RunId, Body<Delivery>)> =
            transaction.look_up(DELIVERIES.by_key(), "tenant, id, body", keys).await?;
        let mut firsts = HashMap::with_capacity(checks.len());
        firsts.extend(stored.iter().map(|(tenant, id, Body(first))| ((tenant, *id), first)));

        let (mut rows, mut outcomes) = (Vec::with_capacity(checks.len()), Vec::with_capacity(checks.len()));
        for Checked { tenant, run_id, delivery } in checks {
            let first = firsts.get(&(tenant, *run_id)).copied().cloned();
            if first.is_none() {
                firsts.insert((tenant, *run_id), delivery);
                let verified = delivery.outcome() == Outcome::Verified;
                rows.push((tenant, *run_id, &delivery.requested_by, verified, Body(delivery)));
            }
            outcomes.push(first);
        }
        transaction.insert(&DELIVERIES, rows).await?;
        Ok(outcomes)
    }
}
