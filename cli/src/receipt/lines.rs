//! Reads JSON Lines a batch at a time, and tells them from one JSON document.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use serde::de::IgnoredAny;

use crate::input::MAX_BYTES;

/// Enough to make a thread's turn worth its cost, and little enough to keep every core busy.
const BATCH_BYTES: usize = 256 << 10;
const BATCH_LINES: usize = 256;

pub struct Line {
    /// From 1, as an editor counts.
    pub number: u64,
    /// Absent if the line is over the limit.
    pub text: Option<Vec<u8>>,
}

/// Whether `source` is JSON Lines, and all of `source` again.
///
/// It is if it has two lines, and either is a whole object. So one damaged line does not hide the rest.
pub fn sniff(source: impl Read) -> io::Result<(bool, impl BufRead)> {
    let (mut rest, mut head) = (BufReader::new(source).take(MAX_BYTES as u64), Vec::new());
    let (mut lines, mut has_object) = (0, false);
    while lines < 2 {
        let start = head.len();
        if rest.read_until(b'\n', &mut head)? == 0 {
            break;
        }
        let line = content(&head[start..]);
        lines += usize::from(!line.is_empty());
        has_object |= line.starts_with(b"{") && serde_json::from_slice::<IgnoredAny>(line).is_ok();
    }
    if head.starts_with(b"\xff\xfe") || head.starts_with(b"\xfe\xff") {
        return Err(io::Error::other("it is UTF-16; save it as UTF-8"));
    }
    if head.starts_with(b"\x1f\x8b") {
        return Err(io::Error::other("it is compressed; pipe it in from `zcat`, and give - as the file"));
    }
    Ok((lines == 2 && has_object, Cursor::new(head).chain(rest.into_inner())))
}

fn content(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii()
}

/// The lines that are not blank, in batches.
pub fn batches(mut source: impl BufRead) -> impl Iterator<Item = io::Result<Vec<Line>>> {
    let mut number = 0;
    let mut next_batch = move || -> io::Result<Option<Vec<Line>>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES && batch.len() < BATCH_LINES {
            let mut text = Vec::new();
            if (&mut source).take(MAX_BYTES as u64 + 1).read_until(b'\n', &mut text)? == 0 {
                break;
            }
            number += 1;
            if text.len() > MAX_BYTES && !text.ends_with(b"\n") {
                source.skip_until(b'\n')?;
                batch.push(Line { number, text: None });
            } else if !content(&text).is_empty() {
                bytes += text.len();
                text.truncate(text.trim_ascii_end().len());
                batch.push(Line { number, text: Some(text) });
            }
        }
        Ok(Some(batch).filter(|batch| !batch.is_empty()))
    };
    std::iter::from_fn(move || next_batch().transpose())
}
