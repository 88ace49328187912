//! From the manifest's `[contract]` to a contract's terms.

use std::collections::BTreeSet;
use std::time::Duration;

use quittance_formats::UserId;
use quittance_formats::json::Canonical;
use serde_json::Value;

use super::Folder;
use super::manifest::{self, BuiltinName, ResultKind};
use crate::domain::contract::{
    Builtin, MAX_ROLES, MAX_STAGES, Method, Protocol, Requirements, RuleOwner, Source, Stage, Terms, Verifier,
};
use crate::domain::execution::MAX_FILE_BYTES;
use crate::domain::schema::Schema;

const MAX_PEOPLE: usize = 25;
const LONGEST_WAIT: Duration = Duration::from_hours(366 * 24);

impl Folder<'_> {
    pub(super) fn terms(&self, contract: &manifest::Contract) -> Result<Terms, String> {
        let requirements = &contract.submission_requirements;
        let Requirements { summary, roles } = requirements;
        require!(
            !contract.statement_md.trim().is_empty(),
            "`contract.statement_md` must say what a pass means"
        );
        require!(
            *summary || !roles.is_empty(),
            "`submission_requirements` needs a role, or `summary = true`"
        );
        require!(roles.len() <= MAX_ROLES, "a contract may have at most {MAX_ROLES} roles");
        require!(all_differ(roles.iter().map(|role| &role.name)), "two roles have the same name");
        require!(
            roles.iter().all(|role| role.max_bytes <= MAX_FILE_BYTES as u64),
            "`max_bytes` may be at most {MAX_FILE_BYTES}"
        );
        require!(
            (1..=MAX_STAGES).contains(&contract.stages.len()),
            "a contract has 1 to {MAX_STAGES} stages"
        );
        require!(
            all_differ(contract.stages.iter().map(manifest::Stage::key)),
            "two stages have the same key"
        );

        let stages = contract.stages.iter().map(|stage| {
            let key = stage.key().clone();
            let method =
                self.method(stage, requirements).map_err(|fault| format!("stage `{key}`: {fault}"))?;
            Ok(Stage { key, method })
        });
        let terms = Terms {
            statement_md: contract.statement_md.clone(),
            requirements: requirements.clone(),
            stages: stages.collect::<Result<_, String>>()?,
            scale: contract.score.clone(),
        };
        match (contract.result_kind, &terms.scale) {
            (ResultKind::PassFail, None) => {}
            (ResultKind::Score, Some(scale)) => {
                require!(
                    matches!(terms.method(&scale.stage), Some(Method::Sandbox(Verifier::Module(_)))),
                    "`score.stage` must name a stage with a module"
                );
                require!(
                    scale.min.is_finite() && scale.max.is_finite() && scale.min < scale.max,
                    "`score.min` and `score.max` must be finite, and in that order"
                );
            }
            _ => return Err("`result_kind = \"score\"` and a `score` table go together".into()),
        }
        Ok(terms)
    }

    fn method(&self, stage: &manifest::Stage, requirements: &Requirements) -> Result<Method, String> {
        match stage {
            manifest::Stage::Sandbox { module, limits, builtin, role, schema, .. } => {
                Ok(Method::Sandbox(match (module, limits, builtin, role, schema) {
                    (Some(_), limits, None, None, None) => {
                        let limits = limits.unwrap_or_default();
                        limits.out_of_range().map_or(Ok(Verifier::Module(limits)), Err)?
                    }
                    (None, None, Some(BuiltinName::Digest), None, None) => Verifier::Builtin(Builtin::Digest),
                    (None, None, Some(BuiltinName::JsonSchema), Some(role), Some(schema)) => {
                        require!(
                            requirements.role(role.as_str()).is_some(),
                            "the contract has no role `{role}`"
                        );
                        Verifier::Builtin(Builtin::JsonSchema {
                            role: role.clone(),
                            schema: self.schema(schema)?,
                        })
                    }
                    _ => Err("give `module`, with `limits` if you like; or `builtin = \"digest\"`; \
                              or `builtin = \"json_schema\"` with `role` and `schema`")?,
                }))
            }
            manifest::Stage::Review { instructions_md, reviewers, quorum, deadline, .. } => {
                let (reviewers, quorum) = (people("reviewers", reviewers)?, *quorum);
                let panel = reviewers.len();
                require!(
                    (panel / 2 + 1..=panel).contains(&quorum),
                    "`quorum` must be more than half of the {panel} reviewers, and at most all"
                );
                let instructions_md = instructions_md.clone();
                Ok(Method::Review(Protocol {
                    instructions_md,
                    reviewers,
                    quorum,
                    deadline_ms: wait_ms(*deadline)?,
                }))
            }
            manifest::Stage::External { system, rule_owner, rule, attesters, deadline, .. } => {
                require!(
                    (1..=200).contains(&system.chars().count()),
                    "`system` must have 1 to 200 characters"
                );
                require!(
                    rule.is_some() == (*rule_owner == RuleOwner::Contract),
                    "`rule` goes with `rule_owner = \"contract\"`, and only with it"
                );
                Ok(Method::External(Source {
                    system: system.clone(),
                    rule: rule.as_ref().map(|rule| self.schema(rule)).transpose()?,
                    attesters: people("attesters", attesters)?,
                    deadline_ms: wait_ms(*deadline)?,
                }))
            }
        }
    }

    fn schema(&self, schema: &Value) -> Result<String, String> {
        let canonical = match (manifest::schema_path(schema), schema) {
            (Some(path), _) => Canonical::parse(self.text_file(path)?),
            (None, Value::String(text)) => Canonical::parse(text),
            (None, table) => Canonical::parse(table.to_string()),
        };
        let text = canonical.map_err(|error| format!("the schema is not JSON: {error}"))?.to_string();
        Schema::compile(&text).map_err(|error| format!("the schema cannot be used: {error}"))?;
        Ok(text)
    }
}

fn people(field: &str, users: &[UserId]) -> Result<Vec<UserId>, String> {
    require!(
        (1..=MAX_PEOPLE).contains(&users.len()) && all_differ(users.iter()),
        "`{field}` must list 1 to {MAX_PEOPLE} different users"
    );
    Ok(users.to_vec())
}

fn wait_ms(deadline: Duration) -> Result<u64, String> {
    let millis =
        u64::try_from(deadline.as_millis()).ok().filter(|millis| *millis > 0 && deadline <= LONGEST_WAIT);
    Ok(millis.ok_or("`deadline` must be from 1ms to 366days")?)
}

fn all_differ<T: Ord>(mut items: impl Iterator<Item = T>) -> bool {
    let mut seen = BTreeSet::new();
    items.all(|item| seen.insert(item))
}
