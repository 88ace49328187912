//! Between the domain's values and the API's.

use std::time::Duration;

use quittance_formats::json::Canonical;
use quittance_proto::convert::timestamp;
use quittance_proto::verification::v1 as api;
use quittance_runtime::problem::{Problem, checked};

use crate::domain::Outcome;
use crate::domain::contract::{Better, Contract, Method, Scale, StageKind};
use crate::domain::document::Sha256;
use crate::domain::problem::{Implementation, Lineage, PROTECTED, Revision};
use crate::domain::projection::Seal;
use crate::domain::run::Revocation;
use crate::domain::submission::Submission;

impl From<Outcome> for api::RunResult {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Verified => Self::Verified,
            Outcome::Refuted => Self::Refuted,
            Outcome::Inconclusive => Self::Inconclusive,
            Outcome::Error => Self::Error,
        }
    }
}

pub fn outcome(result: i32) -> Result<Option<Outcome>, Problem> {
    Ok(match checked("result", result)? {
        api::RunResult::Unspecified => None,
        api::RunResult::Verified => Some(Outcome::Verified),
        api::RunResult::Refuted => Some(Outcome::Refuted),
        api::RunResult::Inconclusive => Some(Outcome::Inconclusive),
        api::RunResult::Error => Some(Outcome::Error),
    })
}

pub fn wait(wait: Option<prost_types::Duration>) -> Result<Duration, Problem> {
    checked("wait", wait.unwrap_or_default())
}

/// The specification counts code points.
pub fn check_text(field: &str, text: &str, most: usize) -> Result<(), Problem> {
    if text.trim().is_empty() {
        return Err(Problem::missing(field));
    }
    if text.chars().nth(most).is_some() {
        return Err(Problem::invalid(field, format_args!("may have at most {most} characters")));
    }
    Ok(())
}

pub fn revision(revision: &Revision, seal: Option<Seal>) -> api::ProblemRevision {
    let Revision { edition, contract: pinned, .. } = revision;
    let files = edition.files.iter().filter(|(path, _)| seal.is_none() || !path.starts_with(PROTECTED));
    let files = files.map(|(path, blob)| api::ProblemFile {
        path: path.clone(),
        content_hash: Sha256(blob.content_hash).to_string(),
        size_bytes: blob.size_bytes,
    });
    api::ProblemRevision {
        problem_revision_id: revision.id.to_string(),
        slug: revision.slug.clone(),
        number: revision.number,
        author_user_id: revision.author.to_string(),
        statement_md: edition.statement_md.clone(),
        contract: Some(contract(pinned, seal)),
        files: files.collect(),
        sealing: edition.sealing.map(|sealing| api::SealingPolicy {
            from_stage: pinned.terms.stages[sealing.from_stage].key.to_string(),
            score_release_at: sealing.score_release_at.map(timestamp),
            label_release_at: Some(timestamp(sealing.label_release_at)),
        }),
        max_submissions: edition.max_submissions,
        public: edition.public,
        created_at: Some(timestamp(revision.created_at)),
    }
}

fn contract(Contract { id, version, terms, .. }: &Contract, seal: Option<Seal>) -> api::VerifierContract {
    let roles = terms.requirements.roles.iter();
    let roles = roles.map(|role| api::Role {
        name: role.name.to_string(),
        required: role.required,
        max_bytes: role.max_bytes,
    });
    let stages = terms.stages.iter().enumerate().map(|(position, stage)| {
        let (kind, terms) = match &stage.method {
            Method::Sandbox(verifier) => (StageKind::Sandbox, Canonical::of(verifier)),
            Method::Review(protocol) => (StageKind::Review, protocol.snapshot()),
            Method::External(source) => (StageKind::External, Canonical::of(source)),
        };
        let terms =
            if seal.is_some_and(|seal| seal.covers(position)) { String::new() } else { terms.to_string() };
        api::Stage { stage_key: stage.key.to_string(), kind: kind.to_string(), terms }
    });
    api::VerifierContract {
        verifier_contract_id: id.to_string(),
        version: *version,
        statement_md: terms.statement_md.clone(),
        roles: roles.collect(),
        summary_required: terms.requirements.summary,
        stages: stages.collect(),
        scale: terms.scale.as_ref().map(scale),
    }
}

pub fn scale(scale: &Scale) -> api::Scale {
    api::Scale {
        stage_key: scale.stage.to_string(),
        min: scale.min,
        max: scale.max,
        higher_is_better: scale.better == Better::Higher,
        unit: scale.unit.clone(),
    }
}

/// Cases are named only for stages before `first_sealed`.
pub fn implementations(
    revision: &Revision,
    all: &[Implementation],
    first_sealed: usize,
) -> Vec<api::Implementation> {
    let describe = |each: &Implementation| {
        let is_open =
            revision.contract.terms.position(&each.stage_key).is_some_and(|stage| stage < first_sealed);
        api::Implementation {
            implementation_id: each.id.to_string(),
            stage_key: each.stage_key.to_string(),
            version: each.version,
            content_hash: Sha256(each.content_hash).to_string(),
            passed_cases: each
                .passed
                .iter()
                .filter(|_| is_open)
                .map(|case| format!("{}/{}", case.expected, case.name))
                .collect(),
            current: Lineage::of(&each.stage_key, all).current().is_some_and(|current| current.id == each.id),
            revocation: each.revocation.as_ref().map(revocation),
            created_at: Some(timestamp(each.created_at)),
        }
    };
    all.iter().map(describe).collect()
}

pub fn revocation(Revocation { at, by, reason_md }: &Revocation) -> api::Revocation {
    api::Revocation {
        revoked_at: Some(timestamp(*at)),
        revoked_by_user_id: by.into(),
        reason_md: reason_md.clone(),
    }
}

pub fn submission(submission: Submission, with_summary: bool) -> api::Submission {
    let (bounty_id, payee) = submission.entry().map_or_default(|(id, payee)| (id.to_string(), payee.into()));
    let Submission { id, attempt, summary_md, artifacts, created_at, withdrawn_at, .. } = submission;
    let artifacts = artifacts.iter().map(|artifact| api::Artifact {
        artifact_id: artifact.id.to_string(),
        role: artifact.role.to_string(),
        content_hash: Sha256(artifact.content_hash).to_string(),
        size_bytes: artifact.size_bytes,
    });
    api::Submission {
        submission_id: id.to_string(),
        attempt: Some(api::Attempt {
            attempt_id: attempt.id().to_string(),
            problem_revision_id: attempt.revision_id.to_string(),
            user_id: attempt.user.to_string(),
            on_behalf_of: attempt.on_behalf_of.as_ref().map_or_default(Into::into),
        }),
        summary_md: if with_summary { summary_md } else { String::new() },
        artifacts: artifacts.collect(),
        created_at: Some(timestamp(created_at)),
        withdrawn_at: withdrawn_at.map(timestamp),
        bounty_id,
        payee,
    }
}
