//! The SAT example, built into the program so that the demo needs no checkout.

use anyhow::Context;
use bytes::Bytes;
use quittance_formats::RevisionId;
use quittance_proto::verification::v1::{FileChunk, PublishProblemRequest};

use crate::client::Client;

macro_rules! example_files {
    ($($path:literal),+ $(,)?) => {
        [$(($path, include_bytes!(concat!("../../../examples/sat/", $path)) as &[u8])),+]
    };
}

pub async fn publish(client: &Client) -> anyhow::Result<RevisionId> {
    let files = example_files![
        "problem.toml",
        "statement.md",
        "check.wasm",
        "public/instance",
        "cases/assignment_check/verified/competition_format/public/instance",
        "cases/assignment_check/verified/competition_format/submission/assignment",
        "cases/assignment_check/refuted/false_clause/public/instance",
        "cases/assignment_check/refuted/false_clause/submission/assignment",
    ];
    let files =
        files.map(|(path, content)| FileChunk { path: path.into(), content: Bytes::from_static(content) });
    let request = tokio_stream::iter([PublishProblemRequest { files: files.into(), public: false }]);
    let published = client.verification().publish_problem(request).await?.into_inner();
    Ok(published.revision.context("the answer has no revision")?.problem_revision_id.parse()?)
}
