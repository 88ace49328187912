//! `refund`: one refund, followed to its ending.

use std::{process::ExitCode, time::Duration};

use clap::Args;
use quittance_formats::{AccountId, Amount, OperationId, Reference};
use quittance_proto::admission::v1::RefundRequest;

use crate::{Context, ending, input, request::Idempotency};

#[derive(Args)]
pub struct Command {
    /// The call to refund
    operation: OperationId,
    /// How much [default: all that has not been refunded yet]
    #[arg(long, value_name = "AMOUNT", allow_negative_numbers = true)]
    amount: Option<Amount>,
    /// Take it from this account, as an operator may [default: the call's payee]
    #[arg(long, value_name = "ACCOUNT")]
    from: Option<AccountId>,
    /// Your own name for the refund [default: the call's]
    #[arg(long, value_name = "TEXT")]
    reference: Option<Reference>,
    /// Stop waiting after this long; the refund goes on [default: wait for the ending]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    idempotency: Idempotency,
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<ExitCode> {
        let mut request = RefundRequest {
            request_id: self.idempotency.request_id(),
            operation_id: self.operation.to_string(),
            amount: self.amount.map(Amount::units),
            funding_account: input::text_or_empty(&self.from),
            reference: input::text_or_empty(&self.reference),
            wait: None,
        };
        let mut admission = context.connect()?.admission();
        let send = async |wait| {
            request.wait = Some(wait);
            Ok(self.idempotency.send(async || admission.refund(request.clone()).await).await?.operation)
        };
        ending::follow(context.out, self.wait, send).await
    }
}
