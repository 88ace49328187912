//! The rules: what each command does to the rows in hand.

mod cards;

use std::time::Duration;

use quittance_formats::{AccountId, Amount, Currency, Rail, Split, Tenant, Timestamp};
use quittance_runtime::working_set::WorkingSet;

use super::{
    Account, AccountKey, Cause, Command, Cutoff, Direction, Ending, Entry, Error, Hold, HoldKey, HoldState,
    Outcome, PayoutReport, Posting, Refund, RefundOrder, RefundRefusal, Refusal, Terms, Transfer,
    TransferKey, TransferOrder,
};

/// The rows that a batch of commands needs. One that is missing here is taken not to exist.
#[derive(Default)]
pub struct Ledger {
    pub accounts: WorkingSet<Account>,
    pub holds: WorkingSet<Hold>,
    pub transfers: WorkingSet<Transfer>,
    pub cutoffs: WorkingSet<Cutoff>,
    /// The entries that were written, in order. No rule reads an older one.
    pub entries: Vec<Entry>,
}

impl Ledger {
    pub fn apply(&mut self, command: &Command, now: Timestamp) -> Outcome {
        self.try_apply(command, now).unwrap_or_else(Outcome::Error)
    }

    fn try_apply(&mut self, command: &Command, now: Timestamp) -> Result<Outcome, Error> {
        // Whoever comes late finds the hold expired, whether or not the sweep got there first.
        if let Some(key) = command.hold_key() {
            self.expire_if_due(key, now)?;
        }
        if let Some(postponement) = self.defer_to_card(command, now)? {
            return Ok(Outcome::Pending(postponement));
        }
        match command {
            Command::CreateAccount { key, currency } => {
                self.create_account(key, currency, now).map(Outcome::Account)
            }
            Command::Transfer(order) => Ok(Outcome::Transfer(self.transfer(order, now)?.into())),
            Command::EndPayout { key, report, .. } => {
                Ok(Outcome::Transfer(self.end_payout(key, report, now)?.into()))
            }
            Command::CutOff { tenant, at } => Ok(Outcome::CutOff(self.cut_off(tenant, *at, now))),
            Command::CutOffAccount { key, at } => self.cut_off_account(key, *at).map(Outcome::Account),
            Command::Hold { key, terms, lifetime } => {
                self.place(key, terms, *lifetime, now)?;
                Ok(Outcome::Standing(self.hold(key)?.standing(now)))
            }
            Command::Settle { key, ending } => {
                self.settle(key, *ending, now)?;
                let standing = self.hold(key)?.standing(now);
                let is_as_asked = standing.state == HoldState::from(*ending);
                Ok(if is_as_asked { Outcome::Standing(standing) } else { Outcome::Conflict(standing) })
            }
            Command::Award { key, winner } => {
                self.award(key, winner, now)?;
                let hold = self.hold(key)?;
                let is_as_asked = hold
                    .terms
                    .as_ref()
                    .is_some_and(|it| it.payee == *winner && hold.state == HoldState::Captured(it.amount));
                let standing = hold.standing(now);
                Ok(if is_as_asked { Outcome::Standing(standing) } else { Outcome::Conflict(standing) })
            }
            Command::Refund { key, order } => {
                let (result, hold) = (self.refund(key, order, now)?, self.hold(key)?);
                Ok(Outcome::Refund(result.map(|amount| hold.split_refund(order.id, amount))))
            }
            Command::Expire(key) => Ok(Outcome::Standing(self.hold(key)?.standing(now))),
            Command::SetCard { key, currency, card } => {
                self.set_card(key, currency, card.as_ref(), now).map(Outcome::Account)
            }
            Command::WorkCard { key, report, lease } => {
                self.work_card(key, report.as_deref(), *lease, now).map(Outcome::Job)
            }
        }
    }

    fn create_account(
        &mut self,
        key: &AccountKey,
        currency: &Currency,
        now: Timestamp,
    ) -> Result<Account, Error> {
        let (tenant, id) = key;
        if id.is_clearing() {
            return Err(Error::ClearingAccount(id.clone()));
        }
        if id.is_for_fees() {
            return Err(Error::FeeAccount(id.clone()));
        }
        if self.accounts.get(key).is_none() {
            let cutoff = self.cutoff(tenant);
            for key in [key.clone(), (tenant.clone(), AccountId::clearing(currency))] {
                self.ensure_account(key.clone(), currency, now);
                self.cut_off_account(&key, cutoff)?;
            }
        }
        self.user_account(tenant, id, currency).cloned()
    }

    fn ensure_account(&mut self, key: AccountKey, currency: &Currency, now: Timestamp) {
        if self.accounts.get(&key).is_none() {
            self.accounts.put(Account::open(key, currency.clone(), now));
        }
    }

    fn transfer(&mut self, order: &TransferOrder, now: Timestamp) -> Result<Transfer, Error> {
        if let Some(first) = self.transfers.get(&order.key()) {
            let changed = first.order.difference(order);
            return changed.map_or_else(|| Ok(first.clone()), |field| Err(Error::ChangedTransfer { field }));
        }
        if order.amount.is_zero() {
            return Err(Error::ZeroAmount);
        }
        self.user_account(&order.tenant, &order.account, &order.currency)?;
        let own_leg = self.entries.len();
        self.post(&order.tenant, &order.posting(now))?;
        let transfer = Transfer { order: order.clone(), entry: self.entries[own_leg].clone(), ending: None };
        self.transfers.put(transfer.clone());
        Ok(transfer)
    }

    fn end_payout(
        &mut self,
        key: &TransferKey,
        report: &PayoutReport,
        now: Timestamp,
    ) -> Result<Transfer, Error> {
        let unknown = || Error::UnknownTransfer { account: key.1.clone(), request_id: key.2.clone() };
        let mut payout = self.transfers.get(key).ok_or_else(unknown)?.clone();
        match payout.result() {
            _ if payout.order.direction != Direction::Payout => return Err(Error::NotAPayout),
            Some(first) if first == report.result => return Ok(payout),
            Some(first) => return Err(Error::PayoutEnded(first)),
            None => payout.ending = Some((report.clone(), now)),
        }
        if let Some(posting) = payout.ending_posting() {
            let own_leg = self.entries.len();
            self.post(&key.0, &posting)?;
            // The entry may be dated later, after a period that has closed.
            payout.ending = Some((report.clone(), self.entries[own_leg].cause.at));
        }
        self.transfers.put(payout.clone());
        Ok(payout)
    }

    fn place(
        &mut self,
        key: &HoldKey,
        terms: &Terms,
        lifetime: Duration,
        now: Timestamp,
    ) -> Result<(), Error> {
        if let Some(first) = self.holds.get(key) {
            let changed = first.terms.as_ref().and_then(|first| first.difference(terms));
            return changed.map_or(Ok(()), |field| Err(Error::ChangedHold { field }));
        }
        if terms.amount.is_zero() {
            return Err(Error::ZeroAmount);
        }
        let ended = |state| Hold::ended(key.clone(), Some(terms.clone()), state, now);
        let hold = match (self.vet(&key.0, terms), terms.rail) {
            // A refusal is stored, so that a stale repeat cannot succeed once the money has come.
            (Err(refusal), _) => ended(HoldState::Refused(refusal)),
            (Ok(()), Rail::PrepaidFinal) => ended(HoldState::Captured(terms.amount)),
            (Ok(()), Rail::ReversibleHold) => Hold::open(key.clone(), terms.clone(), lifetime, now),
        };
        self.put_hold(hold.opening(), hold)
    }

    fn vet(&self, tenant: &Tenant, terms: &Terms) -> Result<(), Refusal> {
        let party = |id, unknown| {
            self.user_account(tenant, id, &terms.currency).map_err(|error| match error {
                Error::OtherCurrency { .. } => Refusal::CurrencyMismatch,
                _ => unknown,
            })
        };
        let payer = party(&terms.payer, Refusal::UnknownPayer)?;
        party(&terms.payee, Refusal::UnknownPayee)?;
        if payer.balances.available < terms.amount.units() { Err(Refusal::InsufficientFunds) } else { Ok(()) }
    }

    fn settle(&mut self, key: &HoldKey, ending: Ending, now: Timestamp) -> Result<(), Error> {
        match (self.holds.get(key), ending) {
            (None, Ending::Capture(_)) => Err(Error::UnknownHold(key.1)),
            // The Hold may still be on its way. This tombstone will turn it away.
            (None, Ending::Release) => {
                self.put_hold(None, Hold::ended(key.clone(), None, HoldState::Released, now))
            }
            (Some(hold), _) if !hold.state.is_open() => Ok(()),
            (Some(Hold { terms: Some(terms), .. }), Ending::Capture(amount)) if amount > terms.amount => {
                Err(Error::CaptureTooLarge { held: terms.amount })
            }
            (Some(hold), _) => self.end(hold.clone(), ending.into(), now),
        }
    }

    fn award(&mut self, key: &HoldKey, winner: &AccountId, now: Timestamp) -> Result<(), Error> {
        let hold = self.hold(key)?;
        let Some(terms) = hold.terms.as_ref().filter(|_| hold.state.is_open()) else { return Ok(()) };
        if terms.payee != terms.payer {
            return Err(Error::NotAPrize);
        }
        self.user_account(&key.0, winner, &terms.currency).map_err(|_| Error::Unpayable(winner.clone()))?;
        let (won, paid) =
            (Terms { payee: winner.clone(), ..terms.clone() }, HoldState::Captured(terms.amount));
        self.end(Hold { terms: Some(won), ..hold.clone() }, paid, now)
    }

    fn refund(
        &mut self,
        key: &HoldKey,
        order: &RefundOrder,
        now: Timestamp,
    ) -> Result<Result<Amount, RefundRefusal>, Error> {
        let hold = self.hold(key)?;
        if let Some(first) = hold.refunds.iter().find(|refund| refund.order.id == order.id) {
            return if first.order == *order { Ok(first.result) } else { Err(Error::ChangedRefund) };
        }
        let (amount, terms) = match (hold.size_refund(order), &hold.terms) {
            _ if hold.state.is_open() => return Err(Error::RefundOfOpenHold),
            (Ok(Amount::ZERO), _) | (Ok(_), None) => return Err(Error::ZeroAmount),
            (Ok(amount), Some(terms)) => (amount, terms),
            (Err(refusal), _) => return Ok(Err(refusal)),
        };
        // These refusals are stored, so that a stale repeat cannot succeed once the money has come.
        let result = match self.user_account(&key.0, &order.funder, &terms.currency) {
            Err(_) => Err(RefundRefusal::UnknownFunder),
            Ok(funder) => self.cover(funder, hold.split_refund(order.id, amount)).map(|()| amount),
        };
        let mut hold = hold.clone();
        hold.refunds.push(Refund { order: order.clone(), result, at: now });
        let posting = hold.refund_postings().last().filter(|_| result.is_ok());
        self.put_hold(posting, hold).map(|()| result)
    }

    /// Whether the funder and the platform each have their part of a refund.
    fn cover(&self, funder: &Account, refund: Split) -> Result<(), RefundRefusal> {
        let fees = AccountId::fees(&funder.currency);
        let returned = if funder.id == fees { Amount::ZERO } else { refund.fee };
        if funder.balances.available < refund.amount.saturating_sub(returned).units() {
            Err(RefundRefusal::InsufficientFunds)
        } else if self.account(&funder.tenant, &fees).map_or(0, |it| it.balances.available) < returned.units()
        {
            Err(RefundRefusal::FeeUncovered)
        } else {
            Ok(())
        }
    }

    fn expire_if_due(&mut self, key: &HoldKey, now: Timestamp) -> Result<(), Error> {
        let due = self.holds.get(key).filter(|hold| hold.due_at().is_some_and(|due_at| due_at <= now));
        due.cloned().map_or(Ok(()), |hold| self.end(hold, HoldState::Expired, now))
    }

    fn end(&mut self, open: Hold, state: HoldState, now: Timestamp) -> Result<(), Error> {
        let hold = Hold { state, ended_at: Some(now), ..open };
        self.put_hold(hold.ending(), hold)
    }

    /// Stores a hold's new state together with the posting that it stands for, or neither.
    fn put_hold(&mut self, posting: Option<Posting>, hold: Hold) -> Result<(), Error> {
        if let Some(posting) = posting {
            if let Some(terms) = &hold.terms
                && let Some(fees) = terms.fee_account()
            {
                self.ensure_account((hold.tenant.clone(), fees), &terms.currency, posting.cause.at);
            }
            self.post(&hold.tenant, &posting)?;
        }
        self.holds.put(hold);
        Ok(())
    }

    /// Writes every leg, or none.
    fn post(&mut self, tenant: &Tenant, posting: &Posting) -> Result<(), Error> {
        // One date for all legs, which keeps every statement in order and out of books that were read.
        let mut at = posting.cause.at;
        for (index, leg) in posting.legs.iter().enumerate() {
            // A payer may be its own payee, so one account can have several legs.
            let earlier = posting.legs[..index].iter().filter(|earlier| earlier.account == leg.account);
            let change = earlier.fold(leg.change, |sum, earlier| sum + earlier.change);
            let account = self.account(tenant, &leg.account)?;
            account.check(change)?;
            at = at.max(account.earliest_date());
        }
        for (id, leg) in posting.numbered_legs() {
            let cause = Cause { at, ..posting.cause_of(leg) };
            let account = self.accounts.get_mut(&(tenant.clone(), leg.account.clone()));
            self.entries.extend(account.map(|account| account.record(id, leg.change, cause)));
        }
        Ok(())
    }

    fn hold(&self, key: &HoldKey) -> Result<&Hold, Error> {
        self.holds.get(key).ok_or(Error::UnknownHold(key.1))
    }

    fn account(&self, tenant: &Tenant, id: &AccountId) -> Result<&Account, Error> {
        self.accounts.get(&(tenant.clone(), id.clone())).ok_or_else(|| Error::UnknownAccount(id.clone()))
    }

    /// An account that users may move `currency` into and out of.
    fn user_account(&self, tenant: &Tenant, id: &AccountId, currency: &Currency) -> Result<&Account, Error> {
        if id.is_clearing() {
            return Err(Error::ClearingAccount(id.clone()));
        }
        match self.account(tenant, id)? {
            account if account.currency == *currency => Ok(account),
            account => Err(Error::OtherCurrency { account: id.clone(), currency: account.currency.clone() }),
        }
    }
}
