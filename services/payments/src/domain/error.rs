//! Why the ledger did not carry out a command.

use quittance_formats::{AccountId, Amount, Currency, OperationId, RequestId};

use super::PayoutResult;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("there is no account `{0}`")]
    UnknownAccount(AccountId),
    #[error("there is no hold `{0}`")]
    UnknownHold(OperationId),
    #[error("`{0}` is reserved: names that start with `clearing:` are the ledger's own")]
    ClearingAccount(AccountId),
    #[error("`{0}` is reserved: the ledger opens `fees:CURRENCY` by itself, for the first call with a fee")]
    FeeAccount(AccountId),
    #[error("the account `{account}` already exists, in {currency}")]
    OtherCurrency { account: AccountId, currency: Currency },
    #[error("`amount` must be more than zero")]
    ZeroAmount,
    #[error("the account `{account}` has only {available} available")]
    InsufficientFunds { account: AccountId, available: i64 },
    #[error("the accounts in {0} may hold at most {max} together", max = Amount::MAX)]
    CurrencyFull(Currency),
    #[error("this `request_id` was already used on this account, with another `{field}`")]
    ChangedTransfer { field: &'static str },
    #[error("the account `{account}` has no transfer with the `request_id` `{request_id}`")]
    UnknownTransfer { account: AccountId, request_id: RequestId },
    #[error("this `request_id` belongs to a deposit or a withdrawal, and only a payout can be ended")]
    NotAPayout,
    #[error("the payout has already ended as {0}; to correct that, record a deposit or a withdrawal")]
    PayoutEnded(PayoutResult),
    #[error("the movements of `{0}` add up to more than 64 bits hold; ask for a shorter period")]
    PeriodTooLarge(AccountId),
    #[error("the hold already exists, with another `{field}`")]
    ChangedHold { field: &'static str },
    #[error("the refund already exists, with another amount or funding account")]
    ChangedRefund,
    #[error("the hold is still open, so there is nothing to refund yet")]
    RefundOfOpenHold,
    #[error("the hold already has a payee other than its payer, so it cannot be awarded")]
    NotAPrize,
    #[error("`{0}` has no account in the prize's currency")]
    Unpayable(AccountId),
    #[error("the capture is more than the {held} held")]
    CaptureTooLarge { held: Amount },
    #[error("the capture is less than the {least} that a card can be charged")]
    CaptureTooSmall { least: Amount },
    #[error("a card cannot pay in {0}, only in {all}", all = super::card::currencies().join(", "))]
    NoCardCurrency(Currency),
    #[error("the account `{0}` holds less than its open holds; run `quittance audit`")]
    HeldTooLittle(AccountId),
}
