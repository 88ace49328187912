//! What can be asked of the ledger, which rows each request needs, and what comes back.

use std::time::Duration;

use quittance_formats::{AccountId, Currency, Split, Tenant, Timestamp};
use quittance_runtime::working_set::WorkingSet;

use super::{
    Account, AccountKey, Ending, Error, Hold, HoldKey, PayoutReport, RefundOrder, RefundRefusal, Standing,
    Terms, Transfer, TransferKey, TransferOrder,
    card::{Card, Job, Postponement, Report},
};

/// Each is safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    CreateAccount {
        key: AccountKey,
        currency: Currency,
    },
    Transfer(TransferOrder),
    EndPayout {
        key: TransferKey,
        /// The account's currency.
        currency: Currency,
        report: PayoutReport,
    },
    /// Keeps accounts that are opened from now on from having entries before `at`.
    CutOff {
        tenant: Tenant,
        at: Timestamp,
    },
    /// Keeps the account from getting any more entries before `at`.
    CutOffAccount {
        key: AccountKey,
        at: Timestamp,
    },
    Hold {
        key: HoldKey,
        terms: Terms,
        lifetime: Duration,
    },
    Settle {
        key: HoldKey,
        ending: Ending,
    },
    /// Captures the whole of a hold that its payer placed for itself, for a payee who is known only now.
    Award {
        key: HoldKey,
        winner: AccountId,
    },
    Refund {
        key: HoldKey,
        order: RefundOrder,
    },
    /// Ends the hold if its time is up.
    Expire(HoldKey),
    /// Gives an account in `currency` a card, or takes its card away.
    SetCard {
        key: AccountKey,
        currency: Currency,
        card: Option<Card>,
    },
    /// A worker hands in what Stripe said, if anything, and asks for the next request.
    WorkCard {
        key: HoldKey,
        report: Option<Box<Report>>,
        lease: Duration,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The account that was opened or cut off, now or before.
    Account(Account),
    /// The transfer as it stands.
    Transfer(Box<Transfer>),
    /// The time that was asked for, unless that has not come yet.
    CutOff(Timestamp),
    /// The hold as it stands. After `Settle`, it has the ending that was asked for.
    Standing(Standing),
    /// The hold has another ending than the one that was asked for.
    Conflict(Standing),
    /// What a refund gave back, now or before, or why it never will.
    Refund(Result<Split, RefundRefusal>),
    /// It waits for Stripe, and is to be repeated.
    Pending(Postponement),
    /// The request that the worker may now send, if one was due.
    Job(Option<Box<Job>>),
    /// The command was not carried out.
    Error(Error),
}

impl Command {
    pub fn hold_key(&self) -> Option<&HoldKey> {
        match self {
            Self::Hold { key, .. }
            | Self::Settle { key, .. }
            | Self::Award { key, .. }
            | Self::Refund { key, .. }
            | Self::WorkCard { key, .. }
            | Self::Expire(key) => Some(key),
            Self::CreateAccount { .. }
            | Self::SetCard { .. }
            | Self::Transfer(_)
            | Self::EndPayout { .. }
            | Self::CutOff { .. }
            | Self::CutOffAccount { .. } => None,
        }
    }

    pub fn transfer_key(&self) -> Option<TransferKey> {
        match self {
            Self::Transfer(order) => Some(order.key()),
            Self::EndPayout { key, .. } => Some(key.clone()),
            _ => None,
        }
    }

    pub fn cutoff_key(&self) -> Option<(Tenant,)> {
        match self {
            Self::CreateAccount { key: (tenant, _), .. } | Self::CutOff { tenant, .. } => {
                Some((tenant.clone(),))
            }
            _ => None,
        }
    }

    /// The accounts that the command may touch, given the stored `holds` that its batch names.
    pub fn account_keys(&self, holds: &WorkingSet<Hold>) -> impl Iterator<Item = AccountKey> + use<> {
        let with_clearing = |tenant: &Tenant, account: &AccountId, currency| {
            [account.clone(), AccountId::clearing(currency)].map(|id| (tenant.clone(), id))
        };
        let parties = |tenant: &Tenant, terms: &Terms| {
            [&terms.payer, &terms.payee].map(|id| (tenant.clone(), id.clone()))
        };
        let stored = self.hold_key().and_then(|key| holds.get(key));
        let pair = match (self, stored) {
            (
                Self::Refund { key, order: RefundOrder { funder: other, .. } }
                | Self::Award { key, winner: other },
                stored,
            ) => {
                let payer = stored.and_then(|hold| hold.terms.as_ref()).map(|terms| &terms.payer);
                Some([other, payer.unwrap_or(other)].map(|id| (key.0.clone(), id.clone())))
            }
            (_, Some(hold)) => {
                hold.terms.as_ref().filter(|_| hold.state.is_open()).map(|terms| parties(&hold.tenant, terms))
            }
            (Self::CreateAccount { key, currency }, _) => Some(with_clearing(&key.0, &key.1, currency)),
            (Self::Transfer(order), _) => Some(with_clearing(&order.tenant, &order.account, &order.currency)),
            (Self::EndPayout { key, currency, .. }, _) => Some(with_clearing(&key.0, &key.1, currency)),
            (Self::CutOffAccount { key, .. }, _) => Some([key.clone(), key.clone()]),
            (Self::CutOff { .. }, _) => None,
            (Self::Hold { key, terms, .. }, _) => Some(parties(&key.0, terms)),
            (Self::SetCard { key, currency, .. }, _) => {
                Some([key.clone(), (key.0.clone(), AccountId::card_clearing(currency))])
            }
            // If the hold is placed earlier in the batch, that command names its accounts.
            (Self::Settle { .. } | Self::Expire(_) | Self::WorkCard { .. }, _) => None,
        };
        let terms = match self {
            Self::Hold { terms, .. } if stored.is_none() => Some(terms),
            _ => stored.and_then(|hold| hold.terms.as_ref()),
        };
        let fees = terms.and_then(Terms::fee_account).zip(self.hold_key());
        let moves_card = matches!(self, Self::WorkCard { .. } | Self::Refund { .. });
        let card = stored.filter(|_| moves_card).map_or_default(Hold::card_account_keys);
        pair.into_iter().flatten().chain(card).chain(fees.map(|(id, (tenant, _))| (tenant.clone(), id)))
    }
}
