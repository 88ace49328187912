//! Who is calling, for which tenant, and with which roles.

mod principals;

use std::sync::Arc;

pub use principals::{Principal, Principals, PrincipalsFile, generate_token};
use quittance_formats::{SellerId, Tenant, UserId};
use serde::{Deserialize, Serialize};
use tonic::{Code, Request};

use crate::problem::Problem;

/// Names the user that a backend acts for.
pub const USER_HEADER: &str = "quittance-user";
/// Names the tenant that admission asks about. No other principal can choose its tenant.
pub const TENANT_HEADER: &str = "quittance-tenant";

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// Runs a marketplace: accounts, deposits, grants, and calls under any terms.
    Backend,
    /// Calls with a grant that it was given, and reads only its own operations.
    Holder,
    /// Registers sellers, works the brake, resolves what is stuck, erases and audits.
    Operator,
    /// Approves or rejects calls that others requested.
    Approver,
    /// Reads denied outputs to settle disputes.
    Arbiter,
    /// Publishes problems and their verifiers.
    Author,
    /// Submits work, reviews it or attests to it.
    Participant,
    /// One seller: delivers, and reads the calls that reached it and its payee's statement.
    Seller,
    /// The admission service, which alone may hold, settle, check and ask for a signature.
    Admission,
}

/// An authenticated request's sender.
#[derive(Clone, Debug)]
pub struct Caller {
    principal: Arc<Principal>,
    tenant: Option<Tenant>,
    acting_for: Option<UserId>,
    traceparent: String,
}

impl Caller {
    /// The sender of `request`, who must have one of `roles`.
    pub fn of<T>(request: &Request<T>, roles: &[Role]) -> Result<Self, Problem> {
        let caller = request.extensions().get::<Self>().ok_or_else(principals::no_credential)?;
        caller.require(roles)?;
        Ok(caller.clone())
    }

    pub fn require(&self, roles: &[Role]) -> Result<(), Problem> {
        if roles.iter().any(|role| self.has(*role)) {
            return Ok(());
        }
        let needed = roles.iter().map(Role::to_string).collect::<Vec<_>>().join(" or ");
        let message =
            format!("this needs the role {needed}, which the principal `{}` lacks", self.principal.name);
        Err(Problem::new(Code::PermissionDenied, "ROLE_REQUIRED", message).with("roles", needed))
    }

    pub fn has(&self, role: Role) -> bool {
        self.principal.roles.contains(&role)
    }

    pub fn tenant(&self) -> Result<Tenant, Problem> {
        self.tenant.clone().ok_or_else(|| Problem::missing(TENANT_HEADER))
    }

    /// Whom the request is attributed to.
    pub fn user(&self) -> UserId {
        self.acting_for.clone().unwrap_or_else(|| self.principal.user())
    }

    /// The request's W3C trace context, or nothing.
    pub fn into_traceparent(self) -> String {
        self.traceparent
    }

    /// The seller that the caller is, if it is one.
    pub fn seller(&self) -> Option<&SellerId> {
        self.principal.seller.as_ref()
    }

    /// Refuses a seller any account but its own, whether or not that one exists.
    pub fn may_read_account(&self, account_id: &str) -> Result<(), Problem> {
        let Principal { name, seller, payee, .. } = &*self.principal;
        let message = match payee {
            _ if seller.is_none() => return Ok(()),
            Some(payee) if payee.as_str() == account_id => return Ok(()),
            Some(payee) => format!("the principal `{name}` may read only the account `{payee}`"),
            None => format!("the principal `{name}` has no `payee`, and so may read no account"),
        };
        Err(Problem::new(Code::PermissionDenied, "NOT_OWN_ACCOUNT", message))
    }

    /// The one user whose records the caller may read, unless it may read the whole tenant's.
    pub fn limited_to(&self) -> Option<UserId> {
        let oversees = [Role::Backend, Role::Operator, Role::Arbiter].into_iter().any(|role| self.has(role));
        (self.acting_for.is_some() || !oversees).then(|| self.user())
    }
}
