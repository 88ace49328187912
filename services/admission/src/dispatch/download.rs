//! Reads the body of an HTTP reply, within a limit and within the room in memory.

use bytes::Bytes;
use reqwest::Response;

use super::{Meter, NoAnswer};
use crate::domain::Failure;

pub(super) struct Download<'a> {
    response: Response,
    meter: &'a Meter,
    /// How many more bytes may come.
    left: usize,
    /// What to ask the meter for, should the body turn out to be large.
    room: usize,
}

impl<'a> Download<'a> {
    pub fn new(response: Response, meter: &'a Meter, max_bytes: usize) -> Result<Self, NoAnswer> {
        // A compressed or chunked reply declares no length. Its bytes are counted as they are decoded.
        let declared = response.content_length().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        if declared.is_some_and(|length| length > max_bytes) {
            return Err(NoAnswer::TooLarge);
        }
        Ok(Self { response, meter, left: max_bytes, room: declared.unwrap_or(max_bytes) })
    }

    /// For a body that is not the call's last: the meter asks for room only once.
    pub fn reserving(self, room: usize) -> Self {
        Self { room, ..self }
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>, NoAnswer> {
        let Some(chunk) = self.response.chunk().await.map_err(|_| Failure::BrokenReply)? else {
            return Ok(None);
        };
        self.left = self.left.checked_sub(chunk.len()).ok_or(NoAnswer::TooLarge)?;
        self.meter.count(chunk.len(), self.room).await;
        Ok(Some(chunk))
    }

    pub async fn whole(mut self) -> Result<Vec<u8>, NoAnswer> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}
