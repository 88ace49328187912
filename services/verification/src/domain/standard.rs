//! The two problems that need no folder: an output has a digest, or it satisfies a schema.

use quittance_formats::json::Canonical;
use quittance_formats::{Id, IdKind, Tenant, Timestamp, UserId};

use super::contract::{Builtin, Contract, Method, Requirements, Role, Stage, Terms, Verifier};
use super::execution::MAX_FILE_BYTES;
use super::ids::{Key, RevisionId};
use super::problem::{Edition, Implementation, Listing, Revision};

/// No id that begins with the time it was made begins so.
const SCHEMA_MARK: [u8; 2] = [0, 0];

pub const OUTPUT: Key = Key::fixed("output");
pub const EXPECTED: Key = Key::fixed("expected");

/// The revision, contract or implementation that all of a tenant's digest checks share.
pub fn digest_id<K: IdKind>(tenant: &Tenant) -> Id<K> {
    Id::named(format!("builtin/digest/{tenant}"))
}

pub fn schema_id(tenant: &Tenant, schema: &Canonical) -> RevisionId {
    let mut digits = *RevisionId::named(format!("builtin/schema/{tenant}/{}", schema.digest())).as_bytes();
    digits[..SCHEMA_MARK.len()].copy_from_slice(&SCHEMA_MARK);
    Id::from_bytes(digits)
}

/// Whether `id` could be the revision, contract or implementation of a schema.
pub fn is_schema_id<K: IdKind>(id: Id<K>) -> bool {
    id.as_bytes().starts_with(&SCHEMA_MARK)
}

/// It is part of the program, and is never stored.
pub fn digest_problem(tenant: &Tenant) -> (Revision, Implementation) {
    let roles = vec![role(OUTPUT, u32::MAX.into()), role(EXPECTED, 64)];
    let statement = "The SHA-256 of `output` is the digest that `expected` holds in hex.";
    problem(
        digest_id(tenant),
        "builtin:digest".into(),
        statement,
        roles,
        Builtin::Digest,
        Timestamp::default(),
    )
}

pub fn schema_problem(tenant: &Tenant, schema: &Canonical, now: Timestamp) -> (Revision, Implementation) {
    let (slug, roles) = (format!("schema:{}", schema.digest()), vec![role(OUTPUT, MAX_FILE_BYTES as u64)]);
    let statement = format!("`output` satisfies the JSON Schema with the digest {}.", schema.digest());
    let builtin = Builtin::JsonSchema { role: OUTPUT, schema: schema.to_string() };
    problem(schema_id(tenant, schema), slug, &statement, roles, builtin, now)
}

impl Revision {
    /// The schema, if this revision is nothing else.
    pub fn bare_schema(&self) -> Option<&str> {
        match &self.contract.terms.stages.first().filter(|_| is_schema_id(self.id))?.method {
            Method::Sandbox(Verifier::Builtin(Builtin::JsonSchema { schema, .. })) => Some(schema),
            _ => None,
        }
    }
}

fn role(name: Key, max_bytes: u64) -> Role {
    Role { name, required: true, max_bytes }
}

fn problem(
    id: RevisionId,
    slug: String,
    statement: &str,
    roles: Vec<Role>,
    builtin: Builtin,
    created_at: Timestamp,
) -> (Revision, Implementation) {
    let implementation = Implementation {
        id: id.derive(),
        contract_id: id.derive(),
        stage_key: Key::fixed((&builtin).into()),
        version: 1,
        content_hash: builtin.content_hash(),
        passed: Vec::new(),
        created_at,
        revocation: None,
    };
    let stage =
        Stage { key: implementation.stage_key.clone(), method: Method::Sandbox(Verifier::Builtin(builtin)) };
    let terms = Terms {
        statement_md: statement.into(),
        requirements: Requirements { summary: false, roles },
        stages: vec![stage],
        scale: None,
    };
    let edition = Edition {
        statement_md: "Deliver the output that a paid call asks for.".into(),
        files: Listing::new(),
        sealing: None,
        max_submissions: None,
        public: false,
    };
    let contract = Contract { id: id.derive(), version: 1, terms, created_at };
    let author = UserId::of_principal("admission");
    (Revision { id, slug, number: 1, author, contract, edition, created_at }, implementation)
}
