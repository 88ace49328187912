//! Gathers what the three services have on record for each call.

use std::collections::{HashMap, VecDeque};

use anyhow::Context;
use futures::{Stream, stream};
use quittance_admission::domain::MAX_RETRIES;
use quittance_formats::{Digest, OperationId, RevisionId, RunId, SubmissionId, constraint::Score};
use quittance_proto::{
    admission::v1::{GetOperationRequest, ListOperationsRequest, Operation},
    payments::v1::{GetHoldRequest, Hold, ListHoldsRequest},
    verification::v1::{
        GetProblemRevisionRequest, GetRunRequest, GetSubmissionRequest, ListRunsRequest, RunSource, Scale,
        Submission,
    },
};
use serde::Deserialize;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Response, Status};

use crate::client::Client;

const PAGE_SIZE: i32 = 1000;
const MAX_KNOWN_SCALES: usize = 1000;

/// One call's records. Their ids have the same digits.
pub struct Case {
    pub id: OperationId,
    pub operation: Option<Operation>,
    pub hold: Option<Hold>,
    /// The last run on a call's output, or the one that won a bounty.
    pub run: Option<Run>,
    /// The scale of the run's score.
    pub scale: Option<Scale>,
    /// A bounty's winner. It is read only for a second look, which is what its absence brings about.
    pub entry: Option<Submission>,
}

/// As much of a VerificationRun as a receipt relies on.
#[derive(Deserialize)]
pub struct Run {
    pub id: RunId,
    submission_id: SubmissionId,
    pub problem_revision_id: RevisionId,
    pub score: Option<Score>,
    pub result: Option<String>,
    inputs: Inputs,
}

#[derive(Deserialize)]
struct Inputs {
    artifacts: Vec<Artifact>,
}

#[derive(Deserialize)]
struct Artifact {
    content_hash: String,
}

impl Run {
    pub fn found(&self, result: &str) -> bool {
        self.result.as_deref() == Some(result)
    }

    pub fn examined(&self, output: Digest) -> bool {
        self.inputs
            .artifacts
            .first()
            .is_some_and(|artifact| artifact.content_hash == format!("sha256:{output}"))
    }

    fn retries(&self) -> Option<u8> {
        let operation: OperationId = self.submission_id.derive();
        (0..=MAX_RETRIES).find(|retries| operation.run(*retries) == self.id)
    }
}

impl Case {
    /// Reads the hold and the run between two readings that find the operation in one state, so that
    /// all three describe that state. An operation only moves forward, and so this ends.
    pub async fn read_at_rest(client: &Client, id: OperationId) -> anyhow::Result<Self> {
        let read_operation = async || operation(client, &id.to_string()).await;
        let mut before = read_operation().await?;
        loop {
            let hold =
                if_found(client.payments().get_hold(GetHoldRequest { hold_id: id.to_string() }).await)?;
            let run = deciding_run(client, id, before.as_ref()).await?;
            let operation = read_operation().await?;
            if operation.as_ref().map(Operation::state) == before.as_ref().map(Operation::state) {
                let case = Self {
                    id,
                    operation,
                    hold: hold.and_then(|found| found.hold),
                    run,
                    scale: None,
                    entry: None,
                };
                return case.with_background(client).await;
            }
            before = operation;
        }
    }

    async fn with_background(mut self, client: &Client) -> anyhow::Result<Self> {
        let (Some(run), mut verification) = (&self.run, client.verification()) else { return Ok(self) };
        self.scale = Scales::default().of(client, run).await?;
        if self.operation.as_ref().is_some_and(|operation| operation.bounty.is_some()) {
            let request = GetSubmissionRequest { submission_id: run.submission_id.to_string() };
            self.entry = verification.get_submission(request).await?.into_inner().submission;
        }
        Ok(self)
    }
}

/// The scales of the problems that were met lately. A revision never changes.
#[derive(Default)]
struct Scales(HashMap<RevisionId, Option<Scale>>);

impl Scales {
    async fn of(&mut self, client: &Client, run: &Run) -> Result<Option<Scale>, Status> {
        let Some(id) = run.score.and(Some(run.problem_revision_id)) else { return Ok(None) };
        if let Some(known) = self.0.get(&id) {
            return Ok(known.clone());
        }
        if self.0.len() >= MAX_KNOWN_SCALES {
            self.0.clear();
        }
        let request = GetProblemRevisionRequest { problem_revision_id: id.to_string() };
        let found = if_found(client.verification().get_problem_revision(request).await)?;
        let scale = found.and_then(|found| found.revision?.contract?.scale);
        Ok(self.0.entry(id).or_insert(scale).clone())
    }
}

async fn deciding_run(
    client: &Client,
    id: OperationId,
    operation: Option<&Operation>,
) -> anyhow::Result<Option<Run>> {
    let candidates = match operation.filter(|operation| operation.bounty.is_some()) {
        Some(bounty) => Vec::from_iter(bounty.ending.as_ref().and_then(|ending| ending.run_id.parse().ok())),
        None => (0..=MAX_RETRIES).rev().map(|retries| id.run(retries)).collect(),
    };
    for run_id in candidates {
        let request = GetRunRequest { run_id: RunId::to_string(&run_id), wait: None };
        if let Some(found) = if_found(client.verification().get_run(request).await)? {
            return Ok(Some(serde_json::from_str(&found.run)?));
        }
    }
    Ok(None)
}

pub async fn operation(client: &Client, id: &str) -> Result<Option<Operation>, Status> {
    let answer = client.admission().get_operation(GetOperationRequest { operation_id: id.into() }).await;
    Ok(if_found(answer)?.and_then(|found| found.operation))
}

pub fn if_found<T>(answer: Result<Response<T>, Status>) -> Result<Option<T>, Status> {
    match answer {
        Err(status) if status.code() == Code::NotFound => Ok(None),
        answer => answer.map(|response| Some(response.into_inner())),
    }
}

/// Every call that any service knows of, newest first, with two pages of each list in memory.
pub fn all(client: &Client) -> impl Stream<Item = anyhow::Result<Case>> {
    let lists = (List::<Operation>::open(client), List::<Hold>::open(client), List::<Run>::open(client));
    stream::try_unfold((lists, Scales::default()), move |(mut lists, mut scales)| async move {
        let (operations, holds, runs) = &mut lists;
        let heads = [operations.head().await?, holds.head().await?, runs.head().await?];
        let Some(id) = heads.into_iter().flatten().max() else { return Ok(None) };
        let mut tried = Vec::new();
        while runs.head().await? == Some(id) {
            tried.extend(runs.take(id));
        }
        let run = tried.into_iter().max_by_key(Run::retries);
        let scale = match &run {
            // A failure here comes up again at the second look, which knows what to make of it.
            Some(run) => scales.of(client, run).await.unwrap_or_default(),
            None => None,
        };
        let case = Case { id, operation: operations.take(id), hold: holds.take(id), run, scale, entry: None };
        Ok(Some((case, (lists, scales))))
    })
}

/// Some records, and the token of the next page.
type Page<T> = anyhow::Result<(Vec<T>, String)>;

/// A record that its service lists newest first.
trait Listed: Sized + Send + 'static {
    fn id(&self) -> anyhow::Result<OperationId>;

    fn page(client: Client, page_token: String) -> impl Future<Output = Page<Self>> + Send;
}

/// The service reads the next page while this one is checked.
struct List<T> {
    client: Client,
    rows: VecDeque<(OperationId, T)>,
    /// Absent after the last page.
    next: Option<AbortOnDropHandle<Page<T>>>,
}

impl<T: Listed> List<T> {
    fn open(client: &Client) -> Self {
        Self { client: client.clone(), rows: VecDeque::new(), next: Some(Self::ask(client, String::new())) }
    }

    fn ask(client: &Client, page_token: String) -> AbortOnDropHandle<Page<T>> {
        AbortOnDropHandle::new(tokio::spawn(T::page(client.clone(), page_token)))
    }

    /// The id of the next row, if there is one.
    async fn head(&mut self) -> anyhow::Result<Option<OperationId>> {
        while self.rows.is_empty()
            && let Some(page) = self.next.take()
        {
            let (rows, page_token) = page.await??;
            self.next = (!page_token.is_empty()).then(|| Self::ask(&self.client, page_token));
            self.rows = rows.into_iter().map(|row| Ok((row.id()?, row))).collect::<anyhow::Result<_>>()?;
        }
        Ok(self.rows.front().map(|(id, _)| *id))
    }

    fn take(&mut self, wanted: OperationId) -> Option<T> {
        self.rows.pop_front_if(|(id, _)| *id == wanted).map(|(_, row)| row)
    }
}

impl Listed for Operation {
    fn id(&self) -> anyhow::Result<OperationId> {
        self.operation_id.parse().context("admission listed a malformed id")
    }

    async fn page(client: Client, page_token: String) -> Page<Self> {
        let request = ListOperationsRequest { page_size: PAGE_SIZE, page_token, ..Default::default() };
        let page = client.admission().list_operations(request).await?.into_inner();
        Ok((page.operations, page.next_page_token))
    }
}

impl Listed for Hold {
    fn id(&self) -> anyhow::Result<OperationId> {
        self.hold_id.parse().context("payments listed a malformed id")
    }

    async fn page(client: Client, page_token: String) -> Page<Self> {
        let request = ListHoldsRequest { page_size: PAGE_SIZE, page_token, ..Default::default() };
        let page = client.payments().list_holds(request).await?.into_inner();
        Ok((page.holds, page.next_page_token))
    }
}

impl Listed for Run {
    fn id(&self) -> anyhow::Result<OperationId> {
        Ok(self.submission_id.derive())
    }

    async fn page(client: Client, page_token: String) -> Page<Self> {
        let source = RunSource::Delivery.into();
        let request = ListRunsRequest { page_size: PAGE_SIZE, page_token, source, ..Default::default() };
        let page = client.verification().list_runs(request).await?.into_inner();
        let runs = page.runs.iter().map(|run| serde_json::from_str(run)).collect::<Result<_, _>>();
        Ok((runs.context("verification listed a malformed run")?, page.next_page_token))
    }
}
