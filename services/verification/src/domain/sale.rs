//! Work that someone pays for only if it is verified, and so must not see before.

use quittance_formats::{AccountId, BountyId, OperationId, UserId};
use serde::{Deserialize, Serialize};

use super::contract::Terms;
use super::finding::Outcome;
use super::run::{Record, Run};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sale {
    /// The paid call or the bounty.
    pub operation: OperationId,
    /// The sponsor, or the caller and whoever issued its grant.
    pub buyers: Vec<UserId>,
    pub goods: Goods,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Goods {
    /// The output of a paid call. Its attempt names the buyer, who has never seen it.
    Delivery,
    Entry {
        payee: AccountId,
    },
}

impl Sale {
    pub fn is_delivery(&self) -> bool {
        self.goods == Goods::Delivery
    }

    /// The bounty and the payee, if this is an entry.
    pub fn entry(&self) -> Option<(BountyId, &AccountId)> {
        match &self.goods {
            Goods::Entry { payee } => Some((self.operation.derive(), payee)),
            Goods::Delivery => None,
        }
    }
}

impl Run {
    pub fn is_delivery(&self) -> bool {
        self.sale.as_ref().is_some_and(Sale::is_delivery)
    }

    /// Whether `user` made the work or is buying it, and so may not judge it.
    pub fn involves(&self, user: &UserId) -> bool {
        self.attempt.involves(user) || self.sale.as_ref().is_some_and(|sale| sale.buyers.contains(user))
    }
}

impl Record {
    /// Whether a reader must be kept from all that the verifier wrote, since it could have copied
    /// the work there. An entry is no secret from its maker, and an operator sees all but its own purchases.
    pub fn is_withheld(&self, terms: &Terms, reader: Option<&UserId>, is_operator: bool) -> bool {
        // Even a built-in tells of the work when it says which part of a schema was broken.
        let is_refuted =
            self.run.settled().is_some_and(|settled| settled.finding.outcome == Outcome::Refuted);
        let could_tell = is_refuted || terms.could_quote_the_work();
        let Some(sale) = self.run.sale.as_ref().filter(|_| !self.is_paid && could_tell) else {
            return false;
        };
        let is_maker = !sale.is_delivery() && reader == Some(&self.run.attempt.user);
        !is_maker && (!is_operator || reader.is_some_and(|reader| sale.buyers.contains(reader)))
    }
}
