//! The options that issuing a grant and delegating one have in common.

use std::time::Duration;

use anyhow::Context;
use clap::Args;
use quittance_formats::{
    Amount, RequestId, Timestamp,
    constraint::{Constraint, Threshold},
    json::{Canonical, Pointer},
};

use crate::request;

#[derive(Args)]
pub struct Rules {
    /// Allow only arguments with this JSON value at this JSON Pointer, as in '/region="eu"'. May be repeated
    #[arg(long, value_name = "POINTER=JSON", value_parser = |text: &str| one_of(text, true))]
    arg_equals: Vec<Constraint>,
    /// Allow only arguments with one of these values there, as in '/pages=[1,2]'. May be repeated
    #[arg(long, value_name = "POINTER=ARRAY", value_parser = |text: &str| one_of(text, false))]
    arg_one_of: Vec<Constraint>,
    /// Allow only arguments of at most this size, as canonical JSON
    #[arg(long, value_name = "BYTES")]
    max_args_size: Option<u32>,
    /// Make each call wait for an approver if its price is above this
    #[arg(long, value_name = "AMOUNT", allow_negative_numbers = true)]
    approval_above: Option<Amount>,
}

impl Rules {
    pub fn constraints(self) -> Vec<Constraint> {
        let approval = |threshold_units| Constraint::RequireApprovalAbove(Threshold { threshold_units });
        let limits = [self.max_args_size.map(Constraint::MaxArgsSize), self.approval_above.map(approval)];
        self.arg_equals.into_iter().chain(self.arg_one_of).chain(limits.into_iter().flatten()).collect()
    }
}

fn one_of(text: &str, is_single: bool) -> anyhow::Result<Constraint> {
    let (pointer, json) = text.split_once('=').context("must be a JSON Pointer, `=`, and JSON")?;
    let pointer = Canonical::of(&pointer.parse::<Pointer>()?);
    let json =
        Canonical::parse(json).context("what follows `=` must be JSON, with a string in double quotes")?;
    let values = if is_single { Canonical::array(&[json]) } else { json };
    Ok(Constraint::from_parts("argument_one_of", &format!(r#"{{"pointer":{pointer},"values":{values}}}"#))?)
}

#[derive(Args)]
pub struct Validity {
    /// How long it admits calls [default: 1h, or as long as its parent]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    expires_in: Option<Duration>,
    /// When it stops admitting calls, such as 2030-01-31 or 2030-01-31T12:00:00+01:00, in UTC unless it has an offset
    #[arg(long, value_name = "TIME", conflicts_with = "expires_in")]
    expires_at: Option<Timestamp>,
    /// With the same terms and --expires-at, the same id gives the same grant [default: a new one]
    #[arg(long, value_name = "ID")]
    request_id: Option<RequestId>,
}

impl Validity {
    pub(super) fn expiry(&self) -> Option<Timestamp> {
        let from_now = self.expires_in.map(|lifetime| quittance_runtime::now() + lifetime);
        self.expires_at.or(from_now)
    }

    pub(super) fn request_id(&self) -> RequestId {
        self.request_id.clone().unwrap_or_else(request::new_id)
    }
}
