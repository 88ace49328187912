//! A total for each of any number of keys, in a fixed amount of memory. The rest is sorted in temporary files.

use std::{borrow::Cow, io, marker::PhantomData};

use anyhow::Context;
use grenad::{ChunkCreator, MergeFunction, Sorter};
use serde::{Serialize, de::DeserializeOwned};
use tempfile::SpooledTempFile;

const SORT_BYTES: usize = 10 << 20;
/// A sorted run that is smaller stays in memory, so that a small store needs no temporary folder.
const SPILL_BYTES: usize = 1 << 20;
const NO_ROOM: &str = "cannot sort in temporary files; set TMPDIR to a folder with room";

pub trait Total: Serialize + DeserializeOwned {
    /// Takes in a part that was added later.
    fn and(self, later: Self) -> Self;
}

pub struct Totals<T>(Sorter<Sum<T>, Runs>);

impl<T: Total> Default for Totals<T> {
    fn default() -> Self {
        let mut sorter = Sorter::builder(Sum(PhantomData)).chunk_creator(Runs);
        sorter.dump_threshold(SORT_BYTES).allow_realloc(false);
        Self(sorter.build())
    }
}

impl<T: Total> Totals<T> {
    pub fn add(&mut self, key: &str, part: &T) -> anyhow::Result<()> {
        self.0.insert(key, rmp_serde::to_vec(part)?).map_err(failure)
    }

    /// Each key with its total, in order.
    pub fn finish(self) -> anyhow::Result<impl Iterator<Item = anyhow::Result<(String, T)>>> {
        let mut sorted = self.0.into_stream_merger_iter().map_err(failure)?;
        let mut next = move || {
            let Some((key, total)) = sorted.next().map_err(failure)? else { return Ok(None) };
            Ok(Some((str::from_utf8(key)?.into(), rmp_serde::from_slice(total)?)))
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }
}

fn failure(error: grenad::Error<anyhow::Error>) -> anyhow::Error {
    anyhow::Error::new(error).context(NO_ROOM)
}

struct Runs;

impl ChunkCreator for Runs {
    type Chunk = SpooledTempFile;
    type Error = io::Error;

    fn create(&self) -> io::Result<SpooledTempFile> {
        Ok(SpooledTempFile::new(SPILL_BYTES))
    }
}

struct Sum<T>(PhantomData<T>);

impl<T: Total> MergeFunction for Sum<T> {
    type Error = anyhow::Error;

    fn merge<'a>(&self, _: &[u8], parts: &[Cow<'a, [u8]>]) -> anyhow::Result<Cow<'a, [u8]>> {
        let (first, later) = parts.split_first().context("a key has no value")?;
        let add = |total: T, part: &Cow<[u8]>| rmp_serde::from_slice(part).map(|part| total.and(part));
        Ok(rmp_serde::to_vec(&later.iter().try_fold(rmp_serde::from_slice(first)?, add)?)?.into())
    }
}
