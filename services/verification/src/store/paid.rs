//! The record of which deliveries and entries have been paid for.

use std::collections::BTreeSet;

use quittance_formats::Tenant;
use quittance_runtime::db::{DbError, Table, Transaction};
use quittance_runtime::writer;

use crate::domain::ids::SubmissionId;

const PAID: Table =
    Table { name: "paid", key: &["tenant", "submission_id"], fixed: &[], mutable: &["paid_at"] };

pub struct Payments;

impl writer::Store for Payments {
    const NAME: &'static str = "verification.paid";

    type Command = (Tenant, SubmissionId);
    type Outcome = ();

    async fn apply(&self, transaction: &mut Transaction, paid: &[Self::Command]) -> Result<Vec<()>, DbError> {
        mark_paid(transaction, paid.iter().map(|(tenant, id)| (tenant, *id)).collect()).await?;
        Ok(vec![(); paid.len()])
    }
}

pub(super) async fn mark_paid(
    transaction: &mut Transaction,
    paid: Vec<(&Tenant, SubmissionId)>,
) -> Result<(), DbError> {
    let now = transaction.now();
    let rows = BTreeSet::from_iter(paid).into_iter().map(|(tenant, id)| (tenant, id, now)).collect();
    transaction.upsert(&PAID, rows).await
}
