//! `call`: one paid call, followed to its ending.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context as _, ensure};
use clap::Args;
use quittance_formats::{Amount, SellerId, ToolName};
use quittance_proto::{
    admission::v1::{Decision, InvokeRequest, InvokeResponse},
    convert,
};

use crate::{
    Context, grant, input,
    operation::{self, Vigil},
    output::{Field, Record},
    request::Idempotency,
    terms::TermsArgs,
    word::Word,
};

const NOT_ALLOWED: u8 = 3;

#[derive(Args)]
pub struct Command {
    seller: SellerId,
    tool: ToolName,
    #[command(flatten)]
    terms: Option<TermsArgs>,
    /// A file from `grant issue`, in place of --payer and --price. May be repeated
    #[arg(long = "grant", value_name = "FILE", conflicts_with_all = ["payer", "price", "digest", "currency", "rail"])]
    grants: Vec<PathBuf>,
    /// The tool's arguments [default: {}]
    #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
    args: Option<String>,
    /// A file with the tool's arguments; - is stdin
    #[arg(long, value_name = "FILE", conflicts_with = "args")]
    args_file: Option<PathBuf>,
    /// Refuse the call if its price is above this
    #[arg(long, value_name = "AMOUNT", allow_negative_numbers = true)]
    max_price: Option<Amount>,
    /// Refuse the call unless it is paid before the seller is called
    #[arg(long)]
    must_prepay: bool,
    /// Stop waiting after this long; the call goes on [default: wait for the ending]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    idempotency: Idempotency,
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<ExitCode> {
        let from_file = self.args_file.as_deref().map(input::read_text).transpose()?;
        let arguments = from_file.or(self.args).unwrap_or_else(|| "{}".into());
        // The API reads no text as `{}`, but here it is an empty file or an unset shell variable.
        ensure!(!arguments.is_empty(), "the arguments are empty; give JSON, such as {{}}");
        let mut request = InvokeRequest {
            request_id: self.idempotency.request_id(),
            seller: self.seller.to_string(),
            tool: self.tool.to_string(),
            arguments,
            terms: self.terms.map(Into::into),
            grants: self.grants.iter().map(|path| grant::read_token(path)).collect::<Result<_, _>>()?,
            max_price: self.max_price.map(Amount::units),
            must_prepay: self.must_prepay,
            wait: None,
        };

        let mut admission = context.connect()?.admission();
        let mut vigil = Vigil::new(self.wait);
        let answer = loop {
            request.wait = Some(convert::duration(vigil.next_wait()));
            let answer = self.idempotency.send(async || admission.invoke(request.clone()).await).await?;
            if vigil.has_ended(answer.operation.as_ref().context("the answer has no operation")?)? {
                break answer;
            }
        };
        context.out.record(&describe(&answer, context.out.json)?)?;
        let is_allowed = answer
            .operation
            .and_then(|operation| operation.ending)
            .is_some_and(|ending| ending.decision() == Decision::Allow);
        Ok(if is_allowed { ExitCode::SUCCESS } else { NOT_ALLOWED.into() })
    }
}

pub fn describe(answer: &InvokeResponse, with_receipt: bool) -> anyhow::Result<Record> {
    let operation = answer.operation.as_ref().context("the answer has no operation")?;
    let record = Record::default()
        .with("operation_id", operation.operation_id.as_str())
        .with("request_id", operation.request_id.as_str())
        .with("state", operation.state().word());
    Ok(operation::with_ending(record, operation, with_receipt)?
        .with_some("output", answer.output.as_deref().map(Field::json).transpose()?)
        .with_some("output_deleted", answer.output_deleted.then_some(true)))
}
