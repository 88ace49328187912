//! The threads on which verifiers are compiled and run. Nothing else ever waits for them.

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use quittance_runtime::batch::Lost;
use tokio::sync::oneshot;

/// Schemas are compiled and applied by recursion.
pub const STACK_BYTES: usize = 64 << 20;

type Job = Box<dyn FnOnce() + Send>;

/// Unlike tokio's blocking threads, these do not hold up the exit of the process.
pub struct Pool {
    jobs: mpsc::Sender<Job>,
    pub threads: usize,
}

impl Pool {
    pub fn start(threads: NonZeroUsize) -> std::io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        let queue = Arc::new(Mutex::new(queue));
        for _ in 0..threads.get() {
            let queue = queue.clone();
            let next = move || queue.lock().recv().ok();
            let work =
                move || std::iter::from_fn(next).for_each(|job| drop(catch_unwind(AssertUnwindSafe(job))));
            std::thread::Builder::new().name("verifier".into()).stack_size(STACK_BYTES).spawn(work)?;
        }
        Ok(Self { jobs, threads: threads.get() })
    }

    /// Jobs start in order. One whose caller has left by then is skipped, and one that panics is [`Lost`].
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Result<T, Lost> {
        let (sender, answer) = oneshot::channel();
        let job = move || {
            if !sender.is_closed() {
                let _ = sender.send(job());
            }
        };
        self.jobs.send(Box::new(job)).map_err(|_| Lost)?;
        answer.await.map_err(|_| Lost)
    }
}
