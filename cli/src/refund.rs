//! `refund`: one refund, followed to its ending.

use std::{process::ExitCode, time::Duration};

use anyhow::Context as _;
use clap::Args;
use quittance_formats::{AccountId, Amount, OperationId, Reference};
use quittance_proto::{admission::v1::RefundRequest, convert};

use crate::{
    Context, call, input,
    operation::{self, Vigil},
    request::Idempotency,
};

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
        let (mut admission, mut vigil) = (context.connect()?.admission(), Vigil::new(self.wait));
        let refund = loop {
            let request = RefundRequest {
                request_id: self.idempotency.request_id(),
                operation_id: self.operation.to_string(),
                amount: self.amount.map(Amount::units),
                funding_account: input::text_or_empty(&self.from),
                reference: input::text_or_empty(&self.reference),
                wait: Some(convert::duration(vigil.next_wait())),
            };
            let answer = self.idempotency.send(async || admission.refund(request.clone()).await).await?;
            let refund = answer.operation.context("the answer has no operation")?;
            if vigil.has_ended(&refund)? {
                break refund;
            }
        };
        context.out.record(&operation::summarize(&refund, context.out.json)?)?;
        Ok(call::exit_code(&refund))
    }
}
