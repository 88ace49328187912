//! Files of settings and secrets.

use std::{
    collections::HashMap,
    fs::{self, DirBuilder, File},
    io::Write,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow};
use arc_swap::ArcSwap;
use serde::de::DeserializeOwned;

const RELOAD_INTERVAL: Duration = Duration::from_millis(500);

pub fn read_toml<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    parse_toml(path, &read_text(path)?)
}

/// Reads text, without the byte-order mark that an editor may have added.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// The error names the line and the key but does not quote the line, which may hold a secret.
pub fn parse_toml<T: DeserializeOwned>(path: &Path, text: &str) -> anyhow::Result<T> {
    toml::from_str(text).map_err(|mut error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        error.set_input(None);
        let (cause, line) = (error.to_string().trim().replace('\n', " "), before.matches('\n').count());
        // Text copied from a web page has them, and they look like any other space.
        let has_no_break_space = text.lines().nth(line).is_some_and(|line| line.contains('\u{a0}'));
        let hint = if has_no_break_space { "; the line has a no-break space (U+00A0)" } else { "" };
        anyhow!("{}, line {}: {cause}{hint}", path.display(), line + 1)
    })
}

/// Makes a folder that only its owner can enter, unless it exists.
pub fn create_private_dir(path: &Path) -> anyhow::Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.with_context(|| format!("cannot make the folder {}", path.display()))
}

/// Writes a file with mode 0600, durably and all at once, so that no reader sees half of it.
pub fn write_private(path: &Path, content: &str) -> anyhow::Result<()> {
    let write = || {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        // When root makes the change, the service must still be able to read the file.
        let own = file.as_file().metadata()?;
        if let Some(old) = fs::metadata(&path).ok().filter(|old| old.uid() != own.uid()) {
            fchown(&file, Some(old.uid()), Some(old.gid()))?;
        }
        file.write_all(content.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Waits for the sole right to change `path`, which lasts until the result is dropped.
pub fn lock_beside(path: &Path) -> anyhow::Result<File> {
    let lock = File::options().create(true).append(true).mode(0o600).open(path.with_extension("lock"));
    let lock = lock.and_then(|lock| lock.lock().map(|()| lock));
    lock.with_context(|| format!("cannot change {}", path.display()))
}

/// The text of some files at one moment.
pub type Snapshot = HashMap<PathBuf, String>;

/// What some files say now. A change that does not load is logged, and the last good value stays.
pub struct Reloading<T>(Arc<ArcSwap<T>>);

impl<T: Send + Sync + 'static> Reloading<T> {
    /// Follows one TOML file.
    pub fn open<Toml>(path: PathBuf) -> anyhow::Result<Self>
    where
        Toml: DeserializeOwned + TryInto<T, Error = anyhow::Error>,
    {
        Self::follow(vec![path.clone()], move |texts| {
            parse_toml::<Toml>(&path, &texts[&path])?.try_into().with_context(|| path.display().to_string())
        })
    }

    /// Loads `paths`, and keeps reading them for as long as the value is in use.
    pub fn follow(
        paths: Vec<PathBuf>,
        load: impl Fn(&Snapshot) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<Self> {
        // The paths are read anew each time, because Kubernetes updates mounted files by swapping a link.
        let read = move || -> anyhow::Result<Snapshot> {
            paths.iter().map(|path| Ok((path.clone(), read_text(path)?))).collect()
        };
        let texts = read()?;
        let current = Arc::new(ArcSwap::from_pointee(load(&texts)?));
        let in_use = Arc::downgrade(&current);
        std::thread::spawn(move || {
            let mut seen = Some(texts);
            while let Some(current) = in_use.upgrade() {
                let latest = read();
                if latest.as_ref().ok() != seen.as_ref() {
                    seen = latest.as_ref().ok().cloned();
                    match latest.and_then(|texts| Ok((load(&texts)?, texts))) {
                        Ok((value, texts)) => {
                            current.store(Arc::new(value));
                            tracing::info!(files = ?texts.keys(), "reloaded");
                        }
                        Err(error) => tracing::error!("keeping the last good version of a file: {error:#}"),
                    }
                }
                std::thread::sleep(RELOAD_INTERVAL);
            }
        });
        Ok(Self(current))
    }

    pub fn current(&self) -> Arc<T> {
        self.0.load_full()
    }
}

impl<T> Clone for Reloading<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
