//! `problem.toml`, as an author writes it.

use std::time::Duration;

use quittance_formats::{Timestamp, UserId};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::domain::contract::{Requirements, RuleOwner, Scale};
use crate::domain::execution::Limits;
use crate::domain::ids::Key;
use crate::domain::text;

pub const MANIFEST: &str = "problem.toml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub slug: String,
    #[serde(default)]
    pub public: bool,
    pub max_submissions: Option<u32>,
    pub contract: Contract,
    pub sealing: Option<Sealing>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contract {
    pub statement_md: String,
    #[serde(default)]
    pub result_kind: ResultKind,
    pub score: Option<Scale>,
    pub submission_requirements: Requirements,
    pub stages: Vec<Stage>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResultKind {
    #[default]
    PassFail,
    Score,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Stage {
    Sandbox {
        key: Key,
        module: Option<String>,
        limits: Option<Limits>,
        builtin: Option<BuiltinName>,
        role: Option<Key>,
        schema: Option<Value>,
    },
    Review {
        key: Key,
        instructions_md: String,
        reviewers: Vec<UserId>,
        quorum: usize,
        #[serde(with = "humantime_serde")]
        deadline: Duration,
    },
    External {
        key: Key,
        system: String,
        rule_owner: RuleOwner,
        rule: Option<Value>,
        attesters: Vec<UserId>,
        #[serde(with = "humantime_serde")]
        deadline: Duration,
    },
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BuiltinName {
    Digest,
    JsonSchema,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sealing {
    pub from_stage: Key,
    pub score_release_at: Option<Moment>,
    pub label_release_at: Moment,
}

/// A TOML date and time with its offset, quoted or not.
#[derive(Clone, Copy)]
pub struct Moment(pub Timestamp);

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => text,
            toml::Value::Datetime(datetime) => datetime.to_string(),
            _ => String::new(),
        };
        let moment = text.parse::<jiff::Timestamp>();
        let moment = moment.map_err(|_| {
            de::Error::custom("expected a time with its offset, such as 2030-01-01T00:00:00Z")
        })?;
        Ok(Self(Timestamp::from_millis(moment.as_millisecond())))
    }
}

impl Manifest {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = text(bytes).ok_or_else(|| format!("{MANIFEST} is not UTF-8"))?;
        toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("{MANIFEST}, line {}: {:.500}", before.split('\n').count(), error.message())
        })
    }

    /// The modules and schemas that the stages name.
    pub fn named_files(&self) -> impl Iterator<Item = &str> {
        self.contract.stages.iter().filter_map(|stage| match stage {
            Stage::Sandbox { module: Some(path), .. } => Some(relative(path)),
            Stage::Sandbox { schema, .. } | Stage::External { rule: schema, .. } => {
                schema_path(schema.as_ref()?)
            }
            Stage::Review { .. } => None,
        })
    }
}

impl Stage {
    pub fn key(&self) -> &Key {
        match self {
            Self::Sandbox { key, .. } | Self::Review { key, .. } | Self::External { key, .. } => key,
        }
    }
}

pub fn relative(path: &str) -> &str {
    path.trim_start_matches("./")
}

/// A schema is given as a file's path, as JSON text or as a TOML table.
pub fn schema_path(schema: &Value) -> Option<&str> {
    schema.as_str().filter(|text| !text.trim_start().starts_with('{')).map(relative)
}
