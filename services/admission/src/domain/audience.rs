//! Which of a tenant's operations a caller may read.

use quittance_formats::{SellerId, State, UserId};
use serde::Serialize;

use super::Operation;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Audience {
    Tenant,
    User(UserId),
    Seller(SellerId),
}

impl Audience {
    /// Calls that were dispatched, and refunds that were made. A refusal would tell of the buyer's funds.
    pub const SHOWN_TO_SELLERS: [State; 7] = [
        State::DispatchCommitted,
        State::Finalizing,
        State::Completed,
        State::NotAcceptedAfterDispatchCommit,
        State::OutcomeUnknownAfterDispatch,
        State::DeniedAfterDelivery,
        State::EconomicMutationApplied,
    ];

    pub fn sees(&self, operation: &Operation) -> bool {
        let is_its_own = match self {
            Self::Tenant => true,
            Self::User(user) => *user == operation.request.requested_by,
            Self::Seller(seller) => *seller == operation.request.seller,
        };
        is_its_own && self.sees_in(operation.state())
    }

    /// Whether it sees its own operations while they are in `state`.
    pub fn sees_in(&self, state: State) -> bool {
        !matches!(self, Self::Seller(_)) || Self::SHOWN_TO_SELLERS.contains(&state)
    }
}
