//! Files and values that the user gives.

use std::{
    fs::{File, Metadata},
    io::{Read, Seek, stdin},
    path::Path,
};

use anyhow::{Context, bail, ensure};
use quittance_formats::{
    Currency, Digest, NameError,
    json::{self, Canonical},
};
use quittance_runtime::MAX_INTERNAL_MESSAGE_BYTES;

/// No service can be set to take more.
pub const MAX_BYTES: usize = MAX_INTERNAL_MESSAGE_BYTES;

/// Opens a file, or stdin for `-`.
pub fn open(path: &Path) -> anyhow::Result<Box<dyn Read>> {
    Ok(if path == "-" {
        Box::new(stdin())
    } else {
        Box::new(File::open(path).with_context(|| cannot_read(path))?)
    })
}

pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    read_rest(open(path)?, path)
}

/// Reads to its end the `source` that was opened at `path`.
pub fn read_rest(source: impl Read, path: &Path) -> anyhow::Result<Vec<u8>> {
    let read = || {
        let mut bytes = Vec::new();
        source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= MAX_BYTES, "it is over the limit of {} MiB", MAX_BYTES >> 20);
        Ok(bytes)
    };
    read().with_context(|| cannot_read(path))
}

pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", name(path))
}

/// Reads text, without the byte-order mark that an editor may have added.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let text = String::from_utf8(read(path)?).with_context(|| format!("{} is not UTF-8", name(path)))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// Reads `file:PATH` or `env:VARIABLE`. Anything else may be the secret itself, and so is not quoted.
pub fn secret(source: &str) -> anyhow::Result<String> {
    let (text, place) = match source.split_once(':') {
        Some(("file", path)) => (read_text(path.as_ref())?, name(path.as_ref())),
        Some(("env", variable)) => {
            let place = format!("the variable {variable}");
            (
                std::env::var(variable)
                    .ok()
                    .with_context(|| format!("{place} is not set, or is not UTF-8"))?,
                place,
            )
        }
        _ => bail!("give file:PATH or env:VARIABLE, and never a secret itself, which others could see"),
    };
    ensure!(!text.trim().is_empty(), "{place} is empty");
    Ok(text.trim().into())
}

pub fn read_json(path: &Path, max_depth: usize) -> anyhow::Result<Canonical> {
    parse_json(&read(path)?, path, max_depth)
}

/// The digest of what [`read_json`] returns. A regular file is read whole only to say what is wrong with it.
pub fn digest_json(path: &Path, max_depth: usize) -> anyhow::Result<Digest> {
    let size = path.metadata().ok().filter(Metadata::is_file).and_then(|file| file.len().try_into().ok());
    let Some(size @ ..=MAX_BYTES) = size.filter(|_| path != "-") else {
        return Ok(read_json(path, max_depth)?.digest());
    };
    let mut file = File::open(path).with_context(|| cannot_read(path))?;
    if let Some(digest) = json::streamed_digest(&file, size, max_depth) {
        return Ok(digest);
    }
    file.rewind().with_context(|| cannot_read(path))?;
    Ok(parse_json(&read_rest(file, path)?, path, max_depth)?.digest())
}

pub fn parse_json(bytes: &[u8], path: &Path, max_depth: usize) -> anyhow::Result<Canonical> {
    Canonical::parse_within(bytes, max_depth).with_context(|| format!("cannot read {} as JSON", name(path)))
}

pub fn name(path: &Path) -> String {
    if path == "-" { "stdin".into() } else { path.display().to_string() }
}

pub fn digest(text: &str) -> Result<Digest, &'static str> {
    text.trim()
        .to_ascii_lowercase()
        .parse()
        .or(Err("must be 64 hex digits, as `quittance digest FILE` prints"))
}

pub fn currency(text: &str) -> Result<Currency, NameError> {
    text.to_ascii_uppercase().parse()
}

/// An optional value as the API takes it: empty when there is none.
pub fn text_or_empty(value: &Option<impl ToString>) -> String {
    value.as_ref().map_or_default(ToString::to_string)
}
