//! Spreads heavy work, such as checking signatures, over all cores.

use std::{num::NonZero, sync::Arc};

use futures::{Stream, StreamExt};

/// Gives what `work` makes of each batch, in order, with only a few batches in memory.
pub fn map<T: Send + 'static, U: Send + 'static>(
    batches: impl Stream<Item = anyhow::Result<T>>,
    work: impl Fn(T) -> U + Send + Sync + 'static,
) -> impl Stream<Item = anyhow::Result<U>> {
    let work = Arc::new(work);
    let tasks = batches.map(move |batch| {
        let work = work.clone();
        let task = batch.map(|batch| tokio::task::spawn_blocking(move || work(batch)));
        async { Ok(task?.await?) }
    });
    // One batch more than there are cores, so that none idles while the next is read.
    tasks.buffered(std::thread::available_parallelism().map_or(1, NonZero::get) + 1)
}
