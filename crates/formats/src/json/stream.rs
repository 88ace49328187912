//! The digest of a large text, hashed on a second thread while the text is still being read.

use std::{
    io::Read,
    mem,
    sync::mpsc::{self, SyncSender},
    thread,
};

use super::{
    MOST_DEPTH,
    draft::Draft,
    parser::{BYTE_ORDER_MARK, Parser, Source},
};
use crate::Digest;

/// Small enough to stay in the processor's cache.
const BLOCK: usize = 64 << 10;
/// Large enough to be worth waking the other thread for.
const PARCEL: usize = 512 << 10;
/// How much text is in view at the start of each token. A longer number may be cut, and its rest refused.
const LOOKAHEAD: usize = 4096;

/// The digest of the JSON text in `reader`, which has about `size` bytes. Only open objects stay in memory.
///
/// `None` gives no reason, and [`Canonical::parse_within`](super::Canonical::parse_within) has the last word:
/// it names the fault, or accepts the rare text that holds a number of thousands of digits.
pub fn streamed_digest(reader: impl Read, size: usize, max_depth: usize) -> Option<Digest> {
    let (hasher, parcels) = mpsc::sync_channel(1);
    thread::scope(|scope| {
        let digest = thread::Builder::new().spawn_scoped(scope, || Digest::of_pieces(parcels)).ok()?;
        let mut stream = Stream::new(reader, hasher);
        let draft = Parser::new(&mut stream, size, max_depth.min(MOST_DEPTH)).document().ok()?;
        stream.finish(draft)?;
        digest.join().ok()
    })
}

struct Stream<R> {
    reader: R,
    progress: Progress,
    /// Bytes that were read, and may be only the start of a character.
    unchecked: Vec<u8>,
    text: String,
    unsent: Vec<u8>,
    hasher: SyncSender<Vec<u8>>,
}

#[derive(PartialEq)]
enum Progress {
    Reading,
    Ended,
    Failed,
}

impl<R: Read> Stream<R> {
    fn new(reader: R, hasher: SyncSender<Vec<u8>>) -> Self {
        let (unchecked, text) =
            (Vec::with_capacity(BLOCK + LOOKAHEAD), String::with_capacity(BLOCK + LOOKAHEAD));
        let unsent = Vec::with_capacity(PARCEL);
        let mut stream = Self { reader, progress: Progress::Reading, unchecked, text, unsent, hasher };
        stream.advance(0);
        if stream.text.starts_with(BYTE_ORDER_MARK) {
            stream.text.remove(0);
        }
        stream
    }

    #[cold]
    fn advance(&mut self, consumed: usize) {
        self.text.drain(..consumed);
        self.progress = self.read_block().unwrap_or(Progress::Failed);
    }

    fn read_block(&mut self) -> Option<Progress> {
        let has_ended =
            self.reader.by_ref().take(BLOCK as u64).read_to_end(&mut self.unchecked).ok()? < BLOCK;
        let whole = match has_ended {
            true => self.unchecked.len(),
            false => self.unchecked.iter().rposition(|byte| byte & 0xC0 != 0x80).filter(|last| *last > 0)?,
        };
        self.text.push_str(simdutf8::basic::from_utf8(&self.unchecked[..whole]).ok()?);
        self.unchecked.drain(..whole);
        Some(if has_ended { Progress::Ended } else { Progress::Reading })
    }

    fn hash(&mut self, draft: &mut Draft) {
        draft.drain(|piece| {
            for part in piece.chunks(BLOCK) {
                if self.unsent.len() + part.len() > PARCEL {
                    // This fails only if the hasher has panicked, which joining it reports.
                    let _ = self.hasher.send(mem::replace(&mut self.unsent, Vec::with_capacity(PARCEL)));
                }
                self.unsent.extend_from_slice(part);
            }
        });
    }

    fn finish(mut self, mut rest: Draft) -> Option<()> {
        self.hash(&mut rest);
        self.hasher.send(self.unsent).ok().filter(|()| self.progress == Progress::Ended)
    }
}

impl<R: Read> Source for &mut Stream<R> {
    fn text(&self) -> &str {
        &self.text
    }

    #[inline]
    fn top_up(&mut self, at: &mut usize) -> bool {
        let runs_low = self.text.len() - *at < LOOKAHEAD && self.progress == Progress::Reading;
        if runs_low {
            self.advance(mem::take(at));
        }
        runs_low
    }

    #[inline]
    fn offer(&mut self, settled: &mut Draft) {
        if settled.bytes.len() >= BLOCK / 4 {
            self.hash(settled);
        }
    }
}
