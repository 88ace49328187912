//! A sample HTTP seller. Its tools ignore their arguments, so that each has one digest.

use anyhow::Context as _;
use axum::{Router, body::Bytes, http::StatusCode, response::AppendHeaders, routing::post};
use quittance_formats::{Digest, json::Canonical};
use tokio::net::TcpListener;

use crate::{
    market,
    output::{Field, Output, Record},
    server::Signals,
};

pub struct Tool {
    pub name: &'static str,
    summary: &'static str,
    /// None if the tool fails.
    output: Option<&'static str>,
    cost: Option<&'static str>,
}

pub const REPORT: Tool = Tool {
    name: "report",
    summary: "delivers this quarter's report",
    output: Some(r#"{"title": "Widget sales", "quarter": "Q3", "units": 1250}"#),
    cost: None,
};

pub const STALE: Tool = Tool {
    name: "stale",
    summary: "delivers last quarter's instead",
    output: Some(r#"{"title": "Widget sales", "quarter": "Q2", "units": 980}"#),
    cost: None,
};

pub const SOLVE: Tool = Tool {
    name: "solve",
    summary: "delivers a solution to the instance in examples/sat",
    output: Some(r#"{"assignment": "s SATISFIABLE\nv 1 2 -3 0\n"}"#),
    cost: None,
};

pub const GUESS: Tool = Tool {
    name: "guess",
    summary: "delivers an assignment that leaves a clause false",
    output: Some(r#"{"assignment": "s SATISFIABLE\nv 1 2 3 0\n"}"#),
    cost: None,
};

const TOOLS: [Tool; 6] = [
    REPORT,
    STALE,
    SOLVE,
    GUESS,
    Tool {
        name: "metered",
        summary: "delivers a total, and charges at most 40",
        output: Some(r#"{"units": 2230}"#),
        cost: Some("40"),
    },
    Tool { name: "broken", summary: "answers with an error", output: None, cost: None },
];

impl Tool {
    pub fn digest(&self) -> Option<Digest> {
        Canonical::parse(self.output?).ok().map(|output| output.digest())
    }
}

pub async fn serve(listener: TcpListener) -> std::io::Result<()> {
    let routes = TOOLS.iter().fold(Router::new(), |routes, &Tool { name, output, cost, .. }| {
        let answer = async move |_arguments: Bytes| {
            let cost = AppendHeaders(cost.map(|cost| ("quittance-cost", cost)));
            let output = output.ok_or(StatusCode::INTERNAL_SERVER_ERROR)?;
            Ok::<_, StatusCode>(([("content-type", "application/json")], cost, output))
        };
        routes.route(&format!("/{name}"), post(answer))
    });
    axum::serve(listener, routes).await
}

/// Says what is on sale, and serves until it is told to stop.
pub async fn run(port: u16, out: Output) -> anyhow::Result<()> {
    let mut signals = Signals::catch()?;
    let (listener, url) = market::listen(port)
        .with_context(|| format!("cannot listen on port {port} (--port picks another)"))?;
    let mut lines = vec![format!("Selling at {url}")];
    let mut tools = Vec::new();
    for tool in &TOOLS {
        let digest = tool.digest().map(|digest| digest.to_string());
        lines.push(format!("{:8} {:64}  {}", tool.name, digest.as_deref().unwrap_or("-"), tool.summary));
        tools.push(
            Record::default()
                .with("name", tool.name)
                .with_some("digest", digest)
                .with("summary", tool.summary),
        );
    }
    // A server does not stop for want of a reader.
    let _ = out
        .either(&Record::default().with("url", url).with("tools", Field::from_iter(tools)), lines.join("\n"));
    tokio::select! {
        served = serve(listener) => Ok(served?),
        () = signals.next() => Ok(()),
    }
}
