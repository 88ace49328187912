//! Prints findings as they come, so that a badly damaged store takes no more memory than a sound one.

use std::fmt;

use anyhow::ensure;
use indicatif::ProgressBar;
use quittance_proto::payments::v1::LedgerFault;
use serde::Serialize;

use super::rules::Breach;
use crate::output::{Field, JsonList, Output, Record, note, progress};

#[derive(Serialize)]
pub struct Finding {
    /// An operation's id, a grant's id, or an account's name.
    subject: String,
    reason: String,
    message: String,
    /// Whether it breaks a promise.
    failure: bool,
}

impl Finding {
    pub fn on(subject: impl ToString, breach: &Breach) -> Self {
        Self {
            subject: subject.to_string(),
            reason: <&str>::from(breach).into(),
            message: breach.to_string(),
            failure: !matches!(breach, Breach::GivenUp(_) | Breach::RunRevoked),
        }
    }
}

impl From<LedgerFault> for Finding {
    fn from(LedgerFault { subject, reason, message }: LedgerFault) -> Self {
        Self { subject, reason, message, failure: true }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { subject, reason, message, failure } = self;
        write!(f, "{}  {subject}: {message} ({reason})", if *failure { "FAIL" } else { "note" })
    }
}

#[derive(Default)]
pub struct Checked {
    pub accounts: i64,
    pub holds: i64,
    pub entries: i64,
    pub operations: i64,
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { accounts, holds, entries, operations } = self;
        write!(f, "Checked {accounts} accounts, {holds} holds, {entries} entries and {operations} operations")
    }
}

impl From<&Checked> for Field {
    fn from(&Checked { accounts, holds, entries, operations }: &Checked) -> Self {
        let ledger =
            Record::default().with("accounts", accounts).with("holds", holds).with("entries", entries);
        ledger.with("operations", operations).into()
    }
}

pub struct Report {
    /// Without one, failures go to stderr, with no notes and no summary.
    out: Option<(Output, JsonList)>,
    progress: ProgressBar,
    checked: Checked,
    failures: u64,
}

impl Report {
    pub fn to(out: Output) -> Self {
        Self { out: Some((out, JsonList::new(out, "findings"))), ..Self::to_stderr() }
    }

    pub fn to_stderr() -> Self {
        Self { out: None, progress: progress::spinner(), checked: Checked::default(), failures: 0 }
    }

    pub fn count(&mut self, more: impl FnOnce(&mut Checked)) {
        more(&mut self.checked);
        self.progress.set_message(self.checked.to_string());
    }

    pub fn add(&mut self, finding: &Finding) -> anyhow::Result<()> {
        self.failures += u64::from(finding.failure);
        self.progress.suspend(|| match &mut self.out {
            Some((out, findings)) => findings.add(&[finding]).and_then(|()| out.say(finding)),
            None => {
                if finding.failure {
                    note(finding);
                }
                Ok(())
            }
        })
    }

    /// Prints the summary, and fails if any finding was a failure.
    pub fn finish(self) -> anyhow::Result<()> {
        self.progress.finish_and_clear();
        let (checked, failures, passed) = (&self.checked, self.failures, self.failures == 0);
        if let Some((out, findings)) = self.out {
            let summary = Record::default().with("checked", checked).with("failures", failures);
            findings.finish(&summary.with("passed", passed))?;
            out.say(format_args!("{checked}.{}", if passed { " The promises hold." } else { "" }))?;
        }
        ensure!(passed, "the audit failed on {failures} of its checks");
        Ok(())
    }
}
