//! A refund: an operation of its own, which leaves the call that it names as it was.

use quittance_formats::{
    AccountId, Amount, Currency, Digest, OperationId, RequestId, UserId, first_that_applies, json::Canonical,
};
use serde::{Deserialize, Serialize};

use super::{Operation, Purchase, Request, Terms};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refund {
    pub original: OperationId,
    pub original_receipt: Digest,
    /// All that is left, unless given.
    pub amount: Option<Amount>,
    pub funder: AccountId,
    pub payee: AccountId,
    pub currency: Currency,
    pub charged: Amount,
    /// The purchase that the call made, if it revealed a finding.
    pub purchase: Option<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum RefundRefusal {
    #[error("the operation charged nothing")]
    NothingCharged,
    #[error("the refunds would add up to more than was charged")]
    ExceedsCharge,
    #[error("the account that would pay for it has insufficient funds; an operator can name another")]
    InsufficientFunds,
    #[error("the account that would pay for it does not exist in the call's currency")]
    UnknownFunder,
    #[error("the call has had as many refunds as one can")]
    TooMany,
    #[error("Stripe would not refund the card, as when the charge is disputed or was refunded there")]
    RefusedByStripe,
    #[error("the platform's fee account cannot return its part; deposit to `fees:CURRENCY`, and ask again")]
    FeeUncovered,
    #[error("the ledger refused it, and an operator gave up on it")]
    GivenUp,
}

impl Refund {
    /// A refund of an operation that has ended, from its payee unless another `funder` is named.
    pub fn of(
        original: &Operation,
        original_receipt: Digest,
        amount: Option<Amount>,
        funder: Option<AccountId>,
    ) -> Self {
        Self {
            original: original.id,
            original_receipt,
            amount,
            funder: funder.unwrap_or_else(|| original.payee().clone()),
            payee: original.payee().clone(),
            currency: original.currency().clone(),
            charged: original.ending().map_or(Amount::ZERO, |(_, money)| money.charged()),
            purchase: original.request.purchase().map(|_| Purchase::key_of(original.id)),
        }
    }

    /// The request for it, which takes its payer, seller and tool from the call's.
    pub fn request(
        &self,
        call: &Request,
        request_id: RequestId,
        requested_by: UserId,
        is_limited: bool,
    ) -> Request {
        let order = serde_json::json!({
            "amount": self.amount, "funding_account": self.funder, "operation_id": self.original,
        });
        let price = self.amount.unwrap_or(self.charged);
        Request {
            request_id,
            arguments: Canonical::of(&order).digest(),
            terms: Terms { price, constraints: Vec::new(), ..call.terms.clone() },
            grant: None,
            max_price: None,
            must_prepay: false,
            requested_by,
            is_limited,
            ..call.clone()
        }
    }

    /// The refusals that need no word from the ledger, which alone knows what was refunded before.
    pub(super) fn check(&self) -> Result<(), RefundRefusal> {
        let refusals = [
            (self.charged.is_zero(), RefundRefusal::NothingCharged),
            (self.amount > Some(self.charged), RefundRefusal::ExceedsCharge),
        ];
        first_that_applies(refusals).map_or(Ok(()), Err)
    }

    pub(super) fn changed_field(&self, first: &Self) -> Option<&'static str> {
        first_that_applies([
            (self.original != first.original, "operation_id"),
            (self.amount != first.amount, "amount"),
            (self.funder != first.funder, "funding_account"),
        ])
    }
}
