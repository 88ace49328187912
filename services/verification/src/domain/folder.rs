//! Reads a problem folder, and refuses whatever could not be run as written.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use bytes::Bytes;
use quittance_formats::json::Canonical;
use quittance_formats::{Digest, UserId};
use serde_json::Value;

use super::builtin::EXPECTED_DIGEST_PATHS;
use super::contract::{
    Builtin, MAX_ROLES, MAX_STAGES, Method, Protocol, Requirements, RuleOwner, Source, Stage, Terms, Verifier,
};
use super::execution::{Files, MAX_FILE_BYTES};
use super::finding::Outcome;
use super::manifest::{self, BuiltinName, MANIFEST, Manifest, ResultKind};
use super::problem::{Blob, Case, Edition, Listing, PROTECTED, Sealing};
use super::schema::Schema;
use super::text;

pub const STATEMENT: &str = "statement.md";
/// The directories of a folder that are published whole.
pub const DIRECTORIES: [&str; 3] = ["public", "protected", "cases"];
pub const MAX_FOLDER_FILES: usize = 2_000;
pub const MAX_FOLDER_BYTES: usize = 256 << 20;

const MAX_TEXT_BYTES: usize = 256 << 10;
const MAX_PEOPLE: usize = 25;
const LONGEST_WAIT: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// A folder that is well formed. Whether its verifiers conform is yet to be seen.
pub struct Problem {
    pub slug: String,
    pub terms: Terms,
    pub edition: Edition,
    /// One for each sandbox stage.
    pub candidates: Vec<Candidate>,
    pub blobs: HashMap<Digest, Bytes>,
}

/// A would-be implementation.
#[derive(Clone)]
pub struct Candidate {
    pub stage: usize,
    pub verifier: Verifier,
    pub content_hash: Digest,
    pub cases: Vec<Case>,
}

macro_rules! require {
    ($holds:expr, $($otherwise:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($otherwise)+));
        }
    };
}

pub fn is_slug(slug: &str) -> bool {
    (1..=80).contains(&slug.len())
        && slug.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.'))
}

pub fn check_path(path: &str) -> Result<(), String> {
    require!(path.len() <= 255, "the path that begins {path:.60} is longer than 255 bytes");
    let plain = |name: &str| {
        !matches!(name, "" | "." | "..") && !name.contains(|c: char| c == '\\' || c.is_control())
    };
    require!(
        path.split('/').all(plain),
        "the path {path:?} must stay inside the folder, with `/` between its names"
    );
    Ok(())
}

impl Problem {
    pub fn read(files: &Files) -> Result<Self, String> {
        let folder = Folder { files, listing: Blob::list(files) };
        check_tree(&folder.listing)?;
        let Manifest { slug, public, max_submissions, contract, sealing } =
            Manifest::parse(folder.text_file(MANIFEST)?)?;
        require!(is_slug(&slug), "`slug` must be 1 to 80 lowercase letters, digits or any of `-_.`");
        require!(max_submissions != Some(0), "`max_submissions` must be at least 1");

        let terms = folder.terms(&contract)?;
        let published = |path: &String| path.starts_with("public/") || path.starts_with(PROTECTED);
        let edition = Edition {
            statement_md: text(folder.text_file(STATEMENT)?)
                .ok_or_else(|| format!("{STATEMENT} is not UTF-8"))?,
            files: folder.listing.clone().into_iter().filter(|(path, _)| published(path)).collect(),
            sealing: sealing.map(|sealing| read_sealing(&sealing, &terms)).transpose()?,
            max_submissions,
            public,
        };
        require!(
            edition.sealing.is_some() || !edition.files.keys().any(|path| path.starts_with(PROTECTED)),
            "protected/ needs a [sealing] table that says which stages may read it, and until when it is secret"
        );

        let mut cases = folder.cases(&terms, &edition)?;
        let mut candidates = Vec::new();
        for (position, (stage, written)) in terms.stages.iter().zip(&contract.stages).enumerate() {
            let (Method::Sandbox(verifier), manifest::Stage::Sandbox { module, .. }) =
                (&stage.method, written)
            else {
                continue;
            };
            let content_hash = match verifier {
                Verifier::Builtin(builtin) => builtin.content_hash(),
                Verifier::Module(_) => {
                    Digest::of(folder.file(manifest::relative(module.as_deref().unwrap_or_default()))?)
                }
            };
            if *verifier == Verifier::Builtin(Builtin::Digest) {
                let files = edition
                    .files_for(position)
                    .any(|(path, _)| EXPECTED_DIGEST_PATHS.contains(&path.as_str()));
                require!(
                    terms.requirements.role("output").is_some()
                        && (files || terms.requirements.role("expected").is_some()),
                    "stage `{}` needs the role `output`, and a file or role named `expected`",
                    stage.key
                );
            }
            let cases = cases.remove(&position).unwrap_or_default();
            for outcome in [Outcome::Verified, Outcome::Refuted] {
                let covered = cases.iter().any(|case| case.expected == outcome);
                require!(
                    covered,
                    "stage `{0}` needs a conformance case in cases/{0}/{outcome}/NAME/",
                    stage.key
                );
            }
            candidates.push(Candidate { stage: position, verifier: verifier.clone(), content_hash, cases });
        }
        let blobs =
            folder.listing.values().map(|blob| blob.content_hash).zip(files.values().cloned()).collect();
        Ok(Self { slug, terms, edition, candidates, blobs })
    }
}

struct Folder<'a> {
    files: &'a Files,
    listing: Listing,
}

impl Folder<'_> {
    fn file(&self, path: &str) -> Result<&Bytes, String> {
        check_path(path)?;
        self.files.get(path).ok_or_else(|| format!("the folder has no file {path}"))
    }

    fn text_file(&self, path: &str) -> Result<&Bytes, String> {
        let file = self.file(path)?;
        require!(file.len() <= MAX_TEXT_BYTES, "{path} is larger than {MAX_TEXT_BYTES} bytes");
        Ok(file)
    }

    fn terms(&self, contract: &manifest::Contract) -> Result<Terms, String> {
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
                let scorer = terms.position(&scale.stage).map(|stage| &terms.stages[stage].method);
                require!(
                    matches!(scorer, Some(Method::Sandbox(Verifier::Module(_)))),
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

    /// The cases of each stage, each laid over the files that the stage sees.
    fn cases(&self, terms: &Terms, edition: &Edition) -> Result<BTreeMap<usize, Vec<Case>>, String> {
        let mut cases = BTreeMap::<usize, Vec<Case>>::new();
        for (path, blob) in &self.listing {
            let Some(rest) = path.strip_prefix("cases/") else { continue };
            let [key, expected, name, file] = rest.splitn(4, '/').collect::<Vec<_>>()[..] else {
                return Err(format!("{path} is not inside a case, cases/STAGE/RESULT/NAME/"));
            };
            let is_named =
                |stage: &Stage| stage.key.as_str() == key && matches!(stage.method, Method::Sandbox(_));
            let stage = terms
                .stages
                .iter()
                .position(is_named)
                .ok_or_else(|| format!("{path}: no sandbox stage is named `{key}`"))?;
            let expected = expected.parse().ok().filter(|outcome| *outcome != Outcome::Error);
            let expected = expected
                .ok_or_else(|| format!("{path}: a case is `verified`, `refuted` or `inconclusive`"))?;

            let cases = cases.entry(stage).or_default();
            let is_this = |case: &mut Case| case.expected == expected && case.name == name;
            let mut case = cases.pop_if(is_this).unwrap_or_else(|| {
                let input = edition.files_for(stage).map(|(path, blob)| (path.clone(), *blob)).collect();
                Case { name: name.into(), expected, score: None, input }
            });
            let is_input = match file.split_once('/') {
                Some(("submission", role)) => terms.requirements.role(role).is_some(),
                Some(("protected", _)) => edition.protects(stage),
                Some((directory, _)) => directory == "public",
                None => file == "summary.md" && terms.requirements.summary,
            };
            if file == "score" {
                let score = text(self.file(path)?)
                    .and_then(|text| text.trim().parse().ok())
                    .filter(|score: &f64| score.is_finite());
                case.score = Some(score.ok_or_else(|| format!("{path} must hold one number, such as 0.75"))?);
            } else {
                require!(is_input, "{path}: stage `{key}` would never find {file} under /input");
                case.input.insert(file.into(), *blob);
            }
            cases.push(case);
        }
        Ok(cases)
    }
}

fn check_tree(listing: &Listing) -> Result<(), String> {
    for (path, blob) in listing {
        check_path(path)?;
        require!(blob.size_bytes <= MAX_FILE_BYTES as u64, "{path} is larger than {MAX_FILE_BYTES} bytes");
        let mut parents = path.match_indices('/').map(|(end, _)| &path[..end]);
        require!(!parents.any(|parent| listing.contains_key(parent)), "{path} lies under a file");
    }
    Ok(())
}

fn read_sealing(sealing: &manifest::Sealing, terms: &Terms) -> Result<Sealing, String> {
    let from_stage = terms.position(&sealing.from_stage).ok_or("`sealing.from_stage` names no stage")?;
    let (score_release_at, label_release_at) =
        (sealing.score_release_at.map(|at| at.0), sealing.label_release_at.0);
    require!(
        score_release_at <= Some(label_release_at),
        "`label_release_at` may not come before `score_release_at`"
    );
    require!(
        score_release_at.is_none() || from_stage + 1 == terms.stages.len(),
        "with `score_release_at`, only the last stage may be protected: reaching another would show that it passed"
    );
    Ok(Sealing { from_stage, score_release_at, label_release_at })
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
