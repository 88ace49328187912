//! `operation`: the record of each call.

use std::time::Duration;

use anyhow::{Context as _, ensure};
use clap::{Args, Subcommand};
use quittance_formats::{AccountId, OperationId, Reference, RequestId, SellerId};
use quittance_proto::{admission::v1::*, convert};
use tokio::time::Instant;

use crate::{
    Context,
    input::text_or_empty,
    output::{Field, Limit, Listing, Page, Record, note},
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

/// What whoever made the request wants to know.
pub fn summarize(operation: &Operation, with_receipt: bool) -> anyhow::Result<Record> {
    with_ending(identify(operation), operation, with_receipt)
}

fn identify(operation: &Operation) -> Record {
    Record::default()
        .with("operation_id", operation.operation_id.as_str())
        .with("request_id", operation.request_id.as_str())
        .with_text("reference", &operation.reference)
        .with("state", operation.state().word())
        .with_some("expire_time", operation.expire_time)
        .with_text("pending_run_id", &operation.pending_run_id)
}

pub fn describe(operation: &Operation, with_receipt: bool) -> anyhow::Result<Record> {
    let approval = |is_granted| operation.approval.as_ref().filter(|it| it.approved == is_granted);
    let record = identify(operation)
        .with_some("create_time", operation.create_time)
        .with("requested_by", operation.requested_by.as_str())
        .with("payer", operation.payer.as_str())
        .with("payee", operation.payee.as_str())
        .with("seller", operation.seller.as_str())
        .with("tool", operation.tool.as_str())
        .with("rail", operation.rail().word())
        .with("price", operation.price)
        .with_some("bounty_id", operation.bounty.as_ref().map(|bounty| bounty.bounty_id.as_str()))
        .with_some("deliver_by", operation.deferral.and_then(|deferral| deferral.deadline))
        .with_some("deliver_time", operation.deferral.and_then(|deferral| deferral.deliver_time))
        .with("arguments_sha256", operation.arguments_sha256.as_str())
        .with_some("grant_id", operation.grants.last().map(|grant| grant.grant_id.as_str()))
        .with_some("approved_by", approval(true).map(|it| it.user.as_str()))
        .with_some("rejected_by", approval(false).map(|it| it.user.as_str()));
    let mut record = with_ending(record, operation, with_receipt)?;
    if let Some(setback) = &operation.setback {
        record = record
            .with("stuck", setback.stuck)
            .with("failures", setback.failures)
            .with("setback", setback.reason.as_str())
            .with_text("remedy", &setback.remedy);
    }
    let change = |change: &StateChange| {
        Record::default().with_some("time", change.time).with("state", change.state().word())
    };
    let read = |read: &DisputeRead| {
        Record::default()
            .with_some("time", read.time)
            .with("user", read.user.as_str())
            .with("reason", read.reason.as_str())
    };
    Ok(record
        .with("history", operation.history.iter().map(change).collect::<Field>())
        .with("dispute_reads", operation.dispute_reads.iter().map(read).collect::<Field>()))
}

/// Adds the currency and, once there is one, the ending.
pub fn with_ending(record: Record, operation: &Operation, with_receipt: bool) -> anyhow::Result<Record> {
    let refund = operation.refund.as_ref();
    let record = record
        .with_some("refund_of", refund.map(|refund| refund.original_operation_id.as_str()))
        .with_some("funded_by", refund.map(|refund| refund.funding_account.as_str()))
        .with_some("refunded", operation.ending.as_ref().and(refund).map(|refund| refund.refunded))
        .with_nonzero("fee_returned", refund.map_or(0, |refund| refund.fee_returned))
        .with_some("charged", operation.ending.as_ref().map(|ending| ending.charged))
        .with_nonzero("fee", operation.ending.as_ref().map_or(0, |ending| ending.fee))
        .with("currency", operation.currency.as_str());
    let Some(ending) = &operation.ending else { return Ok(record) };
    Ok(record
        .with("decision", ending.decision().word())
        .with_text("guard", &ending.guard)
        .with_text("reason", &ending.reason)
        .with_text("run_id", &ending.run_id)
        .with_some("run_revoked", operation.run_revoked.then_some(true))
        .with_some("streamed", ending.streamed.then_some(true))
        .with_some("receipt", with_receipt.then(|| Field::json(&ending.receipt)).transpose()?))
}

/// A wait for an operation's ending, in short stretches, so that the user hears what holds it up.
pub struct Vigil {
    started: Instant,
    patience: Duration,
    last_news: String,
}

impl Vigil {
    const STRETCH: Duration = Duration::from_secs(10);

    pub fn new(patience: Option<Duration>) -> Self {
        Self {
            started: Instant::now(),
            patience: patience.unwrap_or(Duration::MAX),
            last_news: String::new(),
        }
    }

    pub fn next_wait(&self) -> Duration {
        self.patience.saturating_sub(self.started.elapsed()).min(Self::STRETCH)
    }

    /// Fails if the operation is still open and the time is up.
    pub fn has_ended(&mut self, operation: &Operation) -> anyhow::Result<bool> {
        if operation.ending.is_some() {
            return Ok(true);
        }
        let (id, state) = (&operation.operation_id, operation.state().word());
        let deliver_by = operation.deferral.filter(|it| it.waiting).and_then(|it| it.deadline);
        let news = match (&operation.setback, operation.state()) {
            (Some(setback), _) => Some(format!("{id} is held up: {} {}", setback.reason, setback.remedy)),
            (None, OperationState::ApprovalRequired) => {
                Some(format!("{id} waits until someone else runs `quittance approval approve {id}`"))
            }
            _ if operation.pending_run_id.is_empty() => deliver_by.map(|it| {
                format!("{id} waits for its seller to deliver, until {}", convert::read_timestamp(it))
            }),
            _ => Some(format!("{id} waits for the run {}", operation.pending_run_id)),
        };
        if let Some(news) = news.filter(|news| *news != self.last_news) {
            note(news.trim_end());
            self.last_news = news;
        }
        ensure!(
            !self.next_wait().is_zero(),
            "{id} is still {state} and goes on; follow it with `quittance operation wait {id}`"
        );
        Ok(false)
    }
}
