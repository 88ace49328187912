//! Storage. SQL holds constraints and filters; every rule is the domain's.

mod amendments;
mod bounties;
mod catalog;
mod deliveries;
mod notices;
mod offers;
mod paid;
mod queue;
mod reads;
mod rows;
mod submissions;

use std::time::Duration;

use quittance_runtime::db::{Database, Schema};
use quittance_runtime::text_column;
use quittance_runtime::writer::{self, Writer};

use self::bounties::Petitions;
pub use self::bounties::{Petition, Plea};
use self::catalog::Catalog;
pub use self::deliveries::Checked;
use self::deliveries::Checks;
pub use self::offers::Offer;
use self::offers::Offers;
use self::paid::Payments;
pub use self::queue::{Change, Event, Job};
use self::queue::{Changes, Claims};
pub use self::reads::{Deliveries, Filter, Sight, Source};
use self::submissions::Submissions;
pub use self::submissions::{NewSubmission, SubmissionFilter, Submitted};
use crate::domain::Outcome;
use crate::domain::ids::Key;
use crate::domain::step::Host;

pub const SCHEMA: Schema = Schema { service: "verification", migrations: &[include_str!("schema.sql")] };

text_column!(Key, Outcome);

/// Frequent writes share their commits, each kind in a queue of its own. Rare ones are methods.
pub struct Store {
    database: Database,
    pub catalog: Catalog,
    pub deliveries: Writer<Checks>,
    pub bounties: Writer<Petitions>,
    pub offers: Writer<Offers>,
    pub payments: Writer<Payments>,
    pub submissions: Writer<Submissions>,
    pub claims: Writer<Claims>,
    pub changes: Writer<Changes>,
}

impl Store {
    pub fn new(database: Database, host: Host, lease: Duration) -> Self {
        let catalog = Catalog::new(database.clone());
        Self {
            deliveries: writer::spawn(database.clone(), Checks),
            bounties: writer::spawn(database.clone(), Petitions),
            offers: writer::spawn(database.clone(), Offers),
            payments: writer::spawn(database.clone(), Payments),
            submissions: writer::spawn(database.clone(), Submissions),
            claims: writer::spawn(database.clone(), Claims { catalog: catalog.clone(), host, lease }),
            changes: writer::spawn(database.clone(), Changes { lease }),
            catalog,
            database,
        }
    }
}
