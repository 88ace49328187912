//! Grants as admission counts them: their caps, and how much is taken by calls that ended or are open.

use quittance_formats::{
    Amount, Digest, Tenant, Timestamp, UserId, constraint,
    grant::{Chain, Grant},
    keys::PublicKey,
};
use quittance_runtime::working_set::Keyed;
use serde::{Deserialize, Serialize};

use super::{DigestKey, Refusal};

/// The grant that a request draws on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GrantUse {
    pub id: Digest,
    /// Its place among the grants presented.
    pub index: u32,
    pub issuer_key: PublicKey,
    pub caps: Caps,
    pub expiry: Timestamp,
    /// Whether any grant presented hides a digest in a `custom` constraint.
    pub beside_downgrade: bool,
    /// The grants that it was delegated from, root first. A call counts against each.
    pub ancestors: Vec<(Digest, Caps)>,
    /// The key that the issuer bound the root to.
    pub first_holder: Option<PublicKey>,
    pub issued_by: Option<UserId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caps {
    pub invocations: u32,
    pub total: Amount,
}

impl GrantUse {
    /// The use of a verified chain that is presented by itself.
    pub fn of(chain: &Chain) -> Self {
        let caps = |grant: &Grant| Caps { invocations: grant.max_invocations, total: grant.max_total };
        let (leaf, ancestors) = (chain.leaf(), chain.grants().take(chain.delegations.len()));
        Self {
            id: leaf.id(),
            index: 0,
            issuer_key: chain.root.issuer_key,
            caps: caps(leaf),
            expiry: leaf.expiry(),
            beside_downgrade: constraint::is_downgraded(&leaf.constraints),
            ancestors: ancestors.map(|grant| (grant.id(), caps(grant))).collect(),
            first_holder: chain.root.grant.holder.map(|holder| holder.key),
            issued_by: leaf.issued_by.clone(),
        }
    }

    /// Its ancestors, and then itself.
    pub fn links(&self) -> impl Iterator<Item = (Digest, Caps)> + Clone {
        self.ancestors.iter().copied().chain([(self.id, self.caps)])
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    pub tenant: Tenant,
    pub grant: Digest,
    pub invocations: u32,
    pub total: Amount,
    /// It lives here because every admission and every dispatch locks this row.
    pub revocation: Option<Revocation>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revocation {
    pub by: UserId,
    pub at: Timestamp,
    /// How many were taken by then. An audit can hold the dispatches against it, with no clock.
    pub invocations: u32,
}

impl Budget {
    pub fn unused((tenant, grant): DigestKey) -> Self {
        Self { tenant, grant, invocations: 0, total: Amount::ZERO, revocation: None }
    }

    pub fn left(&self, caps: Caps) -> Caps {
        Caps {
            invocations: caps.invocations.saturating_sub(self.invocations),
            total: caps.total.saturating_sub(self.total),
        }
    }

    /// The budget once one invocation and its whole price are taken.
    pub(super) fn reserve(self, price: Amount, caps: Caps) -> Result<Self, Refusal> {
        let invocations = self.invocations.checked_add(1).filter(|taken| *taken <= caps.invocations);
        let total = self.total.checked_add(price).filter(|taken| *taken <= caps.total);
        Ok(Self {
            invocations: invocations.ok_or(Refusal::InvocationCap)?,
            total: total.ok_or(Refusal::TotalCap)?,
            ..self
        })
    }

    pub(super) fn give_back(&mut self, invocations: u32, amount: Amount) {
        self.invocations = self.invocations.saturating_sub(invocations);
        self.total = self.total.saturating_sub(amount);
    }
}

impl Keyed for Budget {
    type Key = DigestKey;

    fn key(&self) -> DigestKey {
        (self.tenant.clone(), self.grant)
    }
}
