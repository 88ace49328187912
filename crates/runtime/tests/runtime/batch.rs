//! The batcher, with work that the test finishes by hand.

use futures::future::join_all;
use quittance_runtime::batch::{Batcher, Lost, Work};
use tokio::sync::{mpsc, oneshot};

const MIB: usize = 1 << 20;

/// A batch that has started. It ends when this is told to, and panics if this is dropped.
type Started = (Vec<usize>, oneshot::Sender<()>);

/// An item is its own size, and its own answer.
struct Echo(mpsc::UnboundedSender<Started>);

impl Work for Echo {
    type Item = usize;
    type Answer = usize;
    type Error = Lost;

    const IN_FLIGHT: usize = 1;

    fn bytes(item: &usize) -> usize {
        *item
    }

    async fn run(&self, items: Vec<usize>) -> Vec<Result<usize, Lost>> {
        let (finish, finished) = oneshot::channel();
        self.0.send((items.clone(), finish)).unwrap();
        finished.await.expect("the test ends this batch");
        items.into_iter().map(Ok).collect()
    }
}

struct Bench {
    batcher: Batcher<Echo>,
    started: mpsc::UnboundedReceiver<Started>,
}

impl Bench {
    fn new() -> Self {
        let (sender, started) = mpsc::unbounded_channel();
        Self { batcher: Batcher::spawn(Echo(sender)), started }
    }

    /// Submits each item by itself. The task gives the answers.
    fn submit(&self, items: impl IntoIterator<Item = usize>) -> tokio::task::JoinHandle<Vec<Option<usize>>> {
        let submit = |item| {
            let batcher = self.batcher.clone();
            tokio::spawn(async move { batcher.submit(item).await.ok() })
        };
        let tasks = Vec::from_iter(items.into_iter().map(submit));
        tokio::spawn(async { join_all(tasks).await.into_iter().map(Result::unwrap).collect() })
    }

    async fn next(&mut self) -> Started {
        self.started.recv().await.unwrap()
    }

    /// Lets the next batch through, and returns its items.
    async fn pass(&mut self) -> Vec<usize> {
        let (items, finish) = self.next().await;
        finish.send(()).unwrap();
        items
    }
}

#[tokio::test]
async fn a_lone_item_leaves_at_once_and_those_that_queue_behind_it_share_a_batch() {
    let mut bench = Bench::new();
    let lone = bench.submit([1]);
    let (items, finish) = bench.next().await;
    assert_eq!(items, [1]);

    let queued = bench.submit([2, 3, 2]);
    finish.send(()).unwrap();
    assert_eq!(bench.pass().await, [2, 3, 2]);
    assert_eq!(lone.await.unwrap(), [Some(1)]);
    assert_eq!(queued.await.unwrap(), [2, 3, 2].map(Some));
}

#[tokio::test]
async fn batches_are_bounded_in_count_and_bytes_and_keep_their_order() {
    for (items, largest) in [(Vec::from_iter(0..1000), 256), (vec![MIB; 10], 4)] {
        let mut bench = Bench::new();
        let answers = bench.submit(items.clone());
        let mut done = Vec::new();
        while done.len() < items.len() {
            let batch = bench.pass().await;
            assert!(batch.len() <= largest, "{}", batch.len());
            done.extend(batch);
        }
        assert_eq!(done, items);
        assert_eq!(answers.await.unwrap(), Vec::from_iter(items.into_iter().map(Some)));
    }
}

#[tokio::test]
async fn a_small_item_passes_a_large_one() {
    let mut bench = Bench::new();
    let _large = bench.submit([16 * MIB]);
    let _unfinished = bench.next().await;
    let small = bench.submit([1]);
    assert_eq!(bench.pass().await, [1]);
    assert_eq!(small.await.unwrap(), [Some(1)]);
}

#[tokio::test]
async fn a_batch_that_panics_fails_its_own_items_and_no_later_ones() {
    let mut bench = Bench::new();
    let doomed = bench.submit([1]);
    drop(bench.next().await);
    assert_eq!(doomed.await.unwrap(), [None]);
    let later = bench.submit([2]);
    bench.pass().await;
    assert_eq!(later.await.unwrap(), [Some(2)]);
}
