//! Files for the verification service: named on the command line, and sent in pieces.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, ensure};
use bytes::Bytes;
use clap::Args;
use quittance_proto::verification::v1::{ArtifactChunk, SubmitRequest};
use quittance_verification::domain::{execution::MAX_FILE_BYTES, submission::Answer};

use crate::input;

const PIECE_BYTES: usize = 1 << 20;

/// `NAME=FILE`.
#[derive(Clone)]
pub struct NamedFile(String, PathBuf);

impl FromStr for NamedFile {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=').map(|(name, path)| (name.trim(), path)) {
            Some((name, path)) if !name.is_empty() && !path.is_empty() => Ok(Self(name.into(), path.into())),
            _ => Err("must be a name, `=` and a file, such as assignment=solver.out"),
        }
    }
}

impl NamedFile {
    pub fn read_all(files: &[Self]) -> anyhow::Result<BTreeMap<&str, Bytes>> {
        let mut contents = BTreeMap::new();
        for Self(name, path) in files {
            ensure!(contents.insert(name.as_str(), read_file(path)?).is_none(), "`{name}` is given twice");
        }
        Ok(contents)
    }
}

pub fn read_file(path: &Path) -> anyhow::Result<Bytes> {
    let content = input::read(path)?;
    ensure!(
        content.len() <= MAX_FILE_BYTES,
        "{} is over the limit of {} MiB",
        input::name(path),
        MAX_FILE_BYTES >> 20
    );
    Ok(content.into())
}

/// An empty file is one empty piece.
pub fn pieces(content: &Bytes) -> impl Iterator<Item = Bytes> {
    let starts = (0..content.len().max(1)).step_by(PIECE_BYTES);
    starts.map(|start| content.slice(start..content.len().min(start + PIECE_BYTES)))
}

/// What a participant hands in.
#[derive(Args)]
pub struct Work {
    /// Fill the contract's role ROLE with FILE; - is stdin
    #[arg(long = "artifact", value_name = "ROLE=FILE")]
    artifacts: Vec<NamedFile>,
    /// A description of the work or, where the contract takes text, the answer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    summary: Option<String>,
    /// The same, from a file
    #[arg(long, value_name = "FILE", conflicts_with = "summary")]
    summary_file: Option<PathBuf>,
}

impl Work {
    pub fn is_given(&self) -> bool {
        !self.artifacts.is_empty() || self.summary.is_some() || self.summary_file.is_some()
    }

    pub fn read(&self) -> anyhow::Result<Answer> {
        let from_file = self.summary_file.as_deref().map(input::read_text).transpose()?;
        let summary_md =
            from_file.map(|text| text.replace("\r\n", "\n")).or(self.summary.clone()).unwrap_or_default();
        let artifact = |(role, content): (&str, _)| {
            anyhow::Ok((role.parse().with_context(|| format!("the role `{role}`"))?, content))
        };
        let artifacts =
            NamedFile::read_all(&self.artifacts)?.into_iter().map(artifact).collect::<Result<_, _>>()?;
        Ok(Answer { summary_md, artifacts })
    }
}

/// The messages of one submission: `first` with the summary and the first piece, and then the other pieces.
pub fn submission(first: SubmitRequest, answer: &Answer) -> Vec<SubmitRequest> {
    let mut chunks = answer.artifacts.iter().flat_map(|(role, content)| {
        pieces(content).map(move |content| ArtifactChunk { role: role.to_string(), content })
    });
    let first = SubmitRequest {
        summary_md: answer.summary_md.clone(),
        artifacts: chunks.next().into_iter().collect(),
        ..first
    };
    let rest = chunks.map(|chunk| SubmitRequest { artifacts: vec![chunk], ..Default::default() });
    [first].into_iter().chain(rest).collect()
}
