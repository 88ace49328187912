//! `deliver`: a slow seller's answer, followed to the call's ending.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use clap::Args;
use quittance_formats::{Amount, json::MOST_DEPTH};
use quittance_proto::admission::v1::{DeliverRequest, deliver_request::Answer};

use crate::{Context, ending, input, request::Retry};

#[derive(Args)]
pub struct Command {
    /// The output, as JSON; - is stdin
    #[arg(required_unless_present = "failed")]
    file: Option<PathBuf>,
    /// The token that came with the call
    #[arg(long, env = "QUITTANCE_DELIVERY_TOKEN", hide_env_values = true)]
    token: String,
    /// What the call cost [default: its price]
    #[arg(long, value_name = "AMOUNT", allow_negative_numbers = true)]
    cost: Option<Amount>,
    /// Give up on the call: it ends unpaid, and the buyer's money is freed now
    #[arg(long, conflicts_with_all = ["file", "cost"])]
    failed: bool,
    /// Stop waiting after this long; the delivery stands [default: wait for the ending]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    retry: Retry,
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<ExitCode> {
        // Read here, because a file that is not JSON would use up the one delivery.
        let output = self.file.map(|file| input::read_json(&file, MOST_DEPTH)).transpose()?;
        let mut request = DeliverRequest {
            delivery_token: self.token,
            answer: Some(output.map_or(Answer::Failed(true), |output| Answer::Output(output.to_string()))),
            cost: self.cost.map(Amount::units),
            wait: None,
        };
        let mut admission = context.connect()?.admission();
        let send = async |wait| {
            request.wait = Some(wait);
            Ok(self.retry.send(async || admission.deliver(request.clone()).await).await?.operation)
        };
        ending::follow(context.out, self.wait, send).await
    }
}
