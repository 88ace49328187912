//! The one batcher behind every internal RPC and every store.
//!
//! It sends whatever queued up while earlier batches were in flight and never waits on a timer, so a
//! lone item pays no delay. Large items have a lane of their own, so that small ones pass them.

use std::{sync::Arc, time::Instant};

use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::telemetry::QueueMetrics;

const QUEUE_LENGTH: usize = 4096;
const MAX_ITEMS: usize = 256;
/// A batch closes once it has reached this size.
const FULL_BYTES: usize = 4 << 20;
const LARGE_ITEM_BYTES: usize = 256 << 10;
pub(crate) const UNNAMED: &str = "unnamed";

pub trait Work: Send + Sync + 'static {
    type Item: Send + 'static;
    type Answer: Send + 'static;
    type Error: From<Lost> + Send + 'static;

    /// The queue's label in metrics.
    const NAME: &'static str = UNNAMED;
    /// How many batches a lane runs at once. With one, a lane's items are done in order.
    const IN_FLIGHT: usize;

    /// The size of the item's payload, if it has one.
    fn bytes(item: &Self::Item) -> usize;

    /// Does a batch, and answers each item in order.
    fn run(
        &self,
        items: Vec<Self::Item>,
    ) -> impl Future<Output = Vec<Result<Self::Answer, Self::Error>>> + Send;
}

/// An item got no answer, and may or may not have been done.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("the batch ended without an answer")]
pub struct Lost;

type Reply<W> = Result<<W as Work>::Answer, <W as Work>::Error>;
type Queued<W> = (<W as Work>::Item, oneshot::Sender<Reply<W>>);

pub struct Batcher<W: Work> {
    small: mpsc::Sender<Queued<W>>,
    large: mpsc::Sender<Queued<W>>,
}

impl<W: Work> Batcher<W> {
    /// Starts the lanes, which end when the last clone of the batcher is dropped.
    pub fn spawn(work: W) -> Self {
        let work = Arc::new(work);
        let lanes = [(); 2].map(|()| mpsc::channel(QUEUE_LENGTH));
        let senders = lanes.each_ref().map(|(sender, _)| sender.downgrade());
        let depth = move || {
            senders
                .iter()
                .flat_map(mpsc::WeakSender::upgrade)
                .map(|lane| QUEUE_LENGTH - lane.capacity())
                .sum()
        };
        let metrics = Arc::new(QueueMetrics::new(W::NAME, depth));
        let [small, large] = lanes.map(|(sender, queue)| {
            tokio::spawn(run_lane(work.clone(), queue, metrics.clone()));
            sender
        });
        Self { small, large }
    }

    /// Waits for room in the queue, and then for the answer. A queued item is done even if the caller leaves.
    pub async fn submit(&self, item: W::Item) -> Reply<W> {
        self.enqueue(item).await.await.map_err(|_| Lost)?
    }

    /// Queues `items` in order, and returns their answers in order.
    pub async fn submit_all(&self, items: Vec<W::Item>) -> Vec<Reply<W>> {
        // Unconstrained, so that the scheduler does not cut one list into several batches.
        tokio::task::unconstrained(async {
            let mut receivers = Vec::with_capacity(items.len());
            for item in items {
                receivers.push(self.enqueue(item).await);
            }
            let mut answers = Vec::with_capacity(receivers.len());
            for receiver in receivers {
                answers.push(receiver.await.unwrap_or_else(|_| Err(Lost.into())));
            }
            answers
        })
        .await
    }

    async fn enqueue(&self, item: W::Item) -> oneshot::Receiver<Reply<W>> {
        let lane = if W::bytes(&item) < LARGE_ITEM_BYTES { &self.small } else { &self.large };
        let (sender, receiver) = oneshot::channel();
        // A closed lane drops the sender, which the receiver reports.
        let _ = lane.send((item, sender)).await;
        receiver
    }
}

impl<W: Work> Clone for Batcher<W> {
    fn clone(&self) -> Self {
        Self { small: self.small.clone(), large: self.large.clone() }
    }
}

async fn run_lane<W: Work>(work: Arc<W>, mut queue: mpsc::Receiver<Queued<W>>, metrics: Arc<QueueMetrics>) {
    let slots = Arc::new(Semaphore::new(W::IN_FLIGHT));
    while let (Ok(slot), Some(first)) = (slots.clone().acquire_owned().await, queue.recv().await) {
        // Tasks that are already runnable get to join this batch.
        tokio::task::yield_now().await;
        let (items, senders) = fill::<W>(first, &mut queue);
        let (work, metrics, started) = (work.clone(), metrics.clone(), Instant::now());
        tokio::spawn(async move {
            let answers = work.run(items).await;
            drop(slot);
            metrics.record(senders.len(), started.elapsed());
            for (sender, answer) in senders.into_iter().zip(answers) {
                let _ = sender.send(answer);
            }
        });
    }
}

fn fill<W: Work>(
    first: Queued<W>,
    queue: &mut mpsc::Receiver<Queued<W>>,
) -> (Vec<W::Item>, Vec<oneshot::Sender<Reply<W>>>) {
    let mut bytes = W::bytes(&first.0);
    let more = std::iter::from_fn(|| {
        let next = (bytes < FULL_BYTES).then(|| queue.try_recv().ok())??;
        bytes += W::bytes(&next.0);
        Some(next)
    });
    std::iter::once(first).chain(more).take(MAX_ITEMS).unzip()
}
