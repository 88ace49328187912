//! Connections that are used by one task at a time, and kept for the next.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::DbError;
use crate::batch::Lost;

pub(super) struct Pool<C> {
    permits: Arc<Semaphore>,
    idle: Arc<Mutex<Vec<C>>>,
}

/// The use of one connection. Dropping it closes the connection, which undoes whatever was under way.
pub(super) struct Turn<C> {
    pub connection: C,
    idle: Arc<Mutex<Vec<C>>>,
    _permit: OwnedSemaphorePermit,
}

impl<C> Pool<C> {
    pub fn new(size: usize) -> Self {
        Self { permits: Arc::new(Semaphore::new(size)), idle: Arc::default() }
    }

    /// Waits for a turn, and awaits `connect` only if no connection is idle.
    pub async fn take(&self, connect: impl Future<Output = Result<C, DbError>>) -> Result<Turn<C>, DbError> {
        let permit = self.permits.clone().acquire_owned().await.map_err(|_| Lost)?;
        let idle = self.idle.lock().pop();
        let connection = match idle {
            Some(connection) => connection,
            None => connect.await?,
        };
        Ok(Turn { connection, idle: self.idle.clone(), _permit: permit })
    }
}

impl<C> Turn<C> {
    pub fn give_back(self) {
        self.idle.lock().push(self.connection);
    }

    pub fn close_idle_ones(&self) {
        self.idle.lock().clear();
    }
}
