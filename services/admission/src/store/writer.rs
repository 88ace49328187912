//! Loads what a batch needs into the books, and writes back what it changed.

use std::{collections::HashMap, sync::Arc};

use quittance_formats::{OperationId, Reference, RequestId, Tenant};
use quittance_runtime::{
    db::{Body, Columns, DbError, Record, Table, Transaction},
    working_set::Keyed,
    writer,
};

use super::{feed, payloads::PAYLOADS, receipts};
use crate::domain::{
    Answer, Books, Budget, Command, Needs, Operation, Payload, RequestKey, Row, Seller, SignedListing, Write,
};

pub(super) const OPERATIONS: Table = Table {
    name: "operations",
    key: &["tenant", "id"],
    fixed: &["request_id", "payer", "seller", "limited_user", "reference"],
    mutable: &["version", "state", "stuck", "awaits_delivery", "due_at", "ended_at", "body"],
};
pub(super) const BY_REQUEST: (&str, &[&str]) = (OPERATIONS.name, &["request_id", "tenant || ' ' || payer"]);
const REVOKED_RUNS: Table =
    Table { name: "revoked_runs", key: &["tenant", "operation_id"], fixed: &[], mutable: &["version"] };

impl Record for Budget {
    const TABLE: Table =
        Table { name: "budgets", key: &["tenant", "grant_id"], fixed: &[], mutable: &["body"] };
}

/// The terms of the index `operations_by_request`.
pub(super) fn by_request((tenant, request_id, payer): &RequestKey) -> (&RequestId, String) {
    (request_id, [tenant.as_str(), payer.as_str()].join(" "))
}

/// The columns `state`, `stuck` and `awaits_delivery`. Watchers hear of an open operation when they change.
type Marks = (i64, bool, bool);

fn marks(operation: &Operation) -> Marks {
    (operation.state().number().into(), operation.is_stuck(), operation.awaits_delivery())
}

pub struct Commits;

impl writer::Store for Commits {
    type Command = Command;
    type Outcome = Answer;

    const NAME: &'static str = "admission.commit";

    fn bytes(command: &Command) -> usize {
        match command {
            Command::Admit(admit) => admit.arguments.size(),
            Command::Advance(advance) => match &advance.write {
                Write::Progress { output: Some(output), .. } => output.size(),
                _ => 0,
            },
            Command::AdmitRefund(_) | Command::AdmitBounty(_) | Command::Revoke { .. } => 0,
        }
    }

    async fn apply(
        &self,
        transaction: &mut Transaction,
        commands: &[Command],
    ) -> Result<Vec<Answer>, DbError> {
        let (mut books, before) = load(transaction, Needs::of(commands)).await?;
        let answers = commands.iter().map(|command| books.apply(command, transaction.now())).collect();
        save(transaction, &books).await?;
        let written = books.changes.operations.values().map(|row| &row.operation);
        let is_news = |it: &&Operation| it.ending().is_some() || before.get(&it.id) != Some(&marks(it));
        feed::note(transaction, &written.filter(is_news).collect::<Vec<_>>()).await?;
        Ok(answers)
    }
}

async fn load(
    transaction: &mut Transaction,
    needs: Needs,
) -> Result<(Books, HashMap<OperationId, Marks>), DbError> {
    const SELLER_AND_BRAKE: &str = "body, (SELECT COUNT(*) FROM brakes WHERE brakes.tenant = sellers.tenant)";

    let locked: Vec<(OperationId, i64, i64, bool, bool)> = transaction
        .lock(OPERATIONS.by_key(), "id, version, state, stuck, awaits_delivery", needs.operations)
        .await?;
    let before = locked.iter().map(|&(id, _, state, stuck, awaits)| (id, (state, stuck, awaits))).collect();
    let mut books = Books {
        versions: locked.into_iter().map(|(id, version, ..)| (id, version)).collect(),
        budgets: transaction.load(needs.budgets).await?,
        purchases: transaction.load(needs.purchases).await?,
        ..Books::default()
    };
    // If another replica admits one of these meanwhile, the unique index makes this batch start again.
    let requests = needs.requests.iter().map(by_request).collect();
    for (Body(operation),) in transaction.look_up::<(Body<Operation>,)>(BY_REQUEST, "body", requests).await? {
        books.by_request.insert(operation.request.key(), operation);
    }
    let sellers =
        transaction.look_up::<(Body<Seller>, bool)>(Seller::TABLE.by_key(), SELLER_AND_BRAKE, needs.sellers);
    for (Body(seller), is_paused) in sellers.await? {
        books.paused.extend(is_paused.then(|| seller.tenant.clone()));
        books.sellers.insert(seller.key(), Arc::new(seller));
    }
    let brakes = needs.brakes.into_iter().map(|tenant| (tenant,)).collect();
    let paused = transaction.look_up(("brakes", &["tenant"]), "tenant", brakes).await?;
    books.paused.extend(paused.into_iter().map(|(tenant,): (Tenant,)| tenant));
    let listings = transaction.look_up(SignedListing::TABLE.by_key(), "body", needs.listings).await?;
    books.listings = listings.into_iter().map(|(Body(listing),)| listing).collect();
    Ok((books, before))
}

async fn save(transaction: &mut Transaction, books: &Books) -> Result<(), DbError> {
    let changes = &books.changes;
    transaction.save(&books.budgets).await?;
    transaction.save(&books.purchases).await?;
    transaction.upsert(&OPERATIONS, changes.operations.values().map(operation_columns).collect()).await?;
    let flagged = changes.operations.values().map(|row| &row.operation).filter(|it| it.is_run_revoked);
    let flagged = flagged.map(|it| (&it.request.tenant, it.id, it.version)).collect();
    transaction.upsert(&REVOKED_RUNS, flagged).await?;
    transaction.insert(&PAYLOADS, changes.payloads.iter().map(payload_columns).collect()).await?;
    receipts::insert(transaction, &changes.receipts).await
}

fn operation_columns(Row { operation, due_at }: &Row) -> impl Columns + Send {
    let request = &operation.request;
    (
        &request.tenant,
        operation.id,
        &request.request_id,
        &request.terms.payer,
        &request.seller,
        request.is_limited.then_some(&request.requested_by),
        request.reference.as_ref().map(Reference::as_str),
        operation.version,
        i64::from(operation.state().number()),
        operation.is_stuck(),
        operation.awaits_delivery(),
        *due_at,
        operation.ending().map(|_| operation.changed_at()),
        Body(operation),
    )
}

fn payload_columns(Payload { operation: (tenant, id), kind, content }: &Payload) -> impl Columns + Send {
    (id, *kind as i64, tenant, content)
}
