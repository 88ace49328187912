//! Holds on cards. A command only states what is wanted, and the ledger moves once Stripe has reported.

use std::time::Duration;

use quittance_formats::{AccountId, Currency, Rail, Timestamp};

use super::Ledger;
use crate::domain::{
    Account, AccountKey, Command, Ending, Error, Hold, HoldKey, HoldState, RefundOrder, Refusal, Terms,
    card::{self, Card, Job, Movement, Payment, Postponement, Report},
};

impl Ledger {
    pub(super) fn set_card(
        &mut self,
        (tenant, id): &AccountKey,
        currency: &Currency,
        card: Option<&Card>,
        now: Timestamp,
    ) -> Result<Account, Error> {
        let mut account = self.user_account(tenant, id, currency)?.clone();
        if card.is_some() {
            card::minimum(currency).ok_or_else(|| Error::NoCardCurrency(currency.clone()))?;
            self.ensure_account((tenant.clone(), AccountId::card_clearing(currency)), currency, now);
        }
        account.card = card.cloned().map(Box::new);
        self.accounts.put(account.clone());
        Ok(account)
    }

    /// Does a command's part on a card. Unless it must wait for Stripe, the ledger's own rules then answer it.
    pub(super) fn defer_to_card(
        &mut self,
        command: &Command,
        now: Timestamp,
    ) -> Result<Option<Postponement>, Error> {
        let Some(key) = command.hold_key() else { return Ok(None) };
        match (command, self.holds.get(key)) {
            (Command::Hold { terms, lifetime, .. }, None) => {
                let Some(hold) = self.hold_on_card(key, terms, *lifetime, now) else { return Ok(None) };
                self.holds.put(hold);
            }
            (_, None | Some(Hold { card: None, .. })) => return Ok(None),
            (Command::Hold { terms, lifetime, .. }, _) => {
                self.place(key, terms, *lifetime, now)?;
                self.update_card(key, now, |payment, _| payment.lose_patience(now))?;
            }
            (Command::Settle { ending, .. }, Some(hold)) if !hold.state.has_ended() => {
                check_ending(hold, *ending)?;
                self.update_card(key, now, |payment, _| payment.settle(*ending, now))?;
            }
            (Command::Refund { order, .. }, _) => return self.refund_card(key, order, now),
            _ => return Ok(None),
        }
        let hold = self.hold(key)?;
        Ok(postponement(hold, now).filter(|_| !hold.state.has_ended()))
    }

    /// Takes in a worker's report, if it has one, and gives it the next request, if one is due.
    pub(super) fn work_card(
        &mut self,
        key: &HoldKey,
        report: Option<&Report>,
        lease: Duration,
        now: Timestamp,
    ) -> Result<Option<Box<Job>>, Error> {
        self.update_card(key, now, |payment, terms| payment.hear(report?, terms.amount, now))?;
        let mut job = None;
        self.update_card(key, now, |payment, terms| {
            job = payment.claim(key, terms, lease, now);
            None
        })?;
        Ok(job.map(Box::new))
    }

    /// The new hold, if it goes on the payer's card. A prize, whose payee is its payer, waits too long for one.
    fn hold_on_card(&self, key: &HoldKey, terms: &Terms, lifetime: Duration, now: Timestamp) -> Option<Hold> {
        let card = self.account(&key.0, &terms.payer).ok()?.card.as_deref()?;
        let is_sound = matches!(self.vet(&key.0, terms), Ok(()) | Err(Refusal::InsufficientFunds));
        if !is_sound || terms.rail != Rail::ReversibleHold || terms.payer == terms.payee {
            return None;
        }
        let never_open = |state| Hold::ended(key.clone(), Some(terms.clone()), state, now);
        Some(match Payment::begin(card.clone(), terms, lifetime, now) {
            Ok(payment) => {
                Hold { card: Some(payment.into()), ended_at: None, ..never_open(HoldState::Authorizing) }
            }
            Err(refusal) => never_open(HoldState::Refused(Refusal::Card(refusal))),
        })
    }

    /// The ledger refunds first, so that the money is there, and takes that back if Stripe will not follow.
    fn refund_card(
        &mut self,
        key: &HoldKey,
        order: &RefundOrder,
        now: Timestamp,
    ) -> Result<Option<Postponement>, Error> {
        let hold = self.hold(key)?;
        let is_new = hold.refunds.iter().all(|refund| refund.order.id != order.id);
        // What is left to refund is known only once Stripe has answered for the refund before.
        if let Some(postponement) = postponement(hold, now).filter(|_| is_new) {
            return Ok(Some(postponement));
        }
        if let (true, Ok(amount)) = (is_new, self.refund(key, order, now)?) {
            self.update_card(key, now, |payment, _| {
                payment.refund(order.id, amount, now);
                None
            })?;
        }
        let hold = self.hold(key)?;
        Ok(postponement(hold, now).filter(|_| hold.refund_under_way() == Some(order.id)))
    }

    /// Changes a payment's journal, and mirrors the movement that follows, in the same transaction.
    fn update_card(
        &mut self,
        key: &HoldKey,
        now: Timestamp,
        change: impl FnOnce(&mut Payment, &Terms) -> Option<Movement>,
    ) -> Result<(), Error> {
        let mut hold = self.hold(key)?.clone();
        let (Some(payment), Some(terms)) = (&mut hold.card, &hold.terms) else { return Ok(()) };
        match change(payment, terms) {
            None if hold == *self.hold(key)? => Ok(()),
            None => self.put_hold(None, hold),
            Some(Movement::Open { until }) => self.open_on_card(hold, until, now),
            // Someone captured it at Stripe before we heard that it was authorized.
            Some(Movement::End(state @ HoldState::Captured(_))) if !hold.state.is_open() => {
                self.open_on_card(hold, now, now)?;
                self.end(self.hold(key)?.clone(), state, now)
            }
            Some(Movement::End(state)) => self.end(hold, state, now),
            Some(Movement::UndoRefund) => {
                hold.undo_refund(now);
                self.put_hold(hold.refund_postings().last(), hold)
            }
        }
    }

    fn open_on_card(&mut self, hold: Hold, until: Timestamp, now: Timestamp) -> Result<(), Error> {
        let hold = Hold { state: HoldState::Open, created_at: now, expires_at: Some(until), ..hold };
        self.put_hold(hold.opening(), hold)
    }
}

fn postponement(hold: &Hold, now: Timestamp) -> Option<Postponement> {
    hold.card.as_ref()?.postponement(now)
}

fn check_ending(hold: &Hold, ending: Ending) -> Result<(), Error> {
    let (Ending::Capture(amount), Some(terms)) = (ending, &hold.terms) else { return Ok(()) };
    let held = if hold.state.is_open() { terms.amount } else { return Err(Error::UnknownHold(hold.id)) };
    match hold.least_capture() {
        _ if amount > held => Err(Error::CaptureTooLarge { held }),
        least if amount < least && !amount.is_zero() => Err(Error::CaptureTooSmall { least }),
        _ => Ok(()),
    }
}
