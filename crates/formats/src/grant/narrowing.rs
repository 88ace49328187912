//! What a holder may change when it hands a grant on: only what allows less.

use super::Grant;
use crate::{
    constraint::{Constraint, MAX_CONSTRAINTS},
    keys::PublicKey,
};

/// How a delegated grant would allow what its parent does not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Widening {
    #[error("its parent is not bound to a holder key, and so cannot be delegated")]
    ParentUnbound,
    #[error("it is not signed by the holder of its parent")]
    NotTheHolder,
    #[error("it is not bound to a holder key")]
    Unbound,
    #[error("it goes deeper than its parent's `max_depth` allows")]
    TooDeep,
    #[error("it has another `{0}` than its parent")]
    Changed(&'static str),
    #[error("its `{0}` goes beyond its parent's")]
    Wider(&'static str),
    #[error("it drops, changes or adds a delivery constraint")]
    DeliveryConstraint,
    #[error("it drops or loosens a constraint of its parent")]
    LooserConstraint,
    #[error("it has more than {MAX_CONSTRAINTS} constraints")]
    TooManyConstraints,
}

impl Grant {
    pub(super) fn check_delegation(&self, parent: &Self, signer: PublicKey) -> Result<(), Widening> {
        use Widening::{Changed, Wider};

        // Naming every field makes a new one fail to compile until it has a rule here.
        let Self {
            tenant,
            request_id: _,
            payer,
            seller,
            tools,
            rail,
            currency,
            price,
            max_total,
            max_invocations,
            expires_at,
            constraints,
            issued_by,
            holder,
            parent: parent_id,
        } = self;
        let parent_holder = parent.holder.ok_or(Widening::ParentUnbound)?;
        if constraints.len() > MAX_CONSTRAINTS {
            return Err(Widening::TooManyConstraints);
        }
        let is_kept = |wide| constraints.iter().any(|narrow| narrow.implies(wide));
        let widenings = [
            (signer != parent_holder.key, Widening::NotTheHolder),
            (holder.ok_or(Widening::Unbound)?.max_depth >= parent_holder.max_depth, Widening::TooDeep),
            (*parent_id != Some(parent.id()), Changed("parent")),
            (*tenant != parent.tenant, Changed("tenant")),
            (*issued_by != parent.issued_by, Changed("issued_by")),
            (*payer != parent.payer, Changed("payer")),
            (*seller != parent.seller, Changed("seller")),
            (*rail != parent.rail, Changed("rail")),
            (*currency != parent.currency, Changed("currency")),
            (*price != parent.price, Changed("price")),
            (tools.iter().any(|tool| !parent.tools.contains(tool)), Wider("tools")),
            (*max_total > parent.max_total, Wider("max_total")),
            (*max_invocations > parent.max_invocations, Wider("max_invocations")),
            (*expires_at > parent.expires_at, Wider("expires_at")),
            (!self.delivery_constraints().eq(parent.delivery_constraints()), Widening::DeliveryConstraint),
            (!parent.constraints.iter().all(is_kept), Widening::LooserConstraint),
        ];
        crate::first_that_applies(widenings).map_or(Ok(()), Err)
    }

    fn delivery_constraints(&self) -> impl Iterator<Item = &Constraint> {
        self.constraints.iter().filter(|constraint| constraint.is_delivery())
    }
}
