//! What reveals, recoveries and refunds do to purchases.

use quittance_formats::{State, json::Canonical, receipt::Seal};

use super::Books;
use crate::domain::{FindingRefusal, Kind, Operation, Purchase, Request, Seller};

impl Books {
    /// Holds a call's purchase or recovery marker, if it has one, against our own records.
    pub(super) fn check_marker(
        &self,
        request: &Request,
        arguments: &Canonical,
        seller: &Seller,
    ) -> Result<(), FindingRefusal> {
        let listing = |id| self.listings.get(&request.key_for(id)).ok_or(FindingRefusal::UnknownListing);
        if let Some(marker) = request.purchase() {
            listing(marker.listing_id)?.check_reveal(request, arguments, marker, seller)?;
        }
        if let Some(marker) = request.recovery() {
            let purchase = self.purchases.get(&request.key_for(marker.purchase_key));
            purchase.ok_or(FindingRefusal::NotPurchased)?.check_recovery(request, marker)?;
            listing(marker.listing_id)?.check_call(request, arguments, marker.finding_id)?;
        }
        Ok(())
    }

    pub(super) fn note_recovery(&mut self, request: &Request) {
        let key = request.recovery().map(|marker| request.key_for(marker.purchase_key));
        if let Some(purchase) = key.and_then(|key| self.purchases.get_mut(&key)) {
            purchase.recoveries += 1;
        }
    }

    /// A refund counts from its admission, so that no recovery slips in while the money is on its way.
    pub(super) fn note_refund(&mut self, refund: &Operation) {
        if let Some(purchase) = refund.purchase_key().and_then(|key| self.purchases.get_mut(&key)) {
            purchase.refunds = purchase.refunds.saturating_add(1);
        }
    }

    /// A paid reveal makes a purchase. A recovery or a refund that came to nothing stops counting.
    pub(super) fn note_ending(&mut self, operation: &Operation, receipt: &Canonical) {
        if let Some(marker) = operation.request.purchase()
            && operation.is_allowed()
            && let Ok(seal) = Seal::of(receipt)
        {
            return self.purchases.put(Purchase::made_by(operation, marker, seal.id));
        }
        let Some(purchase) = operation.purchase_key().and_then(|key| self.purchases.get_mut(&key)) else {
            return;
        };
        match (&operation.kind, operation.state()) {
            (Kind::Call(_), State::CompensatedBeforeDispatch)
                if operation.has_passed(State::BudgetAuthorized) =>
            {
                purchase.recoveries = purchase.recoveries.saturating_sub(1);
            }
            (Kind::Refund(_), State::EconomicMutationNotApplied)
                if operation.has_passed(State::MutationSubmitted) =>
            {
                purchase.refunds = purchase.refunds.saturating_sub(1);
            }
            _ => {}
        }
    }
}
