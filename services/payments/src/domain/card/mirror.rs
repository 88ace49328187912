//! A card's side of a hold's postings.
//!
//! Money comes from the card just before the payer spends it, and goes back just after the payer gets it. So
//! the other legs are those of any hold, and the payer's `available` ends each posting as it began.

use quittance_formats::{AccountId, Amount, OperationId, Timestamp};

use super::minimum;
use crate::domain::{AccountKey, EntryKind, Hold, Leg};

impl Hold {
    /// Whether it is on a card that has never held anything for it, and so has no postings.
    pub(in crate::domain) fn lacks_authorization(&self) -> bool {
        self.card.is_some() && self.expires_at.is_none()
    }

    /// The least capture other than zero.
    pub(in crate::domain) fn least_capture(&self) -> Amount {
        self.card.as_ref().and_then(|_| minimum(&self.terms.as_ref()?.currency)).unwrap_or_default()
    }

    /// The refund that the ledger has made and Stripe has not.
    pub fn refund_under_way(&self) -> Option<OperationId> {
        self.card.as_ref()?.refund_under_way()
    }

    pub fn card_due_at(&self) -> Option<Timestamp> {
        self.card.as_ref()?.due_at
    }

    /// `legs`, in which the payer spends `amount`, after those that draw it from the card.
    pub(in crate::domain) fn drawn_from_card(&self, amount: Amount, mut legs: Vec<Leg>) -> Vec<Leg> {
        if let Some((payer, clearing)) = self.card_sides() {
            legs.splice(..0, Leg::pair(EntryKind::Card, &clearing, payer, amount));
        }
        legs
    }

    /// `legs`, in which the payer gets `amount`, before those that return it to the card.
    pub(in crate::domain) fn returned_to_card(&self, amount: Amount, mut legs: Vec<Leg>) -> Vec<Leg> {
        if let Some((payer, clearing)) = self.card_sides() {
            legs.extend(Leg::pair(EntryKind::Card, payer, &clearing, amount));
        }
        legs
    }

    /// The accounts that a report from Stripe may touch, other than the one for fees.
    pub(in crate::domain) fn card_account_keys(&self) -> Vec<AccountKey> {
        let (Some((payer, clearing)), Some(terms)) = (self.card_sides(), &self.terms) else {
            return Vec::new();
        };
        let funder = self.refunds.last().map(|refund| &refund.order.funder);
        let accounts = [payer, &clearing, &terms.payee].into_iter().chain(funder);
        accounts.map(|id| (self.tenant.clone(), id.clone())).collect()
    }

    fn card_sides(&self) -> Option<(&AccountId, AccountId)> {
        let terms = self.card.as_ref().and(self.terms.as_ref())?;
        Some((&terms.payer, AccountId::card_clearing(&terms.currency)))
    }
}
