//! `migrate`: what a service does to its database as it starts, with nothing else.

use anyhow::Context as _;
use clap::Args;
use quittance_runtime::db::{Database, Location, Schema};

use crate::{
    Context,
    output::Record,
    server::{Service, Storage},
};

#[derive(Args)]
pub struct Command {
    /// Only this service's database [default: all three]
    service: Option<Service>,
    #[command(flatten)]
    storage: Storage,
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let location = self.storage.resolve()?.location();
        if let Location::Sqlite(folder) = &location {
            anyhow::ensure!(folder.is_dir(), "there is no {}; check --data or --database", folder.display());
        }
        let schemas = match self.service {
            Some(service) => vec![
                schema_of(service)
                    .context("the signer has no database; name another service, or none for all three")?,
            ],
            None => Service::ALL.into_iter().filter_map(schema_of).collect(),
        };
        let mut formats = Record::default();
        for schema in schemas {
            Database::open(&location, &schema).await?;
            formats = formats
                .with(schema.service, Record::default().with("format", schema.migrations.len() as u64));
        }
        context.out.record(&formats)
    }
}

fn schema_of(service: Service) -> Option<Schema> {
    match service {
        Service::Admission => Some(quittance_admission::SCHEMA),
        Service::Payments => Some(quittance_payments::SCHEMA),
        Service::Verification => Some(quittance_verification::SCHEMA),
        Service::Signer => None,
    }
}
