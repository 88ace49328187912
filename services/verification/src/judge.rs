//! Executes one sandbox stage on one input, by module or by built-in. Everything here blocks.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use moka::sync::Cache;
use quittance_formats::Digest;

use crate::domain::builtin::check_digest;
use crate::domain::contract::{Builtin, Scale, Verifier};
use crate::domain::execution::{Files, Limits, Report};
use crate::domain::finding::{Finding, Outcome};
use crate::domain::folder::Candidate;
use crate::domain::ids::Key;
use crate::domain::problem::{Blob, Case};
use crate::domain::schema::Schema;
use crate::sandbox::{Program, Sandbox};

const CACHED_MODULES: u64 = 128;
const CACHED_SCHEMAS: u64 = 1024;

pub type Blobs = HashMap<Digest, Bytes>;

/// Compiles each verifier once. Scopes share nothing, so that a quick answer cannot tell one tenant
/// what another has published.
pub struct Compiler {
    sandbox: Sandbox,
    programs: Cache<(String, Digest), Program>,
    schemas: Cache<(String, Digest), Arc<Schema>>,
}

impl Compiler {
    pub fn new() -> anyhow::Result<Self> {
        Ok(Self {
            sandbox: Sandbox::new()?,
            programs: Cache::new(CACHED_MODULES),
            schemas: Cache::new(CACHED_SCHEMAS),
        })
    }

    pub fn compiled(&self, scope: &str, content_hash: Digest) -> Option<Program> {
        self.programs.get(&(scope.to_owned(), content_hash))
    }

    pub fn schema(&self, scope: &str, schema: &str) -> Result<Arc<Schema>, String> {
        let compile = || Schema::compile(schema).map(Arc::new);
        self.schemas
            .try_get_with((scope.to_owned(), Digest::of(schema)), compile)
            .map_err(Arc::unwrap_or_clone)
    }

    /// `blobs` must hold the module, if the verifier is one.
    pub fn prepare(
        &self,
        scope: &str,
        verifier: &Verifier,
        content_hash: Digest,
        blobs: &Blobs,
    ) -> Result<Judge, String> {
        Ok(match verifier {
            Verifier::Module(limits) => {
                let source = || blobs.get(&content_hash).ok_or("the module is missing");
                let compile = || self.sandbox.compile(source()?).map_err(|error| error.to_string());
                let program = self.programs.try_get_with((scope.to_owned(), content_hash), compile);
                Judge::Module(program.map_err(Arc::unwrap_or_clone)?, *limits)
            }
            Verifier::Builtin(Builtin::Digest) => Judge::Digest,
            Verifier::Builtin(Builtin::JsonSchema { role, schema }) => {
                Judge::Schema(self.schema(scope, schema)?, role.clone())
            }
        })
    }

    /// Like [`Compiler::prepare`], with an objection for an error.
    pub fn admit(&self, scope: &str, candidate: &Candidate, blobs: &Blobs) -> Result<Judge, String> {
        let judge = self.prepare(scope, &candidate.verifier, candidate.content_hash, blobs);
        judge.map_err(|fault| format!("stage `{}`: the module is refused: {fault:.400}", candidate.key))
    }
}

/// The files of a listing, with their bytes.
pub fn fill<'a>(listing: impl IntoIterator<Item = (&'a String, &'a Blob)>, blobs: &Blobs) -> Files {
    let file = |(path, blob): (&String, &Blob)| Some((path.clone(), blobs.get(&blob.content_hash)?.clone()));
    listing.into_iter().filter_map(file).collect()
}

/// A verifier that is ready to run.
#[derive(Clone)]
pub enum Judge {
    Module(Program, Limits),
    Digest,
    Schema(Arc<Schema>, Key),
}

impl Judge {
    /// Why this verifier fails one of `candidate`'s cases, if it does.
    pub fn objection(&self, candidate: &Candidate, case: &Case, blobs: &Blobs) -> Option<String> {
        let found = self.run(&fill(&case.input, blobs), candidate.scale.as_ref()).finding;
        Some(format!("stage `{}`: {}", candidate.key, case.objection(&found)?))
    }

    /// `scale` is given for the scoring stage. A panic of ours is an `error`, like any other failure.
    pub fn run(&self, input: &Files, scale: Option<&Scale>) -> Report {
        let run = || match self {
            Self::Module(program, limits) => Report::of(program.run(input, limits), scale),
            Self::Digest => timed(|| check_digest(input)),
            Self::Schema(schema, role) => timed(|| match input.get(&format!("submission/{role}")) {
                Some(document) => schema.check(document),
                None => Finding::new(Outcome::Inconclusive, format!("There is no `{role}` to check.")),
            }),
        };
        catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Report::failure("the sandbox panicked"))
    }
}

fn timed(builtin: impl FnOnce() -> Finding) -> Report {
    let started = Instant::now();
    let finding = builtin();
    Report { duration: Some(started.elapsed()), ..Report::new(finding, Some(0)) }
}
