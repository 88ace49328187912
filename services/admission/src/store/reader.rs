//! An operation as it is read back, and reads by key, which share their queries.

use std::collections::HashMap;

use futures::future::join_all;
use quittance_formats::{OperationId, Tenant, json::Canonical};
use quittance_runtime::{
    batch::Work,
    db::{Body, Database, DbError},
};

use super::{receipts, writer::OPERATIONS};
use crate::domain::{Operation, OperationKey};

pub(super) const COLUMNS: &str = "tenant, id, body, (SELECT packed FROM receipts WHERE operation_id = id)";
pub(super) type Row = (Tenant, OperationId, Vec<u8>, Option<Vec<u8>>);

/// An operation, with its receipt once it has ended.
#[derive(Clone)]
pub struct Stored {
    pub operation: Operation,
    pub receipt: Option<Canonical>,
}

impl Stored {
    pub fn has_ended(&self) -> bool {
        self.receipt.is_some()
    }
}

/// A row of a list. One that is damaged must not hide the others.
pub struct Listed {
    pub id: OperationId,
    pub stored: Result<Stored, DbError>,
}

impl From<Row> for Listed {
    fn from((_, id, body, receipt): Row) -> Self {
        let read = || {
            Ok(Stored {
                operation: Body::decode(body)?,
                receipt: receipt.as_deref().map(receipts::unpack).transpose()?,
            })
        };
        Self { id, stored: read() }
    }
}

type Answer = Result<Option<Stored>, DbError>;

pub(super) struct Reads(pub Database);

impl Work for Reads {
    type Item = OperationKey;
    type Answer = Option<Stored>;
    type Error = DbError;

    const NAME: &'static str = "admission.read";
    const IN_FLIGHT: usize = 2;

    fn bytes(_: &OperationKey) -> usize {
        0
    }

    async fn run(&self, keys: Vec<OperationKey>) -> Vec<Answer> {
        match self.read(&keys).await {
            Ok(answers) => answers,
            // One damaged page may be to blame, so each gets its own chance.
            Err(DbError::Rejected(_)) if keys.len() > 1 => {
                join_all(keys.chunks(1).map(async |key| self.read(key).await?.pop().unwrap_or(Ok(None))))
                    .await
            }
            Err(error) => vec![Err(error); keys.len()],
        }
    }
}

impl Reads {
    async fn read(&self, keys: &[OperationKey]) -> Result<Vec<Answer>, DbError> {
        let rows: Vec<Row> = self.0.look_up(OPERATIONS.by_key(), COLUMNS, keys.to_vec()).await?;
        let found = rows.into_iter().map(|row| ((row.0.clone(), row.1), Listed::from(row).stored));
        let found: HashMap<_, _> = found.collect();
        Ok(keys.iter().map(|key| found.get(key).cloned().transpose()).collect())
    }
}
