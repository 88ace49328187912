//! The checks of paid calls that are settled as they arrive. The first verdict on an operation is the only one.

use std::collections::HashMap;

use quittance_formats::{Digest, RunId, Tenant};
use quittance_runtime::db::{Body, DbError, Table, Transaction};
use quittance_runtime::writer::Store;

use crate::domain::Outcome;
use crate::domain::delivery::Delivery;

const DELIVERIES: Table = Table {
    name: "deliveries",
    key: &["tenant", "id"],
    fixed: &["requested_by", "verified", "schema_id", "body"],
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
    /// The run, its result, and the digest of the output that it examined.
    type Outcome = (RunId, Outcome, Digest);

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
            let first = firsts.entry((tenant, *run_id)).or_insert_with(|| {
                let verified = delivery.outcome() == Outcome::Verified;
                rows.push((
                    tenant,
                    *run_id,
                    &delivery.requested_by,
                    verified,
                    delivery.schema(),
                    Body(delivery),
                ));
                delivery
            });
            outcomes.push((*run_id, first.outcome(), first.output.content_hash));
        }
        transaction.insert(&DELIVERIES, rows).await?;
        Ok(outcomes)
    }
}
