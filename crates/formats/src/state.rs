//! The 18 states of an operation, as the delivery contract names them.

use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::FromRepr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[repr(u8)]
pub enum State {
    Prepared = 1,
    BrokerAttemptRegistered = 2,
    ApprovalRequired = 3,
    BudgetAuthorized = 4,
    ApprovalReserved = 5,
    ReadyToDispatch = 6,
    CapturePending = 7,
    DispatchCommitted = 8,
    Finalizing = 9,
    Completed = 10,
    CompensatedBeforeDispatch = 11,
    NotAcceptedAfterDispatchCommit = 12,
    OutcomeUnknownAfterDispatch = 13,
    DeniedAfterDelivery = 14,
    MutationReady = 15,
    MutationSubmitted = 16,
    EconomicMutationApplied = 17,
    EconomicMutationNotApplied = 18,
}

impl State {
    /// The state's number, which the API and the store share.
    pub fn number(self) -> u8 {
        self as u8
    }

    pub fn is_terminal(self) -> bool {
        matches!(
            self,
            Self::Completed
                | Self::CompensatedBeforeDispatch
                | Self::NotAcceptedAfterDispatchCommit
                | Self::OutcomeUnknownAfterDispatch
                | Self::DeniedAfterDelivery
                | Self::EconomicMutationApplied
                | Self::EconomicMutationNotApplied
        )
    }
}
