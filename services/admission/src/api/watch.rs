//! `WatchOperations`: a tenant's feed, read only as fast as the caller takes it.

use std::{collections::HashMap, fmt, str::FromStr, sync::Arc, time::Duration};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use quittance_formats::{Digest, Hex, OperationId, Tenant};
use quittance_proto::admission::v1::{Operation, WatchOperationsRequest, WatchOperationsResponse};
use quittance_runtime::{
    access::Caller,
    problem::{Problem, optional},
};
use tokio::time::{Instant, timeout_at};
use tonic::Status;

use super::{Result, error::Error, operations::audience, present};
use crate::{Admission, gate::Shed, store::Change, watchers::Seat};

/// Keeps proxies from closing a quiet stream, and moves the cursor of one that is shown few of the changes.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub type Events = BoxStream<'static, std::result::Result<WatchOperationsResponse, Status>>;

pub async fn watch(
    admission: &Arc<Admission>,
    caller: Caller,
    request: WatchOperationsRequest,
) -> Result<Events> {
    let tenant = caller.tenant()?;
    let seat = admission.watchers.seat(&tenant, &caller).ok_or(Error::TooManyWatchers)?;
    let cursor = start(admission, &tenant, &request).await?;
    let watcher = Watcher { admission: admission.clone(), caller, tenant, seat, cursor };
    let pages = stream::try_unfold(watcher, |mut watcher| async move {
        let shutdown = watcher.admission.watchers.shutdown.clone();
        let page = shutdown.run_until_cancelled(watcher.next_page()).await.ok_or(Shed::Draining)??;
        Result::Ok(Some((stream::iter(page).map(Result::Ok), watcher)))
    });
    Ok(stream::iter([Ok(cursor.message(None))]).chain(pages.try_flatten().map_err(Status::from)).boxed())
}

async fn start(admission: &Admission, tenant: &Tenant, request: &WatchOperationsRequest) -> Result<Cursor> {
    let given: Option<Cursor> = optional("cursor", &request.cursor)?;
    let position = match (given, request.from_start) {
        (Some(_), true) => return Err(Problem::invalid("from_start", "cannot go with a `cursor`").into()),
        (Some(cursor), false) => cursor.position,
        (None, true) => 0,
        (None, false) => admission.store.update_feeds().await?.get(tenant).copied().unwrap_or(0),
    };
    let changes = admission.store.changes_after(tenant, position - 1).await?;
    let found = changes.first().filter(|(own, _)| *own == position).map(|(_, change)| change.id);
    let cursor = Cursor::at(tenant, position, found);
    if given.is_some_and(|given| given != cursor) { Err(Error::UnknownCursor) } else { Ok(cursor) }
}

struct Watcher {
    admission: Arc<Admission>,
    caller: Caller,
    tenant: Tenant,
    seat: Seat,
    cursor: Cursor,
}

impl Watcher {
    async fn next_page(&mut self) -> Result<Vec<WatchOperationsResponse>> {
        let heartbeat = Instant::now() + HEARTBEAT;
        while Instant::now() < heartbeat {
            if !self.admission.watchers.still_admits(&self.caller) {
                return Err(Error::PrincipalChanged);
            }
            let changes = self.admission.store.changes_after(&self.tenant, self.cursor.position).await?;
            let Some((position, last)) = changes.last() else {
                let _ = timeout_at(heartbeat, self.seat.news(&self.tenant, self.cursor.position)).await;
                continue;
            };
            let page = self.messages(&changes).await?;
            self.cursor = Cursor::at(&self.tenant, *position, Some(last.id));
            if !page.is_empty() {
                return Ok(page);
            }
        }
        Ok(vec![self.cursor.message(None)])
    }

    async fn messages(&self, changes: &[(i64, Change)]) -> Result<Vec<WatchOperationsResponse>> {
        let news: Vec<_> = changes.iter().map(|(_, change)| *change).collect();
        let rows = self.admission.store.changed(&self.tenant, &audience(&self.caller), &news).await?;
        let mut rows: HashMap<_, _> = rows.into_iter().map(|row| (row.id, row)).collect();
        let message = |(position, change): &(i64, Change)| {
            let stored = rows.get(&change.id)?.stored.as_ref();
            if stored.is_ok_and(|stored| change.is_superseded_by(&stored.operation)) {
                return None;
            }
            let operation = present::shown_to(&self.caller, present::listed(rows.remove(&change.id)?));
            Some(Cursor::at(&self.tenant, *position, Some(change.id)).message(Some(operation)))
        };
        Ok(changes.iter().filter_map(message).collect())
    }
}

/// A position in a feed. Its seal tells if that position now holds something else, as after a restore.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Cursor {
    position: i64,
    seal: Hex<6>,
}

impl Cursor {
    fn at(tenant: &Tenant, position: i64, change: Option<OperationId>) -> Self {
        let digits = change.map_or([0; 16], |id| *id.as_bytes());
        let digest = Digest::of([tenant.as_str().as_bytes(), &position.to_be_bytes(), &digits].concat());
        Self { position, seal: Hex(std::array::from_fn(|index| digest.as_bytes()[index])) }
    }

    fn message(self, operation: Option<Operation>) -> WatchOperationsResponse {
        WatchOperationsResponse { operation, cursor: self.to_string() }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.position, self.seal)
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let read = || {
            let (position, seal) = text.trim().split_once('-')?;
            Some(Self { position: position.parse().ok()?, seal: seal.parse().ok()? })
        };
        read().ok_or("must be the `cursor` of an earlier message")
    }
}
