//! `grant`: signed permissions to buy.

mod delegate;
mod limits;
mod usage;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context as _;
use clap::Subcommand;
use limits::Rules;
pub use limits::Validity;
use quittance_formats::{Amount, SellerId, ToolName, grant::Chain, keys::PublicKey};
use quittance_proto::{admission::v1::IssueGrantRequest, convert};
use serde::Deserialize;

use crate::{Context, input, keypair, output::Record, terms::TermsArgs};

const DEFAULT_LIFETIME: Duration = Duration::from_hours(1);

#[derive(Subcommand)]
pub enum Command {
    /// Print a token for `call --grant`
    Issue(Box<Issue>),
    /// Hand a grant on to another key, with the same limits or tighter ones. It needs no server
    Delegate(Box<delegate::Command>),
    /// Show what a grant allows, and what is left of it
    Show {
        /// A file with its token
        file: PathBuf,
    },
    /// Stop a grant, and all that were delegated from it
    Revoke(usage::Revoke),
}

#[derive(clap::Args)]
pub struct Issue {
    seller: SellerId,
    /// One or more of the seller's tools
    #[arg(required = true, value_name = "TOOL")]
    tools: Vec<ToolName>,
    #[command(flatten)]
    terms: TermsArgs,
    /// How many calls may reach the seller
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(i32).range(1..))]
    max_invocations: i32,
    /// The most that all calls together may cost [default: the price of every invocation]
    #[arg(long, value_name = "AMOUNT", allow_negative_numbers = true)]
    max_total: Option<Amount>,
    /// Bind it to this public key, which must then sign each call [default: anyone with the token]
    #[arg(long, value_name = "KEY", value_parser = keypair::public)]
    holder: Option<PublicKey>,
    /// How many times over the holder may delegate it
    #[arg(long, value_name = "N", default_value_t = 0, requires = "holder")]
    max_depth: u8,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    validity: Validity,
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        match self {
            Self::Issue(command) => {
                let mut terms = command.terms.resolve(context).await?;
                terms.constraints.extend(command.rules.constraints().iter().map(Into::into));
                let request = IssueGrantRequest {
                    seller: command.seller.to_string(),
                    tools: command.tools.iter().map(Into::into).collect(),
                    terms: Some(terms),
                    max_invocations: command.max_invocations,
                    max_total: command.max_total.map(Amount::units),
                    holder_key: input::text_or_empty(&command.holder),
                    max_depth: command.max_depth.into(),
                    ..Default::default()
                };
                issue(context, request, &command.validity).await
            }
            Self::Delegate(command) => print(context, &command.sign()?),
            Self::Show { file } => usage::show(context, &read(&file)?).await,
            Self::Revoke(command) => command.run(context).await,
        }
    }
}

/// Has a grant signed, and prints it.
pub async fn issue(context: &Context, request: IssueGrantRequest, validity: &Validity) -> anyhow::Result<()> {
    let expiry = validity.expiry().unwrap_or_else(|| quittance_runtime::now() + DEFAULT_LIFETIME);
    let (request_id, expire_time) = (validity.request_id().to_string(), Some(convert::timestamp(expiry)));
    let request = IssueGrantRequest { request_id, expire_time, ..request };
    print(context, &context.connect()?.admission().issue_grant(request).await?.into_inner().token)
}

fn print(context: &Context, token: &str) -> anyhow::Result<()> {
    let chain = Chain::decode(token)?;
    let record = Record::default()
        .with("grant_id", chain.leaf().id().to_string())
        .with("expire_time", convert::timestamp(chain.leaf().expiry()))
        .with("token", token);
    context.out.either(&record, token)
}

/// Reads what `grant issue` printed, with or without `--json`.
pub fn read(path: &Path) -> anyhow::Result<Chain> {
    #[derive(Deserialize)]
    struct Issued {
        token: String,
    }

    // The usual error would quote it, and whoever has a token can spend it.
    let is_token =
        path.to_string_lossy().starts_with(quittance_formats::grant::LINK_PREFIX) && !path.exists();
    anyhow::ensure!(!is_token, "that is a grant's token; save it in a file, and give the file's name");
    let text = input::read_text(path)?;
    let read = || {
        let token = if text.trim_start().starts_with('{') {
            serde_json::from_str::<Issued>(&text)?.token
        } else {
            // A token has no spaces of its own, so any that it shows came from wrapping it.
            text.split_whitespace().collect()
        };
        anyhow::Ok(Chain::decode(&token)?)
    };
    read()
        .with_context(|| format!("{} does not hold a grant from `quittance grant issue`", input::name(path)))
}
