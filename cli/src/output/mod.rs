//! Results go to stdout, for people or as JSON. Messages go to stderr.
//!
//! Print through this module only: it survives a closed pipe, and keeps control characters in other
//! people's text away from the terminal.

mod csv;
mod json_list;
mod list;
pub mod progress;
mod record;

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
};

use anyhow::Context;
use clap::Args;
pub use csv::Csv;
pub use json_list::JsonList;
pub use list::{Limit, Listing, Page};
pub use record::{Field, Record};
use serde::Serialize;

#[derive(Args, Clone, Copy)]
pub struct Output {
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the reader of stdout has gone")]
pub struct ClosedPipe;

impl Output {
    /// Prints `record` as an object, or as a line for each field.
    pub fn record(self, record: &Record) -> anyhow::Result<()> {
        self.either(record, record)
    }

    /// Prints `json` under `--json`, and otherwise `for_people`.
    pub fn either(self, json: &impl Serialize, for_people: impl Display) -> anyhow::Result<()> {
        if self.json { write_json(&(serde_json::to_string(json)? + "\n")) } else { self.say(for_people) }
    }

    /// Prints lines for people, and nothing under `--json`. Pass another's text through [`printable`].
    pub fn say(self, lines: impl Display) -> anyhow::Result<()> {
        if self.json { Ok(()) } else { write(format!("{}\n", printable_lines(&lines.to_string()))) }
    }

    /// Prints JSON text. A file or a pipe gets exactly its bytes, so that they can be hashed.
    pub fn document(self, json: &str) -> anyhow::Result<()> {
        write_json(json)?;
        if io::stdout().is_terminal() { write("\n") } else { Ok(()) }
    }

    /// Prints another's file. A terminal gets it as harmless text, and anything else its exact bytes.
    pub fn bytes(self, content: &[u8]) -> anyhow::Result<()> {
        if io::stdout().is_terminal() {
            write(printable_lines(&String::from_utf8_lossy(content)))
        } else {
            write(content)
        }
    }

    /// Text that may have several lines: one string under `--json`, and a line for each otherwise.
    pub fn text(self, text: &str) -> Field {
        if self.json { text.into() } else { text.lines().collect() }
    }
}

/// Prints one line on stderr, if anyone is there to read it.
pub fn note(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&message.to_string()));
}

/// `text` on one line, with JSON's escapes for whatever could steer a terminal or reorder what it shows.
pub fn printable(text: &str) -> String {
    // Nearly all of a long list is like this, and `fold` checks many bytes at a time.
    if text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders {
            shown += &format!("\\u{:04x}", u32::from(character));
        } else {
            shown.push(character);
        }
    }
    shown
}

fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// JSON strings may hold some control characters unescaped, so a terminal gets an equal text without them.
fn write_json(text: &str) -> anyhow::Result<()> {
    if io::stdout().is_terminal() { write(printable_lines(text)) } else { write(text) }
}

fn write(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        written => written.context("cannot write to stdout"),
    }
}
