//! What calls take from grants and give back, and revocation.

use quittance_formats::{State, Timestamp, UserId};

use super::{Answer, Books};
use crate::domain::{Budget, DigestKey, Operation, Refusal, Request, Revocation};

/// The budget of every grant in a call's chain, as each will be once the call is reserved.
pub(super) struct Reservation(Vec<Budget>);

impl Books {
    /// Finds whether every grant in the chain has room, and notes on the operation how much they had.
    pub(super) fn plan_reservation(&self, operation: &mut Operation) -> Result<Reservation, Refusal> {
        let request = &operation.request;
        let budgets: Vec<_> = request.budgets().map(|(key, caps)| (self.budget(key), caps)).collect();
        let tightest = budgets.iter().map(|(budget, caps)| budget.left(*caps).total).min();
        operation.budget_before = tightest.unwrap_or(request.terms.price);
        if self.is_revoked(request) {
            return Err(Refusal::GrantRevoked);
        }
        let reserved = budgets.into_iter().map(|(budget, caps)| budget.reserve(request.terms.price, caps));
        reserved.collect::<Result<_, _>>().map(Reservation)
    }

    pub(super) fn reserve(&mut self, Reservation(budgets): Reservation, request: &Request) {
        budgets.into_iter().for_each(|budget| self.budgets.put(budget));
        self.note_recovery(request);
    }

    /// An approved call takes its budget only now, so it may find that gone.
    pub(super) fn reserve_approved(&mut self, mut operation: Operation, now: Timestamp) -> Operation {
        match self.plan_reservation(&mut operation) {
            Ok(reservation) => {
                self.reserve(reservation, &operation.request);
                operation.enter(&[State::BudgetAuthorized, State::ApprovalReserved], now);
            }
            Err(refusal) => operation.refuse(refusal),
        }
        operation
    }

    pub(super) fn return_unspent(&mut self, operation: &Operation) {
        let Some((invocations, amount)) = operation.unspent() else { return };
        for (key, _) in operation.request.budgets() {
            if let Some(budget) = self.budgets.get_mut(&key) {
                budget.give_back(invocations, amount);
            }
        }
    }

    /// The first revocation stands.
    pub(super) fn revoke(&mut self, grant: &DigestKey, by: &UserId, at: Timestamp) -> Answer {
        let mut budget = self.budget(grant.clone());
        budget.revocation.get_or_insert(Revocation { by: by.clone(), at, invocations: budget.invocations });
        self.budgets.put(budget.clone());
        Answer::Revoked(budget.into())
    }

    pub(super) fn is_revoked(&self, request: &Request) -> bool {
        request.budgets().any(|(key, _)| self.budgets.get(&key).is_some_and(|it| it.revocation.is_some()))
    }

    fn budget(&self, key: DigestKey) -> Budget {
        self.budgets.get(&key).cloned().unwrap_or_else(|| Budget::unused(key))
    }
}
