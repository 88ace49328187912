//! The ledger's values and errors, as the API shows them.

use quittance_formats::{OperationId, Split};
use quittance_proto::{
    common::v1::Rail,
    convert::{duration, read_timestamp, timestamp},
    payments::v1 as pb,
};
use quittance_runtime::{now, problem::Problem};
use tonic::Code;

use crate::{
    audit::Part,
    domain::{
        Account, Entry, EntryKind, Error, Hold, HoldState, Outcome, Period, Refund, RefundRefusal, Refusal,
        Standing,
    },
};

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let problem = |code, reason| Self::new(code, reason, &error);
        match &error {
            Error::UnknownAccount(id) => problem(Code::NotFound, "ACCOUNT_NOT_FOUND").with("account_id", id),
            Error::UnknownHold(id) => problem(Code::NotFound, "HOLD_NOT_FOUND").with("hold_id", id),
            Error::ClearingAccount(id) | Error::FeeAccount(id) => {
                problem(Code::InvalidArgument, "RESERVED_ACCOUNT").with("account_id", id)
            }
            Error::OtherCurrency { account, currency } => problem(Code::AlreadyExists, "ACCOUNT_EXISTS")
                .with("account_id", account)
                .with("currency", currency),
            Error::ZeroAmount => problem(Code::InvalidArgument, "INVALID_FIELD").with("field", "amount"),
            Error::InsufficientFunds { account, available } => {
                problem(Code::FailedPrecondition, "INSUFFICIENT_FUNDS")
                    .with("account_id", account)
                    .with("available", available)
            }
            Error::CurrencyFull(currency) => {
                problem(Code::FailedPrecondition, "CURRENCY_FULL").with("currency", currency)
            }
            Error::ChangedTransfer { field } => {
                problem(Code::AlreadyExists, "REQUEST_ID_REUSED").with("field", field)
            }
            Error::UnknownTransfer { account, request_id } => problem(Code::NotFound, "TRANSFER_NOT_FOUND")
                .with("account_id", account)
                .with("request_id", request_id),
            Error::NotAPayout => problem(Code::FailedPrecondition, "NOT_A_PAYOUT"),
            Error::PayoutEnded(result) => {
                problem(Code::FailedPrecondition, "PAYOUT_ENDED").with("state", result)
            }
            Error::PeriodTooLarge(id) => problem(Code::OutOfRange, "PERIOD_TOO_LARGE").with("account_id", id),
            Error::ChangedHold { field } => problem(Code::AlreadyExists, "HOLD_CHANGED").with("field", field),
            Error::NotAPrize => problem(Code::FailedPrecondition, "NOT_A_PRIZE"),
            Error::Unpayable(id) => problem(Code::FailedPrecondition, "UNPAYABLE").with("account_id", id),
            Error::ChangedRefund => problem(Code::AlreadyExists, "REFUND_CHANGED"),
            Error::RefundOfOpenHold => problem(Code::FailedPrecondition, "HOLD_OPEN"),
            Error::CaptureTooLarge { held } => {
                problem(Code::InvalidArgument, "CAPTURE_TOO_LARGE").with("held", held)
            }
            Error::CaptureTooSmall { least } => {
                problem(Code::InvalidArgument, "CAPTURE_TOO_SMALL").with("least", least)
            }
            Error::NoCardCurrency(currency) => {
                problem(Code::FailedPrecondition, "CURRENCY_NOT_FOR_CARDS").with("currency", currency)
            }
            Error::HeldTooLittle(id) => problem(Code::Internal, "BAD_RECORD").with("account_id", id),
        }
    }
}

/// Explains an outcome that is not the one that its command has when it succeeds.
pub(super) fn problem(outcome: Outcome) -> Problem {
    match outcome {
        Outcome::Error(error) => error.into(),
        _ => {
            Problem::new(Code::Internal, "UNEXPECTED_OUTCOME", "the ledger answered another kind of command")
        }
    }
}

pub(super) fn period(
    start: Option<prost_types::Timestamp>,
    end: Option<prost_types::Timestamp>,
) -> Result<Period, Problem> {
    let from = start.map_or(Period::ALWAYS.from, read_timestamp);
    let to = end.map_or(Period::ALWAYS.to, read_timestamp);
    if start.is_some() && to <= from {
        return Err(Problem::invalid("to_time", "must be later than `from_time`"));
    }
    Ok(Period { from, to })
}

impl From<Account> for pb::Account {
    fn from(account: Account) -> Self {
        Self {
            account_id: account.id.to_string(),
            currency: account.currency.to_string(),
            available: account.balances.available,
            held: account.balances.held,
            create_time: Some(timestamp(account.created_at)),
            card: account.card.as_deref().map(Into::into),
        }
    }
}

impl From<Entry> for pb::Entry {
    fn from(entry: Entry) -> Self {
        let hold: OperationId = entry.id.source.derive();
        let requested = entry.cause.requested.as_ref();
        Self {
            account_id: entry.account.to_string(),
            sequence: entry.sequence,
            kind: pb::EntryKind::from(entry.cause.kind).into(),
            operation_id: if requested.is_none() { hold.to_string() } else { String::new() },
            available_change: entry.change.available,
            held_change: entry.change.held,
            available: entry.balances.available,
            held: entry.balances.held,
            create_time: Some(timestamp(entry.cause.at)),
            requested_by: requested.map_or_default(|it| it.by.to_string()),
            request_id: requested.map_or_default(|it| it.request_id.to_string()),
            reference: requested.and_then(|it| it.reference.as_ref()).map_or_default(String::from),
        }
    }
}

/// Converts both ways between the two enums, whose variants share their names.
macro_rules! entry_kinds {
    ($($kind:ident),+) => {
        impl From<EntryKind> for pb::EntryKind {
            fn from(kind: EntryKind) -> Self {
                match kind {
                    $(EntryKind::$kind => Self::$kind),+
                }
            }
        }

        pub(super) fn entry_kind(kind: pb::EntryKind) -> Option<EntryKind> {
            match kind {
                pb::EntryKind::Unspecified => None,
                $(pb::EntryKind::$kind => Some(EntryKind::$kind)),+
            }
        }
    };
}

entry_kinds!(
    Deposit,
    Withdrawal,
    Hold,
    Capture,
    Release,
    Expiry,
    Prepayment,
    Refund,
    Fee,
    PayoutHold,
    Payout,
    PayoutRelease,
    Card
);

impl From<Hold> for pb::Hold {
    fn from(hold: Hold) -> Self {
        let refund = |(refund, split): (&Refund, Split)| pb::Refund {
            refund_id: refund.order.id.to_string(),
            funding_account: refund.order.funder.to_string(),
            amount: split.amount.units(),
            fee_returned: split.fee.units(),
            create_time: Some(timestamp(refund.at)),
        };
        let is_final = |(refund, _): &(&Refund, _)| hold.refund_under_way() != Some(refund.order.id);
        let tombstone = Self {
            hold_id: hold.id.to_string(),
            standing: Some(hold.standing(now()).into()),
            create_time: Some(timestamp(hold.created_at)),
            expire_time: hold.expires_at.map(timestamp),
            end_time: hold.ended_at.map(timestamp),
            refunds: hold.applied_refunds().filter(is_final).map(refund).collect(),
            card_payment: hold.card.as_deref().map(Into::into),
            fee: hold.charge().fee.units(),
            ..Self::default()
        };
        let Some(terms) = hold.terms else { return tombstone };
        Self {
            payer: terms.payer.to_string(),
            payee: terms.payee.to_string(),
            amount: terms.amount.units(),
            currency: terms.currency.to_string(),
            rail: Rail::from(terms.rail).into(),
            ..tombstone
        }
    }
}

impl From<Standing> for pb::Standing {
    fn from(Standing { state, remaining, least_capture }: Standing) -> Self {
        let bare = Self { state: pb::HoldState::from(state).into(), ..Self::default() };
        match state {
            HoldState::Open => {
                Self { remaining: Some(duration(remaining)), least_capture: least_capture.units(), ..bare }
            }
            HoldState::Captured(amount) => Self { captured: amount.units(), ..bare },
            HoldState::Refused(refusal) => Self { refusal: pb::HoldRefusal::from(refusal).into(), ..bare },
            HoldState::Authorizing | HoldState::Released | HoldState::Expired => bare,
        }
    }
}

impl From<HoldState> for pb::HoldState {
    fn from(state: HoldState) -> Self {
        match state {
            HoldState::Authorizing => Self::Authorizing,
            HoldState::Open => Self::Open,
            HoldState::Captured(_) => Self::Captured,
            HoldState::Released => Self::Released,
            HoldState::Expired => Self::Expired,
            HoldState::Refused(_) => Self::Refused,
        }
    }
}

impl From<Refusal> for pb::HoldRefusal {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::InsufficientFunds => Self::InsufficientFunds,
            Refusal::UnknownPayer => Self::UnknownPayer,
            Refusal::UnknownPayee => Self::UnknownPayee,
            Refusal::CurrencyMismatch => Self::CurrencyMismatch,
            Refusal::Card(refusal) => refusal.into(),
        }
    }
}

impl From<RefundRefusal> for pb::RefundRefusal {
    fn from(refusal: RefundRefusal) -> Self {
        match refusal {
            RefundRefusal::ExceedsCapture => Self::ExceedsCapture,
            RefundRefusal::InsufficientFunds => Self::InsufficientFunds,
            RefundRefusal::UnknownFunder => Self::UnknownFunder,
            RefundRefusal::TooMany => Self::TooMany,
            RefundRefusal::Undone { .. } => Self::RefusedByStripe,
            RefundRefusal::FeeUncovered => Self::FeeUncovered,
        }
    }
}

impl From<Part> for pb::AuditLedgerResponse {
    fn from(part: Part) -> Self {
        let count = |rows: usize| rows.try_into().unwrap_or(i64::MAX);
        let faults = part.faults.into_iter().map(|(subject, fault)| pb::LedgerFault {
            subject,
            reason: <&str>::from(&fault).into(),
            message: fault.to_string(),
        });
        Self {
            accounts: count(part.accounts),
            holds: count(part.holds),
            entries: count(part.entries),
            faults: faults.collect(),
        }
    }
}
