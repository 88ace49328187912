//! Events that people cause, in an operation that someone else may be driving.

use std::{sync::Arc, time::Duration};

use tokio::{sync::oneshot, time::Instant};

use super::{Result, error::Error};
use crate::{
    Admission,
    domain::{Event, Operation},
    driver::Driver,
    store::Stored,
};

/// How long a caller who gave no `wait` is kept waiting. The operation goes on regardless.
const PATIENCE: Duration = Duration::from_secs(15);
const FENCED_DELAY: Duration = Duration::from_millis(20);

/// Drives an operation from the event that `choose` picks, if any, and returns it as it then stands.
/// Whatever the deadline, the event is durable by then.
pub async fn steer(
    admission: &Arc<Admission>,
    mut stored: Stored,
    deadline: Option<Instant>,
    choose: impl Fn(&Operation) -> Result<Option<Event>>,
) -> Result<Stored> {
    let (key, deadline) = (stored.operation.key(), deadline.unwrap_or_else(|| Instant::now() + PATIENCE));
    let read = async || admission.store.operation(&key).await?.ok_or(Error::OperationNotFound);
    while let Some(event) = choose(&stored.operation)? {
        let (shared, operation) = (admission.clone(), stored.operation);
        let (tell, acknowledged) = oneshot::channel();
        let driver = admission.drivers.spawn(async move {
            let _driving = shared.waiting.drive(operation.id);
            Driver::resume(&shared, operation).acknowledging(tell).run(event).await
        });
        if acknowledged.await.is_ok() {
            return match tokio::time::timeout_at(deadline, driver).await {
                Ok(Ok(Some(driven))) => Ok(driven.stored),
                _ => read().await,
            };
        }
        // Someone else wrote first.
        tokio::time::sleep(FENCED_DELAY).await;
        stored = read().await?;
    }
    Ok(stored)
}
