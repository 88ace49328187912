//! `watch`: operations as they change, across restarts and replicas.

use anyhow::Context as _;
use clap::Args;
use quittance_proto::admission::v1::{Operation, WatchOperationsRequest};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::{
    Context, failure, operation,
    output::{Field, note},
    request::retry_delay,
};

/// What people see of an operation, on one line.
const COLUMNS: [&str; 9] =
    ["cursor", "operation_id", "payer", "seller", "tool", "state", "charged", "reference", "setback"];

#[derive(Args)]
pub struct Command {
    /// Go on after the line that had this cursor [default: start now]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    cursor: Option<String>,
    /// Start at the first operation
    #[arg(long, conflicts_with = "cursor")]
    from_start: bool,
    /// Stop after this many lines [default: never]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let mut admission = context.connect()?.admission();
        let request =
            WatchOperationsRequest { cursor: self.cursor.unwrap_or_default(), from_start: self.from_start };
        let mut stream = admission.watch_operations(request).await?.into_inner();
        let mut cursor = stream.message().await?.context("the stream ended before it began")?.cursor;
        note(format_args!("Watching from --cursor {cursor}"));

        let mut printed = 0;
        while self.limit != Some(printed) {
            let mut status = match stream.message().await {
                Ok(Some(event)) => {
                    cursor = event.cursor;
                    if let Some(operation) = &event.operation {
                        print(context, operation, &cursor)?;
                        printed += 1;
                    }
                    continue;
                }
                Ok(None) => Status::unavailable("the stream ended"),
                Err(status) => status,
            };
            note(format_args!("{}; going on from --cursor {cursor}", failure::describe(&status)));
            stream = loop {
                if status.get_details_error_info().is_some() && status.code() != Code::Unavailable {
                    return Err(status.into());
                }
                tokio::time::sleep(retry_delay(&status)).await;
                let request = WatchOperationsRequest { cursor: cursor.clone(), from_start: false };
                match admission.watch_operations(request).await {
                    Ok(opened) => break opened.into_inner(),
                    Err(refused) => status = refused,
                }
            };
        }
        Ok(())
    }
}

fn print(context: &Context, operation: &Operation, cursor: &str) -> anyhow::Result<()> {
    let record = operation::describe(operation, context.out.json)?.with("cursor", cursor);
    let cells: Vec<_> = COLUMNS.iter().filter_map(|name| record.get(name)).map(Field::to_string).collect();
    context.out.either(&record, cells.join("  "))
}
