//! `grant`: signed permissions to buy.

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::Context as _;
use clap::Subcommand;
use quittance_formats::{Amount, RequestId, SellerId, Timestamp, ToolName, grant::SignedGrant};
use quittance_proto::{admission::v1::IssueGrantRequest, convert};
use serde::Deserialize;

use crate::{Context, input, output::Record, request, terms::TermsArgs};

#[derive(Subcommand)]
pub enum Command {
    /// Print a token for `call --grant`. Anyone in the tenant who has it can spend it
    Issue {
        seller: SellerId,
        tool: ToolName,
        #[command(flatten)]
        terms: TermsArgs,
        /// How many calls may reach the seller
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(i32).range(1..))]
        max_invocations: i32,
        /// The most that all calls together may cost [default: the price of every invocation]
        #[arg(long, value_name = "AMOUNT", allow_negative_numbers = true)]
        max_total: Option<Amount>,
        /// How long it admits calls
        #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = humantime::parse_duration)]
        expires_in: Duration,
        /// When it stops admitting calls, in UTC, such as 2030-01-31T12:00:00Z
        #[arg(long, value_name = "TIME", conflicts_with = "expires_in", value_parser = humantime::parse_rfc3339_weak)]
        expires_at: Option<SystemTime>,
        /// With the same terms and --expires-at, the same id gives the same grant [default: a new one]
        #[arg(long, value_name = "ID")]
        request_id: Option<RequestId>,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let Self::Issue {
            seller,
            tool,
            terms,
            max_invocations,
            max_total,
            expires_in,
            expires_at,
            request_id,
        } = self;
        let expiry = expires_at.map_or_else(|| quittance_runtime::now() + expires_in, Timestamp::from);
        let expire_time = convert::timestamp(Timestamp::from_seconds(expiry.seconds()));
        let request = IssueGrantRequest {
            request_id: request_id.unwrap_or_else(request::new_id).to_string(),
            seller: seller.to_string(),
            tool: tool.to_string(),
            terms: Some(terms.into()),
            max_invocations,
            max_total: max_total.map(Amount::units),
            expire_time: Some(expire_time),
        };
        let grant = context.connect()?.admission().issue_grant(request).await?.into_inner();
        let record = Record::default()
            .with("grant_id", grant.grant_id)
            .with("expire_time", expire_time)
            .with("token", grant.token.as_str());
        context.out.either(&record, &grant.token)
    }
}

/// Reads what `grant issue` printed, with or without `--json`.
pub fn read_token(path: &Path) -> anyhow::Result<String> {
    #[derive(Deserialize)]
    struct Issued {
        token: String,
    }

    let text = input::read_text(path)?;
    let read = || {
        let token = if text.trim_start().starts_with('{') {
            serde_json::from_str::<Issued>(&text)?.token
        } else {
            // A token has no spaces of its own, so any that it shows came from wrapping it.
            text.split_whitespace().collect()
        };
        SignedGrant::decode(&token)?;
        anyhow::Ok(token)
    };
    read()
        .with_context(|| format!("{} does not hold a grant from `quittance grant issue`", input::name(path)))
}
