//! Reads the part of a problem folder that is published.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use clap::Args;
use quittance_verification::domain::{
    execution::Files,
    folder::{
        DIRECTORIES, MAX_FOLDER_BYTES, MAX_FOLDER_FILES, STATEMENT, check_path,
        manifest::{MANIFEST, Manifest},
    },
};

use crate::{
    failure::Next,
    upload::{NamedFile, read_file},
};

pub const MEND: Next =
    Next("mend the folder; docs/verifiers.md describes it, and examples/sat is one that works");

#[derive(Args)]
pub struct Folder {
    /// The folder that holds problem.toml
    #[arg(value_name = "DIR")]
    root: PathBuf,
    /// Add FILE as public/NAME, in place of any that the folder has
    #[arg(long = "input", value_name = "NAME=FILE")]
    inputs: Vec<NamedFile>,
}

impl Folder {
    /// Hidden files are left out, and so is whatever the manifest does not name, such as a verifier's source.
    pub fn read(&self) -> anyhow::Result<Files> {
        let mut found = Found { root: &self.root, files: Files::new(), bytes: 0 };
        found.add(MANIFEST)?;
        let manifest = found.files.get(MANIFEST).with_context(|| format!("{MANIFEST} is not a file"))?;
        let manifest = Manifest::parse(manifest).map_err(anyhow::Error::msg).context(MEND)?;
        let directories =
            DIRECTORIES.into_iter().filter(|name| self.root.join(name).symlink_metadata().is_ok());
        for path in manifest.named_files().chain([STATEMENT]).chain(directories) {
            found.add(path)?;
        }
        for (name, content) in NamedFile::read_all(&self.inputs)? {
            found.files.insert(format!("public/{name}"), content);
        }
        Ok(found.files)
    }
}

struct Found<'a> {
    root: &'a Path,
    files: Files,
    bytes: usize,
}

impl Found<'_> {
    /// Adds a file, or all that is under a directory.
    fn add(&mut self, path: &str) -> anyhow::Result<()> {
        check_path(path).map_err(anyhow::Error::msg)?;
        let place = self.root.join(path);
        // A link could publish a file that the author never meant to.
        if let Some(link) = place.ancestors().take(path.split('/').count()).find(|place| place.is_symlink()) {
            bail!("{} is a symbolic link; put the file itself in the folder", link.display());
        }
        let unreadable = || format!("cannot read {}", place.display());
        let metadata = fs::metadata(&place).with_context(unreadable)?;
        if metadata.is_dir() {
            for entry in fs::read_dir(&place).with_context(unreadable)? {
                let name = entry.with_context(unreadable)?.file_name();
                let name =
                    name.to_str().with_context(|| format!("a name in {} is not UTF-8", place.display()))?;
                if !name.starts_with('.') {
                    self.add(&format!("{path}/{name}"))?;
                }
            }
        } else if !self.files.contains_key(path) {
            ensure!(metadata.is_file(), "{} is not an ordinary file", place.display());
            let content = read_file(&place)?;
            self.bytes += content.len();
            self.files.insert(path.into(), content);
            ensure!(
                self.files.len() <= MAX_FOLDER_FILES,
                "the folder is over the limit of {MAX_FOLDER_FILES} files"
            );
            ensure!(
                self.bytes <= MAX_FOLDER_BYTES,
                "the folder is over the limit of {} MiB",
                MAX_FOLDER_BYTES >> 20
            );
        }
        Ok(())
    }
}
