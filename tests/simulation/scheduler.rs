//! Runs tasks one step at a time, in simulated time. Sleeping is the only way that a task waits.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, Waker},
    time::Duration,
};

type Task = Pin<Box<dyn Future<Output = ()>>>;

#[derive(Default)]
pub struct Scheduler {
    elapsed: Cell<Duration>,
    /// By when each wakes, and then by when it fell asleep.
    sleepers: RefCell<BTreeMap<(Duration, u64), Task>>,
    arrivals: Cell<u64>,
    /// How long the running task has asked to sleep.
    nap: Cell<Duration>,
}

impl Scheduler {
    pub fn elapsed(&self) -> Duration {
        self.elapsed.get()
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.enqueue(Duration::ZERO, Box::pin(task));
    }

    pub async fn sleep(&self, duration: Duration) {
        self.nap.set(duration);
        let mut has_slept = false;
        poll_fn(|_| if std::mem::replace(&mut has_slept, true) { Poll::Ready(()) } else { Poll::Pending })
            .await;
    }

    /// Runs the next task until it sleeps or ends. Returns whether there was one.
    pub fn step(&self) -> bool {
        let Some(((wakes_at, _), mut task)) = self.sleepers.borrow_mut().pop_first() else { return false };
        self.elapsed.set(wakes_at);
        if task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            self.enqueue(self.nap.get(), task);
        }
        true
    }

    fn enqueue(&self, delay: Duration, task: Task) {
        self.arrivals.update(|arrivals| arrivals + 1);
        self.sleepers.borrow_mut().insert((self.elapsed() + delay, self.arrivals.get()), task);
    }
}
