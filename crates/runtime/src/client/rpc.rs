//! Internal RPCs that take a list and answer per item, as calls of one item each.

use std::time::Duration;

use tonic::{Code, Status};

use crate::batch::{Batcher, Lost, Work};

/// A second and third try go to other replicas, if there are any.
const ATTEMPTS: usize = 3;
const TIMEOUT: Duration = Duration::from_secs(3);
/// Large payloads get longer, at this rate.
const SLOWEST_BYTES_PER_MILLISECOND: usize = 2048;

/// An RPC that is safe to repeat, since a batch that fails is sent again.
pub trait BatchedRpc: Send + Sync + 'static {
    type Item: Clone + Send + Sync + 'static;
    type Result: Send + 'static;

    /// The queue's label in metrics.
    const NAME: &'static str = crate::batch::UNNAMED;

    fn bytes(_item: &Self::Item) -> usize {
        0
    }

    fn call(&self, items: Vec<Self::Item>) -> impl Future<Output = Result<Vec<Self::Result>, Status>> + Send;
}

pub fn batched<R: BatchedRpc>(rpc: R) -> Batcher<Calls<R>> {
    Batcher::spawn(Calls(rpc))
}

pub struct Calls<R>(R);

impl<R: BatchedRpc> Calls<R> {
    async fn attempt(&self, items: &[R::Item]) -> Result<Vec<R::Result>, Status> {
        let transfer = items.iter().map(R::bytes).sum::<usize>() / SLOWEST_BYTES_PER_MILLISECOND;
        let patience = TIMEOUT + Duration::from_millis(transfer as u64);
        let answer = tokio::time::timeout(patience, self.0.call(items.to_vec())).await;
        let results = answer.map_err(|_| Status::deadline_exceeded("no answer in time"))??;
        if results.len() == items.len() { Ok(results) } else { Err(Lost.into()) }
    }
}

impl<R: BatchedRpc> Work for Calls<R> {
    type Item = R::Item;
    type Answer = R::Result;
    type Error = Status;

    const NAME: &'static str = R::NAME;
    const IN_FLIGHT: usize = 2;

    fn bytes(item: &R::Item) -> usize {
        R::bytes(item)
    }

    async fn run(&self, items: Vec<R::Item>) -> Vec<Result<R::Result, Status>> {
        let mut attempts = 1;
        loop {
            match self.attempt(&items).await {
                Ok(results) => return results.into_iter().map(Ok).collect(),
                Err(status) if attempts < ATTEMPTS && may_pass(&status) => attempts += 1,
                Err(status) => return items.iter().map(|_| Err(status.clone())).collect(),
            }
        }
    }
}

fn may_pass(status: &Status) -> bool {
    !matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied | Code::InvalidArgument)
}

impl From<Lost> for Status {
    fn from(lost: Lost) -> Self {
        Self::unavailable(lost.to_string())
    }
}
