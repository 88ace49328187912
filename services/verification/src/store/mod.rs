//! Storage. SQL holds constraints and filters; every rule is the domain's.

mod deliveries;
mod reads;

use quittance_runtime::db::{Database, Schema};
use quittance_runtime::text_column;
use quittance_runtime::writer::{self, Writer};

pub use self::deliveries::Checked;
use self::deliveries::Deliveries;
pub use self::reads::{Filter, Sight, Source};
use crate::domain::Outcome;
use crate::domain::ids::Key;

pub const SCHEMA: Schema = Schema { service: "verification", migrations: &[include_str!("schema.sql")] };

text_column!(Key, Outcome);

pub struct Store {
    database: Database,
    pub deliveries: Writer<Deliveries>,
}

impl Store {
    pub fn new(database: Database) -> Self {
        Self { deliveries: writer::spawn(database.clone(), Deliveries), database }
    }
}
