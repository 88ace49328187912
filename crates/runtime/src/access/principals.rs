//! The file that maps credentials to tenants and roles.

use std::{collections::HashMap, sync::Arc};

use anyhow::ensure;
use http::{Extensions, HeaderMap, header::AUTHORIZATION};
use quittance_formats::{AccountId, Digest, Hex, SellerId, Tenant, UserId};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use tonic::Code;

use super::{Caller, Role, TENANT_HEADER, USER_HEADER};
use crate::{
    problem::{Problem, required},
    tls,
};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PrincipalsFile {
    #[serde(default, rename = "principal")]
    pub principals: Vec<Principal>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Principal {
    pub name: String,
    /// Every principal has one, except admission, which serves them all.
    pub tenant: Option<Tenant>,
    pub roles: Vec<Role>,
    /// With the role `seller`: which seller it is, and the account whose statement it may read.
    pub seller: Option<SellerId>,
    pub payee: Option<AccountId>,
    /// The hashes of its bearer tokens; several while one replaces another.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub token_sha256: Vec<Digest>,
    /// A client whose certificate has one of these URI or DNS names is this principal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub certificate_names: Vec<String>,
}

impl Principal {
    pub fn user(&self) -> UserId {
        UserId::of_principal(&self.name)
    }

    fn check(&self) -> anyhow::Result<()> {
        let name = &self.name;
        ensure!(!name.trim().is_empty(), "a principal has an empty `name`");
        if self.roles.contains(&Role::Admission) {
            let is_only_that = self.roles.len() == 1 && self.tenant.is_none();
            ensure!(
                is_only_that,
                "`{name}` has the role admission, so it can have no other role and no tenant"
            );
        } else {
            ensure!(self.tenant.is_some(), "the principal `{name}` needs a `tenant`");
        }
        if self.roles.contains(&Role::Seller) {
            ensure!(self.roles.len() == 1, "`{name}` has the role seller, so it can have no other role");
            ensure!(self.seller.is_some(), "`{name}` has the role seller, so it must name its `seller`");
        } else {
            let is_unbound = self.seller.is_none() && self.payee.is_none();
            ensure!(is_unbound, "`{name}` has a `seller` or a `payee`, which go only with the role seller");
        }
        Ok(())
    }
}

pub fn generate_token() -> SecretString {
    format!("qt_{}", Hex::<32>(rand::random())).into()
}

pub struct Principals {
    by_token: HashMap<Digest, Arc<Principal>>,
    by_certificate_name: HashMap<String, Arc<Principal>>,
}

impl TryFrom<PrincipalsFile> for Principals {
    type Error = anyhow::Error;

    fn try_from(file: PrincipalsFile) -> anyhow::Result<Self> {
        let (mut by_token, mut by_certificate_name) = (HashMap::new(), HashMap::new());
        for principal in file.principals.into_iter().map(Arc::new) {
            principal.check()?;
            for hash in &principal.token_sha256 {
                let is_new = by_token.insert(*hash, principal.clone()).is_none();
                ensure!(is_new, "a token of the principal `{}` is listed twice", principal.name);
            }
            for name in &principal.certificate_names {
                let is_new = by_certificate_name.insert(folded(name), principal.clone()).is_none();
                ensure!(is_new, "the certificate name `{name}` is listed twice");
            }
        }
        Ok(Self { by_token, by_certificate_name })
    }
}

impl Principals {
    /// A token decides, if there is one, so that callers can share a proxy's connection and certificate.
    pub fn authenticate(&self, headers: &HeaderMap, connection: &Extensions) -> Result<Caller, Problem> {
        let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("\u{fffd}"));
        let principal = match header(AUTHORIZATION.as_str()) {
            Some(authorization) => self.with_token(authorization)?,
            None => self.with_certificate(&tls::peer_names(connection).ok_or_else(no_credential)?)?,
        };

        let tenant = match &principal.tenant {
            Some(own) => Some(own.clone()),
            None => header(TENANT_HEADER).map(|name| required(TENANT_HEADER, name)).transpose()?,
        };
        let acting_for = header(USER_HEADER).map(|user| required(USER_HEADER, user)).transpose()?;
        let traceparent =
            header("traceparent").filter(|text| is_traceparent(text)).unwrap_or_default().into();
        let caller = Caller { principal, tenant, acting_for, traceparent };
        if caller.acting_for.is_some() {
            caller.require(&[Role::Backend])?;
        }
        Ok(caller)
    }

    /// Whether the caller's principal is listed just as it was when the caller was authenticated.
    pub fn has_unchanged(&self, Caller { principal, .. }: &Caller) -> bool {
        let by_token = principal.token_sha256.first().and_then(|hash| self.by_token.get(hash));
        let by_name = || self.by_certificate_name.get(&folded(principal.certificate_names.first()?));
        by_token.or_else(by_name) == Some(principal)
    }

    fn with_token(&self, authorization: &str) -> Result<Arc<Principal>, Problem> {
        let (_, token) = authorization
            .split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(no_credential)?;
        self.by_token
            .get(&Digest::of(token.trim()))
            .cloned()
            .ok_or_else(|| unknown("no principal has this token"))
    }

    fn with_certificate(&self, names: &[String]) -> Result<Arc<Principal>, Problem> {
        let mut named = names.iter().filter_map(|name| self.by_certificate_name.get(&folded(name)));
        match named.next() {
            Some(first) if named.all(|other| Arc::ptr_eq(first, other)) => Ok(first.clone()),
            Some(_) => Err(unknown(&format!("the certificate's names {names:?} are of several principals"))),
            None => Err(unknown(&format!("no principal has any of the certificate's names {names:?}"))),
        }
    }
}

/// Letter case counts in a URI, and not in a DNS name.
fn folded(name: &str) -> String {
    if name.contains(':') { name.into() } else { name.to_ascii_lowercase() }
}

fn unknown(message: &str) -> Problem {
    Problem::new(Code::Unauthenticated, "UNKNOWN_CREDENTIAL", message)
}

fn is_traceparent(text: &str) -> bool {
    let is_hex = |part: &str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
    text.split('-').map(str::len).eq([2, 32, 16, 2]) && text.split('-').all(is_hex)
}

pub(super) fn no_credential() -> Problem {
    Problem::new(
        Code::Unauthenticated,
        "CREDENTIAL_REQUIRED",
        "send the header `authorization: Bearer TOKEN`, or show a client certificate",
    )
}
