//! Admission's database, in memory. Like the real store, it loads only what [`Needs`] names.

use std::{collections::BTreeMap, sync::Arc};

use quittance_admission::domain::{
    Answer, Books, Budget, Command, Needs, PayloadKind, Purchase, RequestKey, Row, Seller, SellerKey,
    SignedListing,
};
use quittance_formats::{OperationId, Timestamp, json::Canonical};

use crate::ledger_rows::{Table, load, save};

#[derive(Default)]
pub struct Rows {
    pub operations: BTreeMap<OperationId, Row>,
    pub sellers: BTreeMap<SellerKey, Arc<Seller>>,
    pub budgets: Table<Budget>,
    pub listings: Table<SignedListing>,
    pub purchases: Table<Purchase>,
    pub payloads: BTreeMap<(OperationId, PayloadKind), Canonical>,
    pub receipts: BTreeMap<OperationId, Canonical>,
    pub by_request: BTreeMap<RequestKey, OperationId>,
}

impl Rows {
    pub fn commit(&mut self, command: &Command, now: Timestamp) -> Answer {
        let mut books = self.load(Needs::of(std::slice::from_ref(command)));
        let answer = books.apply(command, now);
        self.save(books);
        answer
    }

    pub fn has_open_work(&self) -> bool {
        self.receipts.len() < self.operations.len()
    }

    fn load(
        &self,
        Needs { operations, budgets, requests, sellers, listings, purchases, .. }: Needs,
    ) -> Books {
        let stored = |id| self.operations.get(&id).map(|row| &row.operation);
        let version = |(_, id)| Some((id, stored(id)?.version));
        let first = |key| Some((key, stored(*self.by_request.get(key)?)?));
        Books {
            versions: operations.into_iter().filter_map(version).collect(),
            by_request: requests
                .iter()
                .filter_map(first)
                .map(|(key, it)| (key.clone(), it.clone()))
                .collect(),
            sellers: sellers.into_iter().map(|key| (key.clone(), self.sellers[&key].clone())).collect(),
            budgets: load(&self.budgets, budgets.into_iter()),
            listings: load(&self.listings, listings.into_iter()),
            purchases: load(&self.purchases, purchases.into_iter()),
            ..Books::default()
        }
    }

    fn save(&mut self, Books { budgets, purchases, changes, .. }: Books) {
        save(&mut self.budgets, &budgets);
        save(&mut self.purchases, &purchases);
        for (id, row) in changes.operations {
            self.by_request.insert(row.operation.request.key(), id);
            self.operations.insert(id, row);
        }
        // The schema would refuse a second one. Here it goes through, for the referee to find.
        self.payloads.extend(changes.payloads.into_iter().map(|it| ((it.operation.1, it.kind), it.content)));
        self.receipts.extend(changes.receipts);
    }
}
