//! How much of a grant is taken, by calls that ended and by calls still open.

use quittance_formats::{Amount, Digest, Tenant};
use quittance_runtime::working_set::Keyed;
use serde::{Deserialize, Serialize};

use super::{Caps, Refusal};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    pub tenant: Tenant,
    pub grant: Digest,
    pub invocations: u32,
    pub total: Amount,
}

impl Budget {
    pub fn unused((tenant, grant): (Tenant, Digest)) -> Self {
        Self { tenant, grant, invocations: 0, total: Amount::ZERO }
    }

    /// Takes one invocation and its whole price, or nothing.
    pub fn reserve(&mut self, price: Amount, caps: Caps) -> Result<(), Refusal> {
        let invocations = self.invocations.checked_add(1).filter(|taken| *taken <= caps.invocations);
        let total = self.total.checked_add(price).filter(|taken| *taken <= caps.total);
        (self.invocations, self.total) =
            (invocations.ok_or(Refusal::InvocationCap)?, total.ok_or(Refusal::TotalCap)?);
        Ok(())
    }

    pub fn give_back(&mut self, invocations: u32, amount: Amount) {
        self.invocations = self.invocations.saturating_sub(invocations);
        self.total = self.total.saturating_sub(amount);
    }
}

impl Keyed for Budget {
    type Key = (Tenant, Digest);

    fn key(&self) -> Self::Key {
        (self.tenant.clone(), self.grant)
    }
}
