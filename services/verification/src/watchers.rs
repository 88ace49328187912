//! Tells those who wait for a run that this replica has finished it.

use std::collections::HashMap;

use parking_lot::Mutex;
use quittance_formats::RunId;
use tokio::sync::watch;

use crate::domain::run::Run;

#[derive(Default)]
pub struct Watchers(Mutex<HashMap<RunId, watch::Sender<Option<Run>>>>);

pub struct Watch<'a> {
    watchers: &'a Watchers,
    id: RunId,
    receiver: watch::Receiver<Option<Run>>,
}

impl Watchers {
    /// Watch first and read second, so that the news cannot fall between the two.
    pub fn watch(&self, id: RunId) -> Watch<'_> {
        Watch { watchers: self, id, receiver: self.0.lock().entry(id).or_default().subscribe() }
    }

    pub fn announce(&self, finished: &Run) {
        if let Some(sender) = self.0.lock().get(&finished.id) {
            sender.send_replace(Some(finished.clone()));
        }
    }
}

impl Watch<'_> {
    pub async fn finished(&mut self) -> Option<Run> {
        self.receiver.wait_for(Option::is_some).await.ok()?.clone()
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut watched = self.watchers.0.lock();
        // Unsubscribed under the lock, so that of two that leave together, one sees that it is the last.
        self.receiver = watch::channel(None).1;
        if watched.get(&self.id).is_some_and(watch::Sender::is_closed) {
            watched.remove(&self.id);
        }
    }
}
