//! Admission's database.

mod credentials;
mod feed;
mod findings;
mod observed;
mod operations;
mod payloads;
mod reader;
mod receipts;
mod sellers;
mod writer;

use std::sync::atomic::AtomicU64;

pub use feed::Change;
pub use operations::Filter;
use quittance_runtime::{
    batch::Batcher,
    db::{Database, DbError, Location, Schema},
    server::Health,
    writer::Writer,
};
pub use reader::{Listed, Stored};
use tokio::sync::Mutex;

use crate::domain::{Answer, Budget, Command, DigestKey};

pub const SCHEMA: Schema =
    Schema { service: "admission", migrations: &[include_str!("../../migrations/0001_operations.sql")] };

pub struct Store {
    database: Database,
    reader: Batcher<reader::Reads>,
    writer: Writer<writer::Commits>,
    publisher: Writer<feed::Publications>,
    /// How many deletions of payloads this process has made.
    deletions: AtomicU64,
    /// That count, when what they deleted was last scrubbed.
    scrubbed: Mutex<Option<u64>>,
}

impl Store {
    pub async fn open(location: &Location) -> anyhow::Result<Self> {
        let database = Database::open(location, &SCHEMA).await?;
        let store = Self {
            reader: Batcher::spawn(reader::Reads(database.clone())),
            writer: quittance_runtime::writer::spawn(database.clone(), writer::Commits),
            publisher: quittance_runtime::writer::spawn(database.clone(), feed::Publications),
            database,
            deletions: AtomicU64::default(),
            scrubbed: Mutex::default(),
        };
        if store.database.is_embedded() {
            store.void_leases().await?;
        }
        Ok(store)
    }

    pub fn health(&self) -> Health {
        self.database.health()
    }

    pub async fn budget(&self, grant: DigestKey) -> Result<Budget, DbError> {
        Ok(self.database.get(grant.clone()).await?.unwrap_or_else(|| Budget::unused(grant)))
    }

    /// Answers once the command is durable.
    pub async fn commit(&self, command: Command) -> Result<Answer, DbError> {
        self.writer.submit(command).await
    }
}
