//! What the commands that wait for a decision have in common.

use std::{process::ExitCode, time::Duration};

use anyhow::Context as _;
use quittance_proto::{
    admission::v1::{Decision, Operation},
    convert,
};

use crate::{
    operation::{self, Vigil},
    output::Output,
};

const NOT_ALLOWED: u8 = 3;

/// Repeats a request, which is told how long to wait, until its operation has ended. Prints the ending.
pub async fn follow(
    out: Output,
    patience: Option<Duration>,
    mut send: impl AsyncFnMut(prost_types::Duration) -> anyhow::Result<Option<Operation>>,
) -> anyhow::Result<ExitCode> {
    let mut vigil = Vigil::new(patience);
    loop {
        let answer = send(convert::duration(vigil.next_wait())).await?;
        let operation = answer.context("the answer has no operation")?;
        if vigil.has_ended(&operation)? {
            out.record(&operation::summarize(&operation, out.json)?)?;
            return Ok(exit_code(&operation));
        }
    }
}

/// Success, unless the operation has ended and was not allowed.
pub fn exit_code(operation: &Operation) -> ExitCode {
    let is_refused = operation.ending.as_ref().is_some_and(|ending| ending.decision() != Decision::Allow);
    if is_refused { NOT_ALLOWED.into() } else { ExitCode::SUCCESS }
}

/// What to do about a call that was not allowed.
pub fn advice(call: &Operation) -> Option<String> {
    let ending = call.ending.as_ref().filter(|ending| ending.decision() != Decision::Allow)?;
    let Operation { operation_id, payer, seller, .. } = call;
    let remedy = match ending.guard.as_str() {
        "funds" => format!("add money with `quittance account deposit {payer} AMOUNT`"),
        "account" => {
            format!("compare `quittance account show {payer}` with `quittance seller show {seller}`")
        }
        "card" => format!("`quittance hold show {operation_id}` says what Stripe answered"),
        "grant" | "budget" | "constraint" if !call.grants.is_empty() => {
            "`quittance grant show` says what the grant allows, and what is left".into()
        }
        "seller" | "" => {
            format!("check the tool's name, and the address and timeout in `quittance seller show {seller}`")
        }
        _ if !ending.run_id.is_empty() => format!("`quittance run show {}` has the verdict", ending.run_id),
        _ => return Some("a repeat gets this answer, so try again under a new --request-id".into()),
    };
    Some(format!("{remedy}; to try again, use a new --request-id"))
}
