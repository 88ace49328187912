//! A VerifierContract: what a run's result means, and the stages that settle it.

use std::collections::BTreeMap;
use std::time::Duration;

use quittance_formats::json::Canonical;
use quittance_formats::{Digest, Timestamp, UserId};
use serde::{Deserialize, Serialize};

use super::execution::{Limits, MAX_FILE_BYTES};
use super::ids::{ContractId, Key, ProtocolId};

pub const MAX_ROLES: usize = 20;
pub const MAX_STAGES: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contract {
    pub id: ContractId,
    /// Counts from 1 within a problem.
    pub version: u32,
    pub terms: Terms,
    pub created_at: Timestamp,
}

/// Any change to the terms makes a new contract. A stage's module is not among them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub statement_md: String,
    pub requirements: Requirements,
    pub stages: Vec<Stage>,
    /// Absent for a pass-or-fail contract.
    pub scale: Option<Scale>,
}

impl Terms {
    pub fn position(&self, key: &Key) -> Option<usize> {
        self.stages.iter().position(|stage| stage.key == *key)
    }

    pub fn method(&self, key: &Key) -> Option<&Method> {
        self.position(key).map(|stage| &self.stages[stage].method)
    }

    /// The longest that a run can take, but for its time in the queue.
    pub fn longest_run(&self) -> Duration {
        let deadline = |stage: &Stage| match &stage.method {
            Method::Sandbox(verifier) => verifier.limits().deadline,
            Method::Review(protocol) => protocol.deadline(),
            Method::External(source) => source.deadline(),
        };
        self.stages.iter().map(deadline).sum()
    }

    /// Built-ins never do. Modules and people write what they like.
    pub fn could_quote_the_work(&self) -> bool {
        !self.stages.iter().all(|stage| matches!(stage.method, Method::Sandbox(Verifier::Builtin(_))))
    }

    /// Everyone who may be asked to review or attest.
    pub fn judges(&self) -> impl Iterator<Item = &UserId> {
        self.stages.iter().flat_map(|stage| match &stage.method {
            Method::Sandbox(_) => &[][..],
            Method::Review(protocol) => &protocol.reviewers,
            Method::External(source) => &source.attesters,
        })
    }

    /// The scale, if `stage` is the one that scores.
    pub fn scale_of(&self, stage: &Key) -> Option<&Scale> {
        self.scale.as_ref().filter(|scale| scale.stage == *stage)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Requirements {
    /// Whether `summary_md` is an input, and so must not be empty.
    pub summary: bool,
    pub roles: Vec<Role>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Role {
    pub name: Key,
    #[serde(default = "yes")]
    pub required: bool,
    #[serde(default = "largest_file")]
    pub max_bytes: u64,
}

fn yes() -> bool {
    true
}

fn largest_file() -> u64 {
    MAX_FILE_BYTES as u64
}

impl Requirements {
    pub fn role(&self, name: &str) -> Option<&Role> {
        self.roles.iter().find(|role| role.name.as_str() == name)
    }

    /// The role that one file would fill, if one file is a whole submission.
    pub fn sole_role(&self) -> Option<&Role> {
        let mut needed = self.roles.iter().filter(|role| role.required || self.roles.len() == 1);
        needed.next().filter(|_| !self.summary && needed.next().is_none())
    }

    /// Every way in which artifacts of these sizes and this summary fall short, if they do.
    pub fn unmet(&self, sizes: &BTreeMap<&Key, u64>, summary_md: &str) -> Option<String> {
        let missing = self.roles.iter().filter(|role| role.required && !sizes.contains_key(&role.name));
        let mut unmet: Vec<_> = missing.map(|role| format!("the role `{}` is missing", role.name)).collect();
        for (name, size) in sizes {
            match self.role(name.as_str()) {
                None => unmet.push(format!("the contract has no role `{name}`")),
                Some(Role { max_bytes, .. }) if size > max_bytes => {
                    unmet.push(format!("`{name}` has {size} bytes, and may have {max_bytes}"));
                }
                Some(_) => {}
            }
        }
        if self.summary && summary_md.trim().is_empty() {
            unmet.push("the summary is empty".into());
        }
        (!unmet.is_empty()).then(|| format!("The submission requirements are not met: {}.", unmet.join("; ")))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    pub stage: Key,
    pub min: f64,
    pub max: f64,
    pub better: Better,
    #[serde(default)]
    pub unit: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Better {
    Higher,
    Lower,
}

impl Scale {
    pub fn contains(&self, score: f64) -> bool {
        (self.min..=self.max).contains(&score)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub key: Key,
    pub method: Method,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    Sandbox(Verifier),
    Review(Protocol),
    External(Source),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StageKind {
    Sandbox,
    Review,
    External,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verifier {
    Module(Limits),
    Builtin(Builtin),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Builtin {
    Digest,
    JsonSchema {
        role: Key,
        /// Canonical JSON.
        schema: String,
    },
}

impl Verifier {
    pub fn limits(&self) -> Limits {
        match self {
            Self::Module(limits) => *limits,
            Self::Builtin(_) => Limits::default(),
        }
    }
}

/// A ReviewProtocol: who judges, by what instructions, and how many must agree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Protocol {
    pub instructions_md: String,
    pub reviewers: Vec<UserId>,
    /// More than half of the reviewers, so that both sides cannot reach it.
    pub quorum: usize,
    pub deadline_ms: u64,
}

impl Protocol {
    pub fn snapshot(&self) -> Canonical {
        Canonical::of(self)
    }

    pub fn hash(&self) -> Digest {
        self.snapshot().digest()
    }

    pub fn id(&self) -> ProtocolId {
        ProtocolId::named(self.hash().as_bytes())
    }

    pub fn deadline(&self) -> Duration {
        Duration::from_millis(self.deadline_ms)
    }
}

/// An outside system, and the people who may report what it found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub system: String,
    /// A JSON Schema, in canonical form, for the attested document. Without one, the partner's word stands.
    pub rule: Option<String>,
    pub attesters: Vec<UserId>,
    pub deadline_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RuleOwner {
    Contract,
    Partner,
}

impl Source {
    pub fn rule_owner(&self) -> RuleOwner {
        if self.rule.is_some() { RuleOwner::Contract } else { RuleOwner::Partner }
    }

    pub fn deadline(&self) -> Duration {
        Duration::from_millis(self.deadline_ms)
    }
}
