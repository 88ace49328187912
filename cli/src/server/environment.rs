//! Settings from the environment: `QUITTANCE_ADMISSION__LEASE` is `lease` under `[admission]`.

use std::{ffi::OsString, path::Path};

use anyhow::{Context, bail};
use quittance_runtime::files;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

const PREFIX: &str = "QUITTANCE_";
const CLIENT_KEYS: [&str; 2] = ["CONFIG", "DELIVERY_TOKEN"];
const SEPARATOR: &str = "__";

/// The variables that stand for settings. The others with our prefix are the client's and the tests'.
pub(super) fn variables() -> impl Iterator<Item = (String, OsString)> {
    std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value))).filter(
        |(name, _)| {
            name.strip_prefix(PREFIX)
                .is_some_and(|key| !CLIENT_KEYS.contains(&key) && !key.starts_with("TEST_"))
        },
    )
}

/// Reads the environment over `file`. A mistake is blamed on the line or the variable that made it.
pub(super) fn read_over<T: DeserializeOwned>(file: Option<&Path>) -> anyhow::Result<T> {
    let written: Table = file.map(files::read_toml).transpose()?.unwrap_or_default();
    let variables: Vec<_> = variables().collect();
    let read_with = |variables: &[(String, OsString)]| {
        let mut table = written.clone();
        for (name, value) in variables {
            set(&mut table, name, value).with_context(|| format!("the variable {name}"))?;
        }
        anyhow::Ok(table.try_into::<T>().map_err(|error| error.to_string().trim().replace('\n', " ")))
    };
    let mistake = match read_with(&variables)? {
        Ok(settings) => return Ok(settings),
        Err(mistake) => mistake,
    };
    let repeats_it = |variables: &[(String, OsString)]| {
        read_with(variables).is_ok_and(|read| read.err().as_ref() == Some(&mistake))
    };
    if let Some(file) = file.filter(|_| repeats_it(&[])) {
        files::read_toml::<T>(file)?;
    }
    match variables.chunks(1).find(|alone| repeats_it(alone)) {
        Some([(name, _)]) => bail!("the variable {name}: {mistake}"),
        _ => bail!("the settings: {mistake}"),
    }
}

fn set(mut table: &mut Table, name: &str, value: &OsString) -> anyhow::Result<()> {
    let path = name[PREFIX.len()..].to_ascii_lowercase();
    let mut keys: Vec<_> = path.split(SEPARATOR).collect();
    let last = keys.pop().unwrap_or_default();
    for key in keys {
        let inner = table.entry(key).or_insert_with(|| Table::new().into());
        table = inner.as_table_mut().with_context(|| format!("`{key}` is not a table"))?;
    }
    // What is not a TOML value is text, so that text needs no quotes.
    let text = value.to_str().context("it is not UTF-8")?.trim();
    table.insert(last.into(), text.parse::<Value>().unwrap_or_else(|_| text.into()));
    Ok(())
}
