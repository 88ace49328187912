//! The durable queue of open runs: claiming those that are due, and recording what happens to them.
//!
//! Both lock their runs and then their contracts' implementations. Revocation takes the same lock, so
//! a run either finishes first and is revoked with the rest, or finishes later and sees the revocation.

mod changes;
mod claims;

use std::collections::HashMap;

use quittance_formats::Tenant;
use quittance_runtime::db::{Body, DbError, Transaction};

pub use self::changes::{Change, Changes, Event};
pub use self::claims::{Claims, Job};
use crate::domain::ids::ContractId;
use crate::domain::problem::{Implementation, Revision};
use crate::domain::step::Context;

struct Implementations(HashMap<ContractId, Vec<Implementation>>);

impl Implementations {
    async fn lock(
        transaction: &mut Transaction,
        contracts: Vec<(&Tenant, ContractId)>,
    ) -> Result<Self, DbError> {
        let by_contract = ("implementations", &["tenant", "contract_id"][..]);
        let mut grouped = HashMap::<_, Vec<_>>::new();
        for (Body(each),) in
            transaction.lock::<(Body<Implementation>,)>(by_contract, "body", contracts).await?
        {
            grouped.entry(each.contract_id).or_default().push(each);
        }
        Ok(Self(grouped))
    }

    fn context<'a>(&'a self, revision: &'a Revision, transaction: &Transaction) -> Context<'a> {
        let implementations = self.0.get(&revision.contract.id).map_or(&[][..], Vec::as_slice);
        Context { terms: &revision.contract.terms, implementations, now: transaction.now() }
    }
}
