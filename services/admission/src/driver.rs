//! Does what the step function asks for, and tells it what happened. It decides nothing.

use std::{sync::Arc, time::Duration};

use quittance_formats::{Digest, RevisionId, Timestamp, json::Canonical};
use quittance_runtime::{db::DbError, now};
use tokio::sync::oneshot;

use crate::{
    Admission,
    dispatch::{Attempt, Meter},
    domain::{
        Advance, Answer, Command, Credentials, Effect, Event, Operation, PayloadKind, Phase, Seller, Write,
        step,
    },
    gate::Ticket,
    store::Stored,
    timeline::Timeline,
};

/// Most modules finish well within this, and their calls then end without parking.
const RUN_WAIT: Duration = Duration::from_secs(2);
const COMMIT_RETRY_DELAY: Duration = Duration::from_millis(250);

pub struct Driver<'a> {
    admission: &'a Admission,
    operation: Operation,
    ticket: Ticket,
    meter: Arc<Meter>,
    /// Told when this driver's first write is durable.
    acknowledge: Option<oneshot::Sender<()>>,
    /// What a live call has in hand, so that it reads nothing back.
    arguments: Option<Canonical>,
    output: Option<Canonical>,
    timeline: Timeline,
}

/// Where a driver left its operation.
pub struct Driven {
    pub stored: Stored,
    /// The output that passed through this driver, paid for or not.
    pub output: Option<Canonical>,
}

impl<'a> Driver<'a> {
    pub fn new(admission: &'a Admission, operation: Operation, ticket: Ticket) -> Self {
        let meter = Arc::new(Meter::new(ticket.lane.outputs.clone()));
        Self {
            admission,
            operation,
            ticket,
            meter,
            acknowledge: None,
            arguments: None,
            output: None,
            timeline: Timeline::default(),
        }
    }

    /// Takes over an operation that was read from the store.
    pub fn resume(admission: &'a Admission, operation: Operation) -> Self {
        let ticket = admission.gate.reenter(operation.seller());
        Self::new(admission, operation, ticket)
    }

    pub fn live(self, arguments: Canonical, timeline: Timeline) -> Self {
        Self { arguments: Some(arguments), timeline, ..self }
    }

    pub fn acknowledging(self, acknowledge: oneshot::Sender<()>) -> Self {
        Self { acknowledge: Some(acknowledge), ..self }
    }

    /// Drives until the operation ends or parks. Returns nothing if it was taken over, or cannot be stored.
    pub async fn run(mut self, mut event: Event) -> Option<Driven> {
        let policy = self.admission.settings.policy();
        self.timeline.follow(&self.operation, &self.admission.store).await;
        loop {
            let has_faltered = matches!(event, Event::Faltered(_));
            self.timeline.end(&event, &self.operation);
            let effect = step(&mut self.operation, event, now(), &policy)
                .inspect_err(|error| tracing::error!(operation = %self.operation.id, trace_id = self.timeline.trace_id(), %error))
                .ok()?;
            self.timeline.begin(&effect, &self.operation, &self.admission.store).await;
            let (peers, operation, trace) =
                (&self.admission.peers, &self.operation, self.timeline.traceparent());
            let happened = match effect {
                Effect::Commit(write) => {
                    self.commit(&write).await?;
                    self.acknowledge.take().map(|tell| tell.send(()));
                    match write {
                        Write::Progress { output, .. } => self.output = output.or(self.output),
                        Write::Authorize { .. } | Write::Guarded { .. } => {}
                        Write::Park { delay } if has_faltered => {
                            self.admission.gate.count_backlog(delay);
                            return Some(self.stop(None));
                        }
                        Write::Park { .. } | Write::Note => return Some(self.stop(None)),
                        Write::End { receipt } => return Some(self.stop(Some(receipt))),
                    }
                    Ok(Event::Committed)
                }
                Effect::Hold { lifetime } => {
                    peers.payments.hold(operation, lifetime, trace).await.map(Event::Held)
                }
                Effect::Call { seller, deadline } => {
                    Ok(self.call(seller, deadline).await.unwrap_or_else(|failed| failed))
                }
                Effect::Check { expected } => Ok(self.check(expected).await.unwrap_or_else(|failed| failed)),
                Effect::Verify { revision, retries, is_queued: true } => {
                    peers.verification.verify(operation, None, (revision, retries), trace).await
                }
                Effect::Verify { revision, retries, is_queued: false } => {
                    Ok(self.verify(revision, retries).await.unwrap_or_else(|failed| failed))
                }
                Effect::Judge(bounty) => peers.verification.judge(operation, &bounty).await,
                Effect::Prize(prize) => peers.payments.prize(operation, &prize, trace).await,
                Effect::Report(report) => peers.verification.report(operation, &report).await,
                Effect::Capture(cost) => {
                    peers.payments.settle(operation, Some(cost), trace).await.map(Event::Settled)
                }
                Effect::Release => peers.payments.settle(operation, None, trace).await.map(Event::Settled),
                Effect::Refund(refund) => {
                    peers.payments.refund(operation, &refund, trace).await.map(Event::Refunded)
                }
                Effect::Sign(receipt) => peers.signer.sign_receipt(&receipt, trace).await.map(Event::Signed),
            };
            event = happened.unwrap_or_else(Event::from);
        }
    }

    /// Outlasts a database that is away, since what is in hand may be a seller's only answer.
    async fn commit(&mut self, write: &Write) -> Option<()> {
        let operation = &self.operation;
        loop {
            let advance = Advance { operation: operation.clone(), write: write.clone() };
            match self.admission.store.commit(Command::Advance(advance.into())).await {
                Ok(Answer::Advanced) => return Some(()),
                Ok(Answer::Amended(amended)) => {
                    self.operation = *amended;
                    return Some(());
                }
                Ok(Answer::Rejected(rejection)) => {
                    tracing::error!(operation = %operation.id, ?rejection);
                    return None;
                }
                Ok(_) => return None,
                Err(error @ DbError::Rejected(_)) => {
                    tracing::error!(operation = %operation.id, trace_id = self.timeline.trace_id(), %error);
                    return None;
                }
                Err(_) => tokio::time::sleep(COMMIT_RETRY_DELAY).await,
            }
        }
    }

    async fn call(&mut self, seller: Arc<Seller>, deadline: Timestamp) -> Result<Event, Event> {
        let arguments = match self.arguments.take() {
            Some(arguments) => arguments,
            None => self.load(PayloadKind::Arguments).await?,
        };
        self.ticket.fit(arguments.size());
        let credentials = self.credentials(&seller).await?;
        let (operation, traceparent, meter) =
            (&self.operation, self.timeline.traceparent(), self.meter.clone());
        let call = self.admission.dispatcher.call(Attempt {
            operation,
            seller,
            credentials,
            arguments,
            deadline,
            traceparent,
            meter,
        });
        let call = self.admission.out_of_time.run_until_cancelled(call);
        let reply = self.admission.gate.idle(&mut self.ticket, call).await;
        self.meter.finish();
        reply.map(Event::Replied).ok_or_else(|| Event::Faltered("admission stopped during the call".into()))
    }

    async fn check(&mut self, expected: Digest) -> Result<Event, Event> {
        let (verification, output) = (&self.admission.peers.verification, self.stored_output().await?);
        Ok(verification.check(&self.operation, output, expected, self.timeline.traceparent()).await?)
    }

    async fn verify(&mut self, revision: RevisionId, retries: u8) -> Result<Event, Event> {
        let (verification, output) = (&self.admission.peers.verification, self.stored_output().await?);
        let (operation, trace) = (&self.operation, self.timeline.traceparent());
        let first = verification.verify(operation, Some(output), (revision, retries), trace).await?;
        let Event::Pending = first else { return Ok(first) };

        let wait = RUN_WAIT.min(self.admission.settings.lease / 2);
        let finished = verification.await_run(&operation.request.tenant, operation.id.run(retries), wait);
        self.admission.gate.idle(&mut self.ticket, finished).await?;
        Ok(verification.verify(operation, None, (revision, retries), trace).await?)
    }

    async fn stored_output(&mut self) -> Result<Canonical, Event> {
        match (&self.output, &self.operation.phase) {
            (Some(output), _) => return Ok(output.clone()),
            (None, Phase::Checking(delivery)) => self.meter.count(delivery.size, delivery.size).await,
            (None, _) => {}
        }
        self.load(PayloadKind::Output).await
    }

    async fn load(&self, kind: PayloadKind) -> Result<Canonical, Event> {
        self.found(self.admission.store.payload(self.operation.id, kind).await, "stored arguments or output")
    }

    /// Read for each attempt, so that a rotation reaches the calls that were admitted before it.
    async fn credentials(&self, seller: &Seller) -> Result<Credentials, Event> {
        let Some(id) = seller.credentials_id() else { return Ok(Credentials::default()) };
        self.found(self.admission.store.credentials(&seller.tenant, id).await, "seller's credentials")
    }

    fn found<T>(&self, read: Result<Option<T>, DbError>, what: &str) -> Result<T, Event> {
        match read {
            Ok(Some(found)) => Ok(found),
            Ok(None) => Err(Event::Contradicted(format!("its {what} are missing"))),
            Err(error) => {
                tracing::warn!(operation = %self.operation.id, trace_id = self.timeline.trace_id(), %error);
                Err(Event::Faltered("admission's database did not answer".into()))
            }
        }
    }

    fn stop(self, receipt: Option<Canonical>) -> Driven {
        if let Some(setback) = self.operation.setback.as_ref().filter(|setback| setback.is_stuck) {
            let (operation, trace_id) = (self.operation.id, self.timeline.trace_id());
            tracing::warn!(%operation, trace_id, cause = setback.cause, "an operation is stuck");
        }
        self.timeline.stop(&self.operation, receipt.is_some());
        Driven { stored: Stored { operation: self.operation, receipt }, output: self.output }
    }
}
