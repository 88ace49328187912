//! `bounty`: one prize for a verified answer to a problem.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context as _, ensure};
use clap::Subcommand;
use quittance_admission::domain::BOUNTY_SELLER;
use quittance_formats::{AccountId, Amount, BountyId, OperationId, Reference, RevisionId};
use quittance_proto::{
    admission::v1::{
        GetOperationRequest, ListOperationsRequest, OpenBountyRequest, Operation, OperationState,
    },
    convert,
};

use crate::{
    Context,
    ending::exit_code,
    input::text_or_empty,
    operation,
    output::{Field, Limit, Listing, Page, Record},
    request::Idempotency,
};

#[derive(Subcommand)]
pub enum Command {
    /// Hold a prize until an entry wins it or the deadline passes. Exits 3 if it is refused
    Open {
        /// The problem revision that entries must answer
        revision: RevisionId,
        /// The account that pays
        #[arg(long, value_name = "ACCOUNT")]
        payer: AccountId,
        /// The prize, in the smallest unit of the payer's currency
        #[arg(long, value_name = "AMOUNT", allow_negative_numbers = true)]
        prize: Amount,
        /// How long from now it takes entries, such as 2h or 30days
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        deadline: Duration,
        /// Your own name for the bounty
        #[arg(long, value_name = "TEXT")]
        reference: Option<Reference>,
        #[command(flatten)]
        idempotency: Idempotency,
    },
    /// Show a bounty and, once it has one, its winner
    Show {
        id: BountyId,
        /// Wait until it has ended
        #[arg(long)]
        wait: bool,
    },
    /// List bounties, newest first
    List(Limit),
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<ExitCode> {
        let (mut admission, out) = (context.connect()?.admission(), context.out);
        match self {
            Self::Open { revision, payer, prize, deadline, reference, idempotency } => {
                let request = OpenBountyRequest {
                    request_id: idempotency.request_id(),
                    problem_revision_id: revision.to_string(),
                    payer: payer.to_string(),
                    prize: prize.units(),
                    open_for: Some(convert::duration(deadline)),
                    reference: text_or_empty(&reference),
                    wait: None,
                };
                let opened = idempotency.send(async || admission.open_bounty(request.clone()).await).await?;
                let operation = opened.operation.context("the answer has no operation")?;
                out.record(&describe(&operation, out.json)?)?;
                ensure!(
                    status(&operation) != "opening",
                    "it takes no entries yet; repeat this with --request-id {}",
                    request.request_id
                );
                if status(&operation) == "refused" {
                    return Ok(exit_code(&operation));
                }
            }
            Self::Show { id, wait } => {
                let id: OperationId = id.derive();
                let operation = if wait {
                    operation::wait(context, id, None).await?
                } else {
                    admission
                        .get_operation(GetOperationRequest { operation_id: id.to_string() })
                        .await?
                        .into_inner()
                        .operation
                };
                out.record(&describe(&operation.context("the answer has no operation")?, out.json)?)?;
            }
            Self::List(limit) => {
                let fetch = async |page_size, page_token| {
                    let request = ListOperationsRequest {
                        page_size,
                        page_token,
                        seller: BOUNTY_SELLER.into(),
                        ..Default::default()
                    };
                    let page = admission.list_operations(request).await?.into_inner();
                    let bounties = page.operations.iter().filter(|operation| operation.bounty.is_some());
                    let items = bounties.map(|operation| describe(operation, false).map(Field::from));
                    Ok(Page {
                        items: items.collect::<Result<_, _>>()?,
                        next_page_token: page.next_page_token,
                    })
                };
                let columns = &["bounty_id", "problem_revision_id", "prize", "deadline", "status", "payee"];
                out.list(Listing { name: "bounties", columns, limit }, fetch).await?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn status(operation: &Operation) -> &'static str {
    match operation.state() {
        OperationState::Completed => "won",
        OperationState::CompensatedBeforeDispatch => "refused",
        _ if operation.ending.is_some() => "released",
        _ if operation.bounty.as_ref().is_some_and(|bounty| bounty.opened) => "open",
        _ => "opening",
    }
}

fn describe(operation: &Operation, with_receipt: bool) -> anyhow::Result<Record> {
    let bounty = operation
        .bounty
        .as_ref()
        .context("there is no such bounty; `quittance bounty list` shows each bounty's id")?;
    let record = Record::default()
        .with("bounty_id", bounty.bounty_id.as_str())
        .with("operation_id", operation.operation_id.as_str())
        .with_text("reference", &operation.reference)
        .with("status", status(operation))
        .with("problem_revision_id", bounty.problem_revision_id.as_str())
        .with_some("deadline", bounty.deadline)
        .with("payer", operation.payer.as_str())
        .with("prize", operation.price)
        .with_text("submission_id", &bounty.submission_id)
        .with_some("payee", (!bounty.submission_id.is_empty()).then_some(operation.payee.as_str()));
    operation::with_ending(record, operation, with_receipt)
}
