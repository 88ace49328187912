//! The state that the API, the pages and the workers share.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use quittance_formats::Digest;
use quittance_runtime::db::Database;
use tokio::sync::{Notify, Semaphore};

use crate::Settings;
use crate::domain::run::{Progress, Run};
use crate::domain::step::Host;
use crate::error::Result;
use crate::judge::Compiler;
use crate::pool::Pool;
use crate::store::{Change, Store};
use crate::watchers::Watchers;

/// How many bytes all uploads together may hold in memory.
const UPLOAD_BYTES: usize = 1 << 30;

pub struct Service {
    pub store: Store,
    pub settings: Settings,
    pub host: Host,
    pub compiler: Arc<Compiler>,
    pub pool: Pool,
    /// For the schema checks of paid calls, which take little work and must not queue behind modules.
    pub quick_pool: Pool,
    pub watchers: Watchers,
    /// Rung when a run becomes ready, so that the workers need not poll for it.
    pub ready: Notify,
    pub upload_bytes: Semaphore,
    /// Bounds how many large submissions wait in memory for a thread of the pool.
    pub loaded_submissions: Semaphore,
}

impl Service {
    pub async fn open(database: Database, settings: Settings) -> anyhow::Result<Self> {
        let image = tokio::task::spawn_blocking(runtime_image).await??;
        let host = Host { image, backend: crate::sandbox::BACKEND };
        let workers =
            settings.workers.or(std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
        Ok(Self {
            store: Store::new(database, host, settings.lease),
            host,
            compiler: Arc::new(Compiler::new()?),
            pool: Pool::start(workers)?,
            quick_pool: Pool::start(workers)?,
            watchers: Watchers::default(),
            ready: Notify::new(),
            upload_bytes: Semaphore::new(UPLOAD_BYTES),
            loaded_submissions: Semaphore::new(2 * workers.get()),
            settings,
        })
    }

    /// Applies an event to a run, durably.
    pub async fn change(&self, change: Change) -> Result<Run> {
        let run = self.store.changes.submit(change).await??;
        self.announce(&run);
        Ok(run)
    }

    /// Tells whoever has something to do now that `run` is stored as it is.
    pub fn announce(&self, run: &Run) {
        match run.progress {
            Progress::Ready => self.ready.notify_one(),
            Progress::Finished(_) => self.watchers.announce(run),
            Progress::Executing { .. } | Progress::Waiting { .. } => {}
        }
    }
}

/// The hash of this executable, which is the whole runtime of every stage.
fn runtime_image() -> anyhow::Result<Digest> {
    static IMAGE: OnceLock<Result<Digest, String>> = OnceLock::new();
    let hash = || std::env::current_exe().and_then(std::fs::File::open).and_then(Digest::of_reader);
    let image = IMAGE.get_or_init(|| hash().map_err(|error| error.to_string()));
    image.clone().map_err(anyhow::Error::msg).context("cannot hash the running executable")
}
