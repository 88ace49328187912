//! The 18 states of an operation, as the delivery contract names them, and the moves between them.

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

    /// The one table of legal transitions. Admission stores no history that strays from it.
    pub fn successors(self) -> &'static [Self] {
        use State::*;

        match self {
            Prepared => &[
                BrokerAttemptRegistered,
                CompensatedBeforeDispatch,
                MutationReady,
                EconomicMutationNotApplied,
            ],
            BrokerAttemptRegistered => &[BudgetAuthorized, ApprovalRequired, CompensatedBeforeDispatch],
            ApprovalRequired => &[BudgetAuthorized, CompensatedBeforeDispatch],
            BudgetAuthorized => &[ReadyToDispatch, ApprovalReserved, CompensatedBeforeDispatch],
            ApprovalReserved => &[ReadyToDispatch, CompensatedBeforeDispatch],
            ReadyToDispatch => &[CapturePending, CompensatedBeforeDispatch],
            CapturePending => &[DispatchCommitted, CompensatedBeforeDispatch],
            DispatchCommitted => &[Finalizing, NotAcceptedAfterDispatchCommit, OutcomeUnknownAfterDispatch],
            Finalizing => &[Completed, DeniedAfterDelivery, OutcomeUnknownAfterDispatch],
            MutationReady => &[MutationSubmitted, EconomicMutationNotApplied],
            MutationSubmitted => &[EconomicMutationApplied, EconomicMutationNotApplied],
            Completed
            | CompensatedBeforeDispatch
            | NotAcceptedAfterDispatchCommit
            | OutcomeUnknownAfterDispatch
            | DeniedAfterDelivery
            | EconomicMutationApplied
            | EconomicMutationNotApplied => &[],
        }
    }

    pub fn is_terminal(self) -> bool {
        self.successors().is_empty()
    }

    /// Whether `history` starts where every operation does, and makes only legal moves.
    pub fn is_legal_history(history: impl IntoIterator<Item = Self>) -> bool {
        let mut legal: &[Self] = &[Self::Prepared];
        history.into_iter().all(|state| std::mem::replace(&mut legal, state.successors()).contains(&state))
    }
}
