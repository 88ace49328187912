//! `approval`: calls that wait for someone other than their requester.

use anyhow::Context as _;
use clap::{Args, Subcommand};
use quittance_formats::{Amount, Digest, OperationId};
use quittance_proto::admission::v1::{DecideApprovalRequest, Decision, ListApprovalsRequest, Proposal};

use crate::{
    Context, input, operation,
    output::{Field, Limit, Listing, Page},
};

#[derive(Subcommand)]
pub enum Command {
    /// List the calls that wait, with their prices and arguments
    List {
        #[command(flatten)]
        limit: Limit,
    },
    /// Let one call go ahead
    Approve(Subject),
    /// End one call, at no cost
    Reject(Subject),
}

#[derive(Args)]
pub struct Subject {
    id: OperationId,
    /// Do nothing unless the call has this price
    #[arg(long, value_name = "AMOUNT", allow_negative_numbers = true)]
    price: Option<Amount>,
    /// Do nothing unless the call's arguments have this digest
    #[arg(long, value_name = "HEX", value_parser = input::digest)]
    args_digest: Option<Digest>,
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let mut admission = context.connect()?.admission();
        let (subject, decision) = match self {
            Self::Approve(subject) => (subject, Decision::Allow),
            Self::Reject(subject) => (subject, Decision::Deny),
            Self::List { limit } => {
                let fetch = async |page_size, page_token| {
                    let request = ListApprovalsRequest { page_size, page_token };
                    let page = admission.list_approvals(request).await?.into_inner();
                    let items = page.proposals.iter().map(describe).collect::<Result<_, _>>()?;
                    Ok(Page { items, next_page_token: page.next_page_token })
                };
                let columns = &[
                    "operation_id",
                    "requested_by",
                    "payer",
                    "seller",
                    "tool",
                    "price",
                    "expire_time",
                    "arguments",
                ];
                return context.out.list(Listing { name: "approvals", columns, limit }, fetch).await;
            }
        };
        let request = DecideApprovalRequest {
            operation_id: subject.id.to_string(),
            decision: decision.into(),
            arguments_sha256: input::text_or_empty(&subject.args_digest),
            price: subject.price.map(Amount::units),
        };
        operation::print(context, admission.decide_approval(request).await?.into_inner().operation)
    }
}

fn describe(proposal: &Proposal) -> anyhow::Result<Field> {
    let operation = proposal.operation.as_ref().context("the answer has no operation")?;
    Ok(operation::describe(operation, false)?.with("arguments", Field::json(&proposal.arguments)?).into())
}
