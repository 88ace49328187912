//! Reads a problem folder, and refuses whatever could not be run as written.

macro_rules! require {
    ($holds:expr, $($otherwise:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($otherwise)+));
        }
    };
}

mod cases;
pub mod manifest;
mod terms;

use std::collections::HashMap;

use bytes::Bytes;
use quittance_formats::Digest;

use self::manifest::{MANIFEST, Manifest};
use super::builtin::EXPECTED_DIGEST_PATHS;
use super::contract::{Builtin, Method, Scale, Terms, Verifier};
use super::execution::{Files, MAX_FILE_BYTES};
use super::finding::Outcome;
use super::ids::Key;
use super::problem::{Blob, Case, Edition, Listing, PROTECTED, Sealing};
use super::text;

pub const STATEMENT: &str = "statement.md";
/// The directories of a folder that are published whole.
pub const DIRECTORIES: [&str; 3] = ["public", "protected", "cases"];
pub const MAX_FOLDER_FILES: usize = 2_000;
pub const MAX_FOLDER_BYTES: usize = 256 << 20;

const MAX_TEXT_BYTES: usize = 256 << 10;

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
    pub key: Key,
    /// Set for the scoring stage.
    pub scale: Option<Scale>,
    pub verifier: Verifier,
    pub content_hash: Digest,
    pub cases: Vec<Case>,
}

pub const SLUG_RULE: &str = "must be 1 to 80 lowercase letters, digits or any of `-_.`";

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
        require!(is_slug(&slug), "`slug` {SLUG_RULE}");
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
            candidates.push(Candidate {
                stage: position,
                key: stage.key.clone(),
                scale: terms.scale_of(&stage.key).cloned(),
                verifier: verifier.clone(),
                content_hash,
                cases,
            });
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
