//! The API's enum values as the command line spells them: `ENTRY_KIND_HOLD` is `hold`.

use quittance_proto::{
    admission::v1::{Decision, OperationState, Protocol},
    common::v1::Rail,
    payments::v1::{EntryKind, HoldRefusal, HoldState, PayoutState, TransferKind},
    verification::v1::{CurrentVerdict, RedactionReason, ReviewDecision, RunResult, RunSource, RunStatus},
};

/// An enum whose values are numbered from 1, after its unspecified one.
pub trait Word: Copy + TryFrom<i32> {
    fn word(self) -> String;

    /// For clap's `value_parser`.
    fn parse(text: &str) -> Result<Self, String> {
        let values = || (1..).map_while(|number| Self::try_from(number).ok());
        let wanted = text.to_ascii_lowercase().replace('-', "_");
        values().find(|value| value.word() == wanted).ok_or_else(|| {
            format!("must be one of {}", values().map(Self::word).collect::<Vec<_>>().join(", "))
        })
    }
}

macro_rules! words {
    ($($name:ty => $prefix:literal),+ $(,)?) => {$(
        impl Word for $name {
            fn word(self) -> String {
                self.as_str_name().trim_start_matches($prefix).to_ascii_lowercase()
            }
        }
    )+};
}

words! {
    CurrentVerdict => "CURRENT_VERDICT_",
    Decision => "DECISION_",
    EntryKind => "ENTRY_KIND_",
    HoldRefusal => "HOLD_REFUSAL_",
    HoldState => "HOLD_STATE_",
    OperationState => "OPERATION_STATE_",
    PayoutState => "PAYOUT_STATE_",
    Protocol => "PROTOCOL_",
    Rail => "RAIL_",
    RedactionReason => "REDACTION_REASON_",
    ReviewDecision => "REVIEW_DECISION_",
    RunResult => "RUN_RESULT_",
    RunSource => "RUN_SOURCE_",
    RunStatus => "RUN_STATUS_",
    TransferKind => "TRANSFER_KIND_",
}
