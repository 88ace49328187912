//! Short ways to write commands. Everything is in USD unless it says otherwise.

use std::time::Duration;

use quittance_formats::{Amount, FeeRate, OperationId, Rail, Tenant, UserId};
use quittance_payments::domain::{
    AccountKey, Command, Direction, Ending, HoldKey, PayoutReport, PayoutResult, RefundOrder, Requested,
    SourceId, Terms, TransferOrder,
};

pub const LIFETIME: Duration = Duration::from_secs(10);

pub fn tenant() -> Tenant {
    "market".parse().unwrap()
}

pub fn amount(units: i64) -> Amount {
    units.try_into().unwrap()
}

pub fn account_key(name: &str) -> AccountKey {
    (tenant(), name.parse().unwrap())
}

pub fn hold_key(number: u8) -> HoldKey {
    (tenant(), OperationId::from_bytes([number; 16]))
}

pub fn create(name: &str, currency: &str) -> Command {
    Command::CreateAccount { key: account_key(name), currency: currency.parse().unwrap() }
}

pub fn transfer(direction: Direction, request_id: &str, account: &str, units: i64) -> Command {
    Command::Transfer(TransferOrder {
        id: SourceId::named(format!("{account}/{request_id}")),
        tenant: tenant(),
        account: account.parse().unwrap(),
        currency: "USD".parse().unwrap(),
        direction,
        amount: amount(units),
        requested: Requested {
            request_id: request_id.parse().unwrap(),
            by: UserId::of_principal("backend"),
            reference: None,
        },
    })
}

pub fn deposit(request_id: &str, account: &str, units: i64) -> Command {
    transfer(Direction::Deposit, request_id, account, units)
}

pub fn withdraw(request_id: &str, account: &str, units: i64) -> Command {
    transfer(Direction::Withdrawal, request_id, account, units)
}

pub fn pay_out(request_id: &str, account: &str, units: i64) -> Command {
    transfer(Direction::Payout, request_id, account, units)
}

pub fn end_payout(request_id: &str, account: &str, result: PayoutResult) -> Command {
    Command::EndPayout {
        key: (tenant(), account.parse().unwrap(), request_id.parse().unwrap()),
        currency: "USD".parse().unwrap(),
        report: PayoutReport { result, by: UserId::of_principal("bank"), reason: None },
    }
}

pub fn hold_on(rail: Rail, number: u8, payer: &str, payee: &str, units: i64) -> Command {
    let (payer, payee) = (payer.parse().unwrap(), payee.parse().unwrap());
    let (currency, fee) = ("USD".parse().unwrap(), FeeRate::default());
    let terms = Terms { payer, payee, amount: amount(units), currency, rail, fee };
    Command::Hold { key: hold_key(number), terms, lifetime: LIFETIME }
}

pub fn hold(number: u8, payer: &str, payee: &str, units: i64) -> Command {
    hold_on(Rail::ReversibleHold, number, payer, payee, units)
}

pub fn prepay(number: u8, payer: &str, payee: &str, units: i64) -> Command {
    hold_on(Rail::PrepaidFinal, number, payer, payee, units)
}

pub fn with_fee(mut hold: Command, basis_points: i32, fixed: i64) -> Command {
    if let Command::Hold { terms, .. } = &mut hold {
        terms.fee = FeeRate { basis_points: basis_points.try_into().unwrap(), fixed: amount(fixed) };
    }
    hold
}

pub fn capture(number: u8, units: i64) -> Command {
    Command::Settle { key: hold_key(number), ending: Ending::Capture(amount(units)) }
}

pub fn release(number: u8) -> Command {
    Command::Settle { key: hold_key(number), ending: Ending::Release }
}

pub fn expire(number: u8) -> Command {
    Command::Expire(hold_key(number))
}

/// The refund numbered `id` of the hold `number`. With no `units`, it asks for all that is left.
pub fn refund(number: u8, id: u8, funder: &str, units: Option<i64>) -> Command {
    let id = OperationId::named([number, id]);
    let order = RefundOrder { id, amount: units.map(amount), funder: funder.parse().unwrap() };
    Command::Refund { key: hold_key(number), order }
}
