//! The state that the API, the pages and the workers share.

use std::sync::OnceLock;

use anyhow::Context;
use quittance_formats::Digest;
use quittance_runtime::db::Database;

use crate::Settings;
use crate::domain::step::Host;
use crate::store::Store;

pub struct Service {
    pub store: Store,
    pub settings: Settings,
    pub host: Host,
}

impl Service {
    pub async fn start(database: Database, settings: Settings) -> anyhow::Result<Self> {
        let image = tokio::task::spawn_blocking(runtime_image).await??;
        Ok(Self {
            store: Store::new(database),
            settings,
            host: Host { image, backend: crate::sandbox::BACKEND },
        })
    }
}

/// The hash of this executable, which is the whole runtime of every stage.
fn runtime_image() -> anyhow::Result<Digest> {
    static IMAGE: OnceLock<Result<Digest, String>> = OnceLock::new();
    let hash = || std::env::current_exe().and_then(std::fs::File::open).and_then(Digest::of_reader);
    let image = IMAGE.get_or_init(|| hash().map_err(|error| error.to_string()));
    image.clone().map_err(anyhow::Error::msg).context("cannot hash the running executable")
}
