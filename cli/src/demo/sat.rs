//! The SAT example, built into the program so that the demo and the benchmark need no checkout.

use anyhow::Context;
use bytes::Bytes;
use quittance_formats::RevisionId;
use quittance_proto::verification::v1::{FileChunk, PublishProblemRequest};
use toml_edit::{DocumentMut, value};

use crate::client::Client;

macro_rules! example_files {
    ($($path:literal),+ $(,)?) => {
        [$(($path, include_bytes!(concat!("../../../examples/sat/", $path)) as &[u8])),+]
    };
}

pub struct Published {
    pub revision: RevisionId,
    pub implementation_id: String,
}

/// Under an `alias` it has a contract of its own, so that revoking its verifier touches no other problem.
pub async fn publish(client: &Client, alias: Option<&str>) -> anyhow::Result<Published> {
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
    let mut files =
        files.map(|(path, content)| FileChunk { path: path.into(), content: Bytes::from_static(content) });
    if let Some(alias) = alias {
        let [manifest, ..] = &mut files;
        let mut problem: DocumentMut = str::from_utf8(&manifest.content)?.parse()?;
        problem["slug"] = value(alias);
        problem["contract"]["statement_md"] =
            value(format!("The assignment satisfies the instance of `{alias}`."));
        manifest.content = problem.to_string().into();
    }
    let request = tokio_stream::iter([PublishProblemRequest { files: files.into(), public: false }]);
    let published = client.verification().publish_problem(request).await?.into_inner();
    let implementation =
        published.implementations.into_iter().next().context("the answer has no verifier")?;
    Ok(Published {
        revision: published.revision.context("the answer has no revision")?.problem_revision_id.parse()?,
        implementation_id: implementation.implementation_id,
    })
}
