//! `operation`: the record of each call.

mod view;
mod vigil;

use std::time::Duration;

use anyhow::Context as _;
use clap::{Args, Subcommand};
use quittance_formats::{AccountId, OperationId, Reference, RequestId, SellerId};
use quittance_proto::{admission::v1::*, convert};
pub use view::{describe, summarize, with_ending};
pub use vigil::Vigil;

use crate::{
    Context,
    input::text_or_empty,
    output::{Field, Limit, Listing, Page},
    period::Period,
    word::Word,
};

#[derive(Subcommand)]
pub enum Command {
    /// Show one operation, with its history
    Show { id: OperationId },
    /// List operations, newest first
    List(Filter),
    /// Wait until an operation has ended, and show it
    Wait {
        id: OperationId,
        /// Give up after this long [default: never]
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        timeout: Option<Duration>,
    },
    /// Print the signed receipt
    Receipt { id: OperationId },
    /// Print the paid output: exactly the bytes that were hashed
    Output { id: OperationId },
    /// End a call that has not reached its seller, at no cost
    Cancel { id: OperationId },
    /// Try a failed step again now
    Retry { id: OperationId },
    /// Give up on a stuck operation: release its hold if that is still open, and withhold its output
    Resolve { id: OperationId },
    /// Print a denied output to settle a dispute. This needs the arbiter role, and is recorded
    ReadDenied {
        id: OperationId,
        /// Why it is read, such as the dispute's reference
        #[arg(long)]
        reason: String,
    },
}

#[derive(Args)]
pub struct Filter {
    /// Only those that need a person, each with its reason and remedy
    #[arg(long)]
    stuck: bool,
    /// Only those whose deciding run has been revoked since
    #[arg(long)]
    run_revoked: bool,
    /// Only those that this account pays for
    #[arg(long, value_name = "ACCOUNT")]
    payer: Option<AccountId>,
    /// Only calls to this seller
    #[arg(long)]
    seller: Option<SellerId>,
    /// Only those in this state, such as completed
    #[arg(long, value_parser = OperationState::parse)]
    state: Option<OperationState>,
    /// Only those with this idempotency key
    #[arg(long, value_name = "ID")]
    request_id: Option<RequestId>,
    /// Only those with exactly this reference
    #[arg(long, value_name = "TEXT")]
    reference: Option<Reference>,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    pub limit: Limit,
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (mut admission, out) = (context.connect()?.admission(), context.out);
        let operation = match self {
            Self::Show { id } => {
                let request = GetOperationRequest { operation_id: id.to_string() };
                admission.get_operation(request).await?.into_inner().operation
            }
            Self::Wait { id, timeout } => wait(context, id, timeout).await?,
            Self::Cancel { id } => {
                let request = CancelOperationRequest { operation_id: id.to_string() };
                admission.cancel_operation(request).await?.into_inner().operation
            }
            Self::Retry { id } => {
                let request = RetryOperationRequest { operation_id: id.to_string() };
                admission.retry_operation(request).await?.into_inner().operation
            }
            Self::Resolve { id } => {
                let request = ResolveOperationRequest { operation_id: id.to_string() };
                admission.resolve_operation(request).await?.into_inner().operation
            }
            Self::Receipt { id } => {
                let request = GetReceiptRequest { operation_id: id.to_string() };
                return out.document(&admission.get_receipt(request).await?.into_inner().receipt);
            }
            Self::Output { id } => {
                let request = GetOutputRequest { operation_id: id.to_string() };
                return out.document(&admission.get_output(request).await?.into_inner().output);
            }
            Self::ReadDenied { id, reason } => {
                let request = ReadDeniedOutputRequest { operation_id: id.to_string(), reason };
                return out.document(&admission.read_denied_output(request).await?.into_inner().output);
            }
            Self::List(filter) => return filter.list(context).await,
        };
        print(context, operation)
    }
}

/// The operation, once it has ended.
pub async fn wait(
    context: &Context,
    id: OperationId,
    timeout: Option<Duration>,
) -> anyhow::Result<Option<Operation>> {
    let (mut admission, mut vigil) = (context.connect()?.admission(), Vigil::new(timeout));
    loop {
        let wait = Some(convert::duration(vigil.next_wait()));
        let request = WaitOperationRequest { operation_id: id.to_string(), wait };
        let operation = admission.wait_operation(request).await?.into_inner().operation;
        if operation.as_ref().map_or(Ok(true), |operation| vigil.has_ended(operation))? {
            return Ok(operation);
        }
    }
}

pub fn print(context: &Context, operation: Option<Operation>) -> anyhow::Result<()> {
    context.out.record(&describe(&operation.context("the answer has no operation")?, context.out.json)?)
}

impl Filter {
    pub fn request(&self, page_size: i32, page_token: String) -> anyhow::Result<ListOperationsRequest> {
        let (from_time, to_time) = self.period.bounds()?;
        Ok(ListOperationsRequest {
            page_size,
            page_token,
            payer: text_or_empty(&self.payer),
            seller: text_or_empty(&self.seller),
            state: self.state.unwrap_or_default().into(),
            stuck: self.stuck,
            run_revoked: self.run_revoked,
            request_id: text_or_empty(&self.request_id),
            reference: text_or_empty(&self.reference),
            from_time,
            to_time,
        })
    }

    async fn list(self, context: &Context) -> anyhow::Result<()> {
        let mut admission = context.connect()?.admission();
        let columns: &[_] = if self.stuck {
            &["operation_id", "state", "failures", "setback", "remedy"]
        } else {
            &["operation_id", "create_time", "payer", "seller", "tool", "price", "charged", "state"]
        };
        let fetch = async |page_size, page_token| {
            let page = admission.list_operations(self.request(page_size, page_token)?).await?.into_inner();
            let items = page.operations.iter().map(|operation| describe(operation, false).map(Field::from));
            Ok(Page { items: items.collect::<Result<_, _>>()?, next_page_token: page.next_page_token })
        };
        context.out.list(Listing { name: "operations", columns, limit: self.limit }, fetch).await
    }
}
