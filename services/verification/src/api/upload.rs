//! Files that arrive in pieces. One that passes a limit is refused at once, without reading the rest.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use quittance_runtime::problem::Problem;
use tokio::sync::{Semaphore, SemaphorePermit};
use tonic::{Code, Streaming};

use crate::domain::execution::MAX_FILE_BYTES;
use crate::error::{Error, Result};

/// A sender that stalls must not keep its share of memory.
const IDLE_TIMEOUT: Duration = Duration::from_mins(1);

pub struct Upload<'a, Name> {
    files: BTreeMap<Name, Vec<u8>>,
    max_files: usize,
    max_bytes: usize,
    /// One permit for each byte received.
    held: SemaphorePermit<'a>,
    budget: &'a Semaphore,
}

impl<'a, Name: Ord + Display> Upload<'a, Name> {
    pub fn new(budget: &'a Semaphore, max_files: usize, max_bytes: usize) -> Result<Self> {
        Ok(Self { files: BTreeMap::new(), max_files, max_bytes, held: reserve(budget, 0)?, budget })
    }

    pub fn append(&mut self, name: Name, piece: &[u8]) -> Result<()> {
        let size = self.files.get(&name).map(Vec::len);
        if size.is_none() && self.files.len() == self.max_files {
            return Err(Error::TooLarge {
                what: "the upload".into(),
                limit: format!("{} files", self.max_files),
            });
        }
        Error::check_size(format_args!("`{name}`"), size.unwrap_or(0) + piece.len(), MAX_FILE_BYTES)?;
        Error::check_size("the upload", self.held.num_permits() + piece.len(), self.max_bytes)?;
        self.held.merge(reserve(self.budget, piece.len())?);
        self.files.entry(name).or_default().extend(piece);
        Ok(())
    }

    /// Keep the permit for as long as the files.
    pub fn finish(self) -> (BTreeMap<Name, Bytes>, SemaphorePermit<'a>) {
        (self.files.into_iter().map(|(name, content)| (name, content.into())).collect(), self.held)
    }
}

fn reserve(budget: &Semaphore, bytes: usize) -> Result<SemaphorePermit<'_>> {
    u32::try_from(bytes).ok().and_then(|bytes| budget.try_acquire_many(bytes).ok()).ok_or(Error::Overloaded)
}

pub async fn next<Message>(stream: &mut Streaming<Message>) -> Result<Option<Message>, Problem> {
    let stalled =
        |_| Problem::new(Code::DeadlineExceeded, "UPLOAD_STALLED", "the upload sent nothing for a minute");
    let message = tokio::time::timeout(IDLE_TIMEOUT, stream.message()).await.map_err(stalled)?;
    message.map_err(|status| Problem::new(Code::InvalidArgument, "MALFORMED_MESSAGE", status.message()))
}
