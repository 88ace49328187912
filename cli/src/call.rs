//! `call`: one paid call, followed to its ending.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context as _, ensure};
use clap::Args;
use quittance_formats::{
    Amount, Reference, SellerId, ToolName,
    constraint::Constraint,
    grant::{Call, Chain, Grant, Intent},
    json::{Canonical, MOST_DEPTH},
    keys::Sign,
};
use quittance_proto::{
    admission::v1::{InvokeRequest, InvokeResponse, PreflightRequest},
    convert,
};

use crate::{
    Context, ending, failure, grant, input, keypair,
    operation::{self, Vigil},
    output::{Field, Record},
    request::Idempotency,
    terms::TermsArgs,
};

pub const USAGE: &str = "quittance call [OPTIONS] --payer <ACCOUNT> --price <AMOUNT> <SELLER> <TOOL>
       quittance call [OPTIONS] --grant <FILE> <SELLER> <TOOL>";

#[derive(Args)]
pub struct Command {
    seller: SellerId,
    tool: ToolName,
    #[command(flatten)]
    terms: Option<TermsArgs>,
    /// A file from `grant issue`, in place of --payer and --price. May be repeated
    #[arg(long = "grant", value_name = "FILE", conflicts_with_all = ["payer", "price", "digest", "verify", "min_score", "schema", "currency", "rail"])]
    grants: Vec<PathBuf>,
    /// A file with the secret key that the grant is bound to
    #[arg(long, value_name = "FILE", requires = "grants")]
    key: Option<PathBuf>,
    /// The tool's arguments [default: {}, or the `finding_id` that the grant is for]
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
    /// Authorize the call and hold its price, but only print the nonce that makes it
    #[arg(long)]
    preflight: bool,
    /// Make a call that --preflight authorized. The rest of the command, and its --request-id, must be the same
    #[arg(long, conflicts_with = "preflight", requires = "request_id")]
    nonce: Option<String>,
    /// Your own name for the call, such as an order's number. `operation list` finds it by this
    #[arg(long, value_name = "TEXT")]
    reference: Option<Reference>,
    /// Stop waiting after this long; the call goes on [default: wait for the ending]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    idempotency: Idempotency,
}

impl Command {
    pub async fn run(mut self, context: &Context) -> anyhow::Result<ExitCode> {
        let chains = self.grants.iter().map(|path| grant::read(path)).collect::<Result<Vec<_>, _>>()?;
        let grant = chains.iter().map(Chain::leaf).find(|grant| grant.covers(&self.seller, &self.tool));
        let arguments = self.arguments(grant)?;
        let terms = match &self.terms {
            Some(terms) => Some(terms.resolve(context).await?),
            None => None,
        };
        let request = InvokeRequest {
            request_id: self.idempotency.request_id(),
            seller: self.seller.to_string(),
            tool: self.tool.to_string(),
            holder_proof: grant.map(|grant| self.prove(grant, &arguments)).transpose()?.unwrap_or_default(),
            arguments,
            terms,
            grants: chains.iter().map(Chain::to_string).collect(),
            max_price: self.max_price.map(Amount::units),
            must_prepay: self.must_prepay,
            execution_nonce: self.nonce.take().unwrap_or_default(),
            reference: input::text_or_empty(&self.reference),
            wait: None,
        };

        let (mut admission, mut vigil) = (context.connect()?.admission(), Vigil::new(self.wait));
        // An approver needs the operation's id, so a call that will wait for one asks for it at once.
        let needs_approval =
            grant.is_some_and(|it| it.constraints.iter().any(|rule| rule.needs_approval_for(it.price)));
        let mut wait = if needs_approval { Duration::ZERO } else { vigil.next_wait() };
        loop {
            let call = InvokeRequest { wait: Some(convert::duration(wait)), ..request.clone() };
            let (answer, nonce) = if self.preflight {
                let request = PreflightRequest { call: Some(call) };
                let answer =
                    self.idempotency.send(async || admission.preflight(request.clone()).await).await?;
                (InvokeResponse { operation: answer.operation, ..Default::default() }, answer.execution_nonce)
            } else {
                (self.idempotency.send(async || admission.invoke(call.clone()).await).await?, String::new())
            };
            let operation = answer.operation.as_ref().context("the answer has no operation")?;
            if !nonce.is_empty() || vigil.has_ended(operation)? {
                context.out.record(&describe(&answer, context.out.json)?.with_text("nonce", &nonce))?;
                if !context.out.json {
                    failure::suggest(ending::advice(operation));
                }
                return Ok(ending::exit_code(operation));
            }
            wait = vigil.next_wait();
        }
    }

    fn arguments(&mut self, grant: Option<&Grant>) -> anyhow::Result<String> {
        let finding = |rule: &Constraint| {
            rule.purchase()
                .map(|marker| marker.finding_id)
                .or(rule.recovery().map(|marker| marker.finding_id))
        };
        let finding = grant.and_then(|grant| grant.constraints.iter().find_map(finding));
        let by_default = || finding.map_or("{}".into(), |id| format!(r#"{{"finding_id":"{id}"}}"#));
        let from_file = self.args_file.as_deref().map(input::read_text).transpose()?;
        let arguments = from_file.or(self.args.take()).unwrap_or_else(by_default);
        // The API reads no text as `{}`, but here it is an empty file or an unset shell variable.
        ensure!(!arguments.is_empty(), "the arguments are empty; give JSON, such as {{}}");
        Ok(arguments)
    }

    /// The holder's signature on this call, or nothing if the grant has no holder.
    fn prove(&self, grant: &Grant, arguments: &str) -> anyhow::Result<String> {
        let Some(holder) = grant.holder else { return Ok(String::new()) };
        let advice =
            || format!("the grant is bound to the key {}; give its secret half with --key", holder.key);
        let key = keypair::read(self.key.as_deref().with_context(advice)?)?;
        ensure!(key.public_key() == holder.key, advice());
        let arguments =
            Canonical::parse_within(arguments, MOST_DEPTH).context("the arguments are not JSON")?;
        let call = Call {
            arguments_sha256: arguments.digest(),
            grant_id: grant.id(),
            max_price: self.max_price,
            must_prepay: self.must_prepay,
            request_id: &self.idempotency.request_id().parse()?,
            tool: &self.tool,
        };
        let intent = if self.preflight { Intent::Preflight(call) } else { Intent::Invoke(call) };
        Ok(intent.sign(&key).to_string())
    }
}

pub fn describe(answer: &InvokeResponse, with_receipt: bool) -> anyhow::Result<Record> {
    let operation = answer.operation.as_ref().context("the answer has no operation")?;
    Ok(operation::summarize(operation, with_receipt)?
        .with_some("output", answer.output.as_deref().map(Field::json).transpose()?)
        .with_some("output_deleted", answer.output_deleted.then_some(true)))
}
